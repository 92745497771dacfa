"""The last stage: from a `Plan` to weights."""
