"""One training step: gradients, optimizers and table updates."""
