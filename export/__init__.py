"""Writing, verifying and publishing SavedModels."""
