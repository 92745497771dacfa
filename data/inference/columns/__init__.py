"""The rules that choose each column's type."""
