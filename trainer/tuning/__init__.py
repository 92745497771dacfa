"""The search for a config's open settings, as `widedeep tune` runs it."""
