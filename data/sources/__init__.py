"""Reading tables and TFRecords, from files or from memory."""
