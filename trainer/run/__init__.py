"""A training run: its model directory, loop, resuming and warm start."""
