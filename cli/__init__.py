"""Flags and printing for the `widedeep` command."""
