"""The schema, tables, Examples and TFRecord shards. Never imports TensorFlow."""
