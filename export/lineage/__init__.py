"""Where a version came from, and how it came to be published."""
