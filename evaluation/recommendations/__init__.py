"""Running and measuring the `recommend` signature on tables of events."""
