"""Removing the old versions of a serving folder."""
