"""From shards to statistics and batches."""
