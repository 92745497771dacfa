"""Finds the other spellings of a vocabulary's values, which then score as those values."""

import unicodedata
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf

from widedeep.config import CategoricalConfig
from widedeep.model.features import fingerprint
from widedeep.model.features.categorical import normalized
from widedeep.model.features.reader import FeatureReader
from widedeep.model.statistics import NO_SPELLINGS

# Text that a parser reads as a whole number or a boolean.
PARSED = r"[-+]?\d+(\.0*)?|(?i:true|false)"
# Letters and digits with no space between them, or a capital inside a word, but not as in PayPal.
_CODE = r"\pL\S*\d|\d\S*\pL|\p{Ll}\p{Lu}\p{Ll}?(\P{Ll}|$)"
# So many of the commonest values decide whether they are words, and get the rarer spellings too.
_COMMONEST = 10_000
_FULL_WIDTH = {ord(" "): 0x3000} | {code: code + 0xFEE0 for code in range(ord("!"), ord("~") + 1)}


def find_spellings(
    reader: FeatureReader,
    name: str,
    keys: np.ndarray,
    values: pa.Array,
    inherited: np.ndarray = NO_SPELLINGS,
) -> np.ndarray:
    """An entry of `Statistics.spellings`. `keys` and `values` are a vocabulary, commonest first.

    A spelling that fits several values goes to the one that it had, or else to the nearest.
    """
    feature = reader.keyed[name]
    if not (isinstance(feature, CategoricalConfig) and feature.kind == "bytes"):
        return NO_SPELLINGS
    found = [inherited[np.isin(inherited[:, 1], keys)]]
    if _are_words(values[:_COMMONEST]):
        forms = sorted(_forms_of(values), key=lambda form: form[0])
        texts = tf.constant([text for *_, text in forms], tf.string)
        own = fingerprint(normalized(texts) if feature.normalize else texts)
        found.append(np.stack([own, keys[[place for _, place, _ in forms]]], 1))
    if feature.normalize is None:
        found.append(_parsed_forms(keys, values))
    pairs = np.concatenate(found)
    pairs = pairs[~np.isin(pairs[:, 0], np.append(keys, reader.missing_keys(name)))]
    return pairs[np.unique(pairs[:, 0], return_index=True)[1]]


def _parsed_forms(keys: np.ndarray, values: pa.Array) -> np.ndarray:
    """A caller's parser may turn 00501 into 501. If 0501 is a value too, 501 is neither."""
    places = np.flatnonzero(_match(values, f"^(?:{PARSED})$") & ~_match(values, r"^[1-9]\d*$"))
    parsed = fingerprint(normalized(tf.constant(values.take(places).to_pylist(), tf.string)))
    own, firsts, counts = np.unique(parsed, return_index=True, return_counts=True)
    return np.stack([own, keys[places[firsts]]], 1)[counts == 1]


def _are_words(values: pa.Array) -> bool:
    """Whether most of the values that have letters are no codes, such as u17 or aBcX."""
    return 2 * _match(values, _CODE).sum() < _match(values, r"\pL").sum()


def _match(values: pa.Array, pattern: str) -> np.ndarray:
    texts = values.view(pa.large_string())  # the search bears with bytes that are no UTF-8
    return np.asarray(pc.match_substring_regex(texts, pattern).fill_null(False))


def _forms_of(values: pa.Array) -> Iterator[tuple[int, int, str]]:
    """For each spelling of each word: how far it is from the word, the word's place, and itself."""
    for place, value in enumerate(values.to_pylist()):
        word = (value or b"").decode(errors="replace")
        if "\ufffd" in word or not any(map(str.isalpha, word)):
            continue
        stems = [word]
        if place < _COMMONEST:
            plain = unicodedata.normalize("NFKC", word)
            stop = plain[:-1] if plain.endswith(".") else f"{plain}."
            stems += [plain, stop, plain.translate(_FULL_WIDTH)]
        cases = [
            case
            for stem in stems
            for case in (stem, stem.lower(), stem.upper(), stem.title(), stem.capitalize())
        ]
        seen = {word}
        for distance, case in enumerate(cases):
            for text in unicodedata.normalize("NFC", case), unicodedata.normalize("NFD", case):
                if text not in seen:
                    seen.add(text)
                    yield distance, place, text
