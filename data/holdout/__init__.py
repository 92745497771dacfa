"""Which rows to hold out, so that their figures hold for the rows that a model will meet."""
