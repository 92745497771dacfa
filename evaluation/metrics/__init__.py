"""Metrics with their intervals, slices and feature importance."""
