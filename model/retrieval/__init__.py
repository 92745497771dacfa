"""Finding a user's best items in a whole catalogue."""
