"""Finds the pairs of features that are worth crossing on the wide side, in NumPy.

1. An additive model, with a weight for each category and bin, is fitted to the training sample.
2. Each pair's cells are fitted to its residuals. A pair passes if they predict the validation
   rows' residuals better than chance would let any of the pairs tried.
3. Best first, a pair is added to the model, and stays if the validation loss falls. Unless all of
   them together remove 0.5% of that loss, none is returned.

The additive model stands in for the wide side alone. The deep side may learn a found pair by
itself, so the real model often gains less than a `FoundCross` says. Pairs whose categories have
under 100 combinations, where a number counts as one, are left to it.

Only pairs are tried, and no dates, lists or vectors. The additive model does not see lists of
categories. Of many classes, the eight most frequent stand in for all. The work is bounded by
counts: the more columns and classes, the fewer rows are used, and if not all pairs can be tried,
those of the features with the strongest effects of their own go first.
"""

from widedeep.trainer.crosses.search import FoundCross, find_crosses, search_rows
