"""Finds the pairs of features that are worth crossing on the wide side."""

from widedeep.trainer.crosses.search import FoundCross, find_crosses, sample_rows
