"""Heads turn logits into a loss, metrics and outputs."""
