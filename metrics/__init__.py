"""Every metric, in NumPy, for training's validation and for `evaluate` alike."""
