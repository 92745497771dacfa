"""The clients, a folder a language."""
