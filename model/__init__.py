"""The Keras network. It reads no files and has no training loop."""
