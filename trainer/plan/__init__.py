"""The third stage: from the training rows to a `Plan`."""
