"""Calling and running exported models."""
