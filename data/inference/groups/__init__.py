"""What a group column adds: features that are context, and lists that are histories."""
