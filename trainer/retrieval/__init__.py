"""Training and validating a model of events."""
