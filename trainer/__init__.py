"""Statistics, the feature transform, the model and the training loop."""
