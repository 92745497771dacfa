"""Free text, as its lower-cased words and word pairs."""

import tensorflow as tf

from widedeep.config import TextConfig
from widedeep.core import CellRules
from widedeep.core.words import UNSPACED
from widedeep.model.features.base import (
    FEATURE_TYPES,
    FeatureType,
    FeatureValues,
    ListItems,
    State,
    fingerprint,
)
from widedeep.model.layers import upper_bounds

# Each of these is a word of its own: a character of a script without spaces, whose pairs then stand
# in for words; a mark of tone; and an emoji.
_ALONE = rf"[{UNSPACED}!?\p{{So}}]"
_BETWEEN_WORDS = r"[^\pL\pN\pM!?\p{So} ]+"
_APOSTROPHES = "['\u2019]"
# Only so much of a text is read, for each word that is kept.
_BYTES_A_WORD = 32
# An item of a text with n items weighs 3 / n^(1/4). So a long text does not outweigh the other
# features, and the rare words of a short one learn within an epoch or two.
_WEIGHT, _WEIGHT_POWER = 3.0, -0.25


@FEATURE_TYPES.register("text")
class Text(FeatureType[TextConfig]):
    tensor_dtype = tf.string
    # A new text has more unseen words than a training text, whose words the vocabulary counted.
    counts_unseen_items = False

    def read_alone(
        self,
        name: str,
        feature: TextConfig,
        values: tf.Tensor,
        state: State,
        fold: tf.Tensor | None,
    ) -> FeatureValues:
        rows, words = _words(values, feature.max_length, self.rules)
        firsts = tf.where(tf.equal(rows[1:], rows[:-1]))[:, 0]
        pairs = tf.strings.join([tf.gather(words, firsts), tf.gather(words, firsts + 1)], " ")
        # Each pair goes after its first word, so that the items stay in the order of their rows.
        is_first = tf.scatter_nd(firsts[:, None], tf.ones_like(firsts), tf.shape(rows, tf.int64))
        places = tf.cast(tf.cumsum(1 + is_first, exclusive=True), tf.int32)
        order = [places, tf.gather(places, firsts) + 1]
        text = tf.raw_ops.DynamicStitch(indices=order, data=[words, pairs])
        rows = tf.raw_ops.DynamicStitch(indices=order, data=[rows, tf.gather(rows, firsts)])
        return FeatureValues(lists={name: _distinct_items(rows, text, tf.size(values, tf.int64))})


def _words(texts: tf.Tensor, most: int, rules: CellRules) -> tuple[tf.Tensor, tf.Tensor]:
    """The first `most` words of each text: the row of each word, and the word."""
    texts = tf.strings.strip(texts) if rules.trim else texts
    is_missing = tf.reduce_any(tf.equal(texts[:, None], ["", *rules.missing]), 1)
    texts = tf.strings.substr(tf.where(is_missing, "", texts), 0, most * _BYTES_A_WORD)
    # Bytes that are no UTF-8, and a NUL at which lower-casing would stop, become spaces.
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", "replace", ord(" "), True)
    texts = tf.strings.lower(texts, "utf-8")
    for pattern, rewrite in ((_APOSTROPHES, ""), (_BETWEEN_WORDS, " "), (_ALONE, r" \0 ")):
        texts = tf.strings.regex_replace(texts, pattern, rewrite)
    found = tf.raw_ops.StringSplitV2(input=texts, sep="")
    kept = tf.where(found.indices[:, 1] < most)[:, 0]
    return tf.gather(found.indices[:, 0], kept), tf.gather(found.values, kept)


def _distinct_items(rows: tf.Tensor, text: tf.Tensor, count: tf.Tensor) -> ListItems:
    """Each item once a row. `rows` are rising, and below `count`."""
    keys = fingerprint(text)
    mixed = tf.bitcast(tf.fingerprint(tf.stack([rows, keys], 1)), tf.int64)
    distinct, places = tf.unique(mixed)
    firsts = tf.math.unsorted_segment_min(tf.range(tf.size(keys)), places, tf.size(distinct))
    rows, keys, text = (tf.gather(each, firsts) for each in (rows, keys, text))
    splits = upper_bounds(rows[None], tf.range(-1, count)[None])[0]
    lengths = tf.cast(tf.gather(splits[1:] - splits[:-1], rows), tf.float32)
    keys = tf.RaggedTensor.from_row_splits(keys, tf.cast(splits, tf.int64), validate=False)
    return ListItems(keys, text, _WEIGHT * lengths**_WEIGHT_POWER)
