"""Writing and checking folders of shuffled TFRecord shards."""
