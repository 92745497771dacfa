"""Metrics with their intervals, slices, drift and feature importance."""
