"""Finding, loading and unloading the versions of models."""
