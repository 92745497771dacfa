"""Rows in, shards out. Never imports TensorFlow."""
