"""Infers a config: one pass gathers facts about all rows, and rules turn them into choices."""
