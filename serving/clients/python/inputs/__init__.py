"""The forms in which a caller gives rows."""
