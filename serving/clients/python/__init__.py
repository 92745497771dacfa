"""The Python client. Import it from `widedeep.serving`."""
