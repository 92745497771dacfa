"""Offline metrics, slices, the report and the promotion gate."""
