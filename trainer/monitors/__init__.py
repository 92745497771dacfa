"""What watches a run from outside, and may end it."""
