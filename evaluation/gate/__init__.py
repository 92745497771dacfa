"""Deciding whether a candidate may replace the live version."""
