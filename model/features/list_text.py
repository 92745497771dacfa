"""Reads, inside the graph, a list that is spelled as one text, and items that carry a weight."""

import re

import tensorflow as tf

from widedeep.core import CellRules
from widedeep.core.cells import NUMBER
from widedeep.model.layers import upper_bounds

# These patterns are RE2's, in which \C is any byte.
_QUOTED = r"""'[^']*'|"[^"]*\""""
_OPENING, _CLOSING = r"\s*(?:array\()?\[\s*", r"\s*\](?:(?:,[^\]]*)?\))?\s*"
_BRACKETED = rf"{_OPENING}(?:{_QUOTED}|[^\[\]])*{_CLOSING}"
# Escapes, and the dots with which NumPy shortens a long array.
_UNREADABLE = r"\C*(?:\\|\s\.\.\.[\s,])\C*"
_NUMPY_SCALAR = rf"np\.\w+\(({_QUOTED}|[^()]*)\)"
_SPACED_NUMBERS = r"[-+.\d\seE]*"
_ITEM = r"""\s*(?:[bu]?'([^']*)'|[bu]?"([^"]*)"|([^,]*[^,\s]))\s*,?|\s*,"""
_ITEM_END = "\x1f"


def split_joined(lists: tf.RaggedTensor, separator: str | None, name: str) -> tf.RaggedTensor:
    """Splits each list whose only item is `a|b` or `['a', 'b']`. Empty items may pad it."""
    filled = tf.where(tf.strings.length(lists.values) > 0)[:, 0]
    edges = upper_bounds(filled[None], lists.row_splits[None] - 1)[0]
    lone = tf.gather(filled, tf.gather(edges, tf.where(tf.equal(edges[1:] - edges[:-1], 1))[:, 0]))
    pattern = rf"{_BRACKETED}|\C*{re.escape(separator)}\C*" if separator else _BRACKETED
    is_joined = tf.strings.regex_full_match(tf.gather(lists.values, lone), pattern)

    def split() -> tuple[tf.Tensor, tf.Tensor]:
        places, count = tf.gather(lone, tf.where(is_joined)), tf.size(lists.values, tf.int64)
        items = _items(tf.gather(lists.values, places[:, 0]), separator, name)
        # Each value gives way to a range of the values and the new items: itself, or its own items.
        starts = tf.tensor_scatter_nd_update(tf.range(count), places, count + items.row_starts())
        sizes = tf.tensor_scatter_nd_update(tf.ones_like(starts), places, items.row_lengths())
        ranges = tf.ragged.range(starts, starts + sizes)
        values = tf.gather(tf.concat([lists.values, items.values], 0), ranges.values)
        return values, tf.gather(ranges.row_splits, lists.row_splits)

    parts = tf.cond(tf.reduce_any(is_joined), split, lambda: (lists.values, lists.row_splits))
    return tf.RaggedTensor.from_row_splits(*parts, validate=False)


def _items(texts: tf.Tensor, separator: str | None, name: str) -> tf.RaggedTensor:
    replace, matches = tf.strings.regex_replace, tf.strings.regex_full_match
    in_brackets = matches(texts, _BRACKETED)
    message = f"The feature {name} is one text with an escape or with '...'. Send it as a list."
    is_readable = ~tf.reduce_any(in_brackets & matches(texts, _UNREADABLE))
    with tf.control_dependencies([tf.raw_ops.Assert(condition=is_readable, data=[message])]):
        inner = replace(replace(texts, f"^{_OPENING}|{_CLOSING}$", ""), _NUMPY_SCALAR, r"\1")
    inner = tf.where(matches(inner, _SPACED_NUMBERS), replace(inner, r"\s+", ","), inner)
    if separator:  # as in [a|b]
        has_commas = matches(inner, r"""\C*(?:['"]|, )\C*""")
        inner = tf.where(has_commas, inner, replace(inner, re.escape(separator), ","))
    marked = replace(replace(inner, _ITEM, rf"\1\2\3{_ITEM_END}"), f"{_ITEM_END}$", "")
    if separator:
        marked = tf.where(in_brackets, marked, replace(texts, re.escape(separator), _ITEM_END))
    found = tf.raw_ops.StringSplitV2(input=marked, sep=_ITEM_END)
    rows = tf.range(-1, tf.size(texts, tf.int64))
    splits = upper_bounds(found.indices[None, :, 0], rows[None])[0]
    return tf.RaggedTensor.from_row_splits(found.values, tf.cast(splits, tf.int64), validate=False)


def split_weights(
    items: tf.Tensor, separator: str, rules: CellRules
) -> tuple[tf.Tensor, tf.Tensor]:
    """`t3:0.71` as `t3` and 0.71. The weight is NaN where there is none, as in `t3` or `a:b`."""
    number = NUMBER.replace(r"\.", "[.,]") if rules.decimal == "," else NUMBER
    missing = "|".join(map(re.escape, ["", *rules.missing]))
    ending = rf"{re.escape(separator)}\s*(?:{number}|{missing})\s*$"
    keys = tf.strings.regex_replace(items, ending, "")
    sizes = tf.strings.length(items)
    starts = tf.minimum(tf.strings.length(keys) + len(separator.encode()), sizes)
    weights = tf.strings.substr(items, starts, sizes)
    weights = tf.strings.regex_replace(weights, rf"^\s*(?:{missing})\s*$", "nan")
    if rules.decimal == ",":
        weights = tf.strings.regex_replace(weights, ",", ".")
    return keys, tf.strings.to_number(weights)
