"""Finds the lists that a column of text holds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from widedeep.core.cells import NUMBER, PRINTED_LIST
from widedeep.data import arrays
from widedeep.data.inference.column_stats import ColumnStats, share_matching

# In place of a separator: the list is written as `[a, b]`.
BRACKETS = ""
# Hive puts \x02 between items.
_SEPARATORS = "|;^\x02,"
_FEW_ROWS = 20
_FEW_WORDS = 200


def find_separator(name: str, stats: ColumnStats, sample: pa.Array) -> str | None:
    """What splits a column's text into items that recur, if anything does."""
    cells = sample.drop_null()
    if stats.typed or stats.is_list or not stats.counts["word"] or not len(cells):
        return None
    if not share_matching(cells, rf"[\[ {_SEPARATORS}]"):
        return None
    if _in_brackets(cells):
        return BRACKETS
    if share_matching(cells, r"^-?\d+ days?\b") > 0.5:  # a duration, as pandas writes it
        return None
    if share_matching(cells, rf"^([^:]+:{NUMBER}[ {_SEPARATORS}]*)+$") > 0.95:
        cells = pc.replace_substring_regex(cells, f":{NUMBER}", "")  # tags recur, and weights not
        if not share_matching(cells, f"[{_SEPARATORS}]") and _when_split(pc.unique(cells), " ")[2]:
            return " "
    if share_matching(cells, r"^[\[{(]|://") > 0.5 or stats.counts["date"] > stats.counts["word"]:
        return None
    distinct = pc.unique(cells)
    for separator in _SEPARATORS:
        holding = pc.match_substring(cells, separator).true_count
        if holding < max(3, len(cells) * (0.2 if separator == "," else 0.02)):
            continue
        numbers, uneven, recurring = _when_split(distinct, separator)
        # Commas split only uneven lists of recurring items, so not "Austin, TX" or a sentence.
        if numbers or (recurring and (uneven or separator != ",")):
            return separator
    if share_matching(cells, " ") > 0.2 and stats.counts["formatted"] < stats.counts["word"]:
        numbers, uneven, recurring = _when_split(distinct, " ")
        if name.endswith("_seq") or (uneven and recurring and (numbers or _are_tags(distinct))):
            return " "
    words = pc.split_pattern(distinct, " ").flatten()
    # Short phrases that recur are names. Long ones are lists, even if several rows share each.
    least = 3 if len(distinct) >= len(cells) / 4 else 8
    is_long = len(words) >= least * len(distinct) and len(distinct) >= _FEW_ROWS
    recur = len(pc.unique(words)) < len(words) * 0.75
    return " " if is_long and recur and _are_codes(words) else None


def _in_brackets(cells: pa.Array) -> bool:
    """Not `[deleted]`, the range `[0, 10]` among `(10, 20]`, or lists of lists or of objects."""
    if share_matching(cells, f"^{PRINTED_LIST}$") < 0.95 or share_matching(cells, r"^\[\s*[\[{(]"):
        return False
    return bool(share_matching(cells, r"""[,'"]|\d\.?\s+[-\d]|^\[\]$|^array|^\[np\."""))


def _when_split(distinct: pa.Array, separator: str) -> tuple[bool, bool, bool]:
    """Whether the items are all numbers, the lists differ in size, and the items recur."""
    lists = pc.split_pattern(distinct, separator)
    items = pc.ascii_trim_whitespace(lists.flatten())
    numbers = share_matching(items, f"^(?:{NUMBER})?$") == 1
    uneven = len(pc.unique(lists.value_lengths())) > 1
    return numbers, uneven, len(pc.unique(items)) <= len(items) / 2


def has_weights(rows: np.ndarray, items: pa.Array) -> bool:
    """t3:0.71 and apple:2, but not 12:30, or genre:3 beside genre:7. `rows` has each item's."""
    rows, items = rows[arrays.present(items)], items.drop_null()
    if share_matching(items, f"^.+:{NUMBER}$") < 0.95:
        return False
    tags = pc.replace_substring_regex(items, ":[^:]*$", "").dictionary_encode()
    if share_matching(items, r":[^:]*\.[^:]*$") > 0.1:
        return True
    pairs = np.unique([rows, tags.indices.to_numpy()], axis=1)
    return pairs.shape[1] > 0.95 * len(rows) and share_matching(items, r"^\d\d?:\d\d$") < 0.9


def _are_tags(distinct: pa.Array) -> bool:
    """Far fewer words than combinations of them, as in Action Comedy Drama, but not a language."""
    words = pc.unique(pc.split_pattern(distinct, " ").flatten())
    is_language = len(words) > _FEW_WORDS and not _are_codes(words)
    return len(distinct) >= max(_FEW_ROWS, 3 * len(words)) and not is_language


def _are_codes(words: pa.Array) -> bool:
    """As N17 and item_3 are. Words of a language are free text, which the graph splits."""
    return share_matching(words, r"[\d_]") >= 0.5
