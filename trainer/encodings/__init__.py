"""Finds target encodings, counts them, and gives each training row those of other rows."""
