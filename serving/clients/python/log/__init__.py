"""The log of a client's calls, as TFRecords."""
