"""One reader for each kind of table. They split cells; the schema sets the types."""
