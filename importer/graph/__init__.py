"""Reads an Estimator's graph backwards, from its logits to the keys of an Example.

It follows values, and passes over the ops that only move them. That would also pass over an op
that a user has added among those, so no reading is trusted before `importer/proof.py` has run.
"""
