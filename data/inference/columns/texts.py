"""Tells free text from categories."""

import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core.words import UNSPACED
from widedeep.data.inference.column_stats import share_matching

# With fewer values, a row for each is as good as rows for their words.
_FEW_SENTENCES, _FEW_PHRASES = 20, 50
_SENTENCE_WORDS, _PHRASE_WORDS = 8, 2
_UNSPACED_PHRASE = rf"([{UNSPACED}].*){{5}}"
_LOOKED_AT = 20_000


def is_free_text(sample: pa.Array) -> bool:
    """Many values of several words, which share words. How often a value recurs does not count."""
    distinct = pc.unique(sample.drop_null())[:_LOOKED_AT]
    if len(distinct) < _FEW_SENTENCES or share_matching(distinct, r"^[\[{]|^\S+://\S+$") > 0.5:
        return False
    if share_matching(distinct, _UNSPACED_PHRASE) > 0.5:
        return len(distinct) >= _FEW_PHRASES
    words = pc.ascii_lower(pc.ascii_split_whitespace(distinct).flatten())
    least = _PHRASE_WORDS if len(distinct) >= _FEW_PHRASES else _SENTENCE_WORDS
    if len(words) < least * len(distinct) or share_matching(words, r"\pL") < 0.6:
        return False
    return len(pc.unique(words)) < 0.75 * len(words)
