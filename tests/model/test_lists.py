"""Lists that come as one text, and items that carry their weights."""

import pytest
import tensorflow as tf

from widedeep.config import Config
from widedeep.core.example import encode_example
from widedeep.model.features import fingerprint
from widedeep.model.features.reader import FeatureReader


def reader_of(data=None, **keys):
    label = {"column": "y", "task": "regression", "kind": "float"}
    features = {"tags": {"type": "categorical", "kind": "bytes", "list": True} | keys}
    return FeatureReader(
        Config.from_dict({"label": label, "features": features, "data": data or {}})
    )


def read(reader, rows):
    """The rows' items and weights, read in a graph."""
    examples = [encode_example([("tags", "bytes", [v.encode() for v in row])]) for row in rows]
    traced = tf.function(
        lambda each: reader.from_examples(each).lists["tags"],
        [tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    items = traced(tf.constant(examples, tf.string))
    assert items.keys.values.numpy().tolist() == fingerprint(items.text).numpy().tolist()
    texts = items.keys.with_values(items.text).to_list()
    return [[text.decode() for text in row] for row in texts], items.weights.numpy().tolist()


BRACKETED = {
    "['f1', 'f3']": ["f1", "f3"],
    ' ["f1","f3"] ': ["f1", "f3"],
    "[f1, f3]": ["f1", "f3"],
    "[f1]": ["f1"],
    "[]": [],
    "['f1' 'f3'\n 'f4']": ["f1", "f3", "f4"],
    "array([b'a', u'b'], dtype=object)": ["a", "b"],
    "[ 1  2 30]": ["1", "2", "30"],
    "[np.str_('a'), np.int64(7)]": ["a", "7"],
    """['b, c', "it's", '[x]', 'p|q', None]""": ["b, c", "it's", "[x]", "p|q"],
    "[New York, it's, , Köln]": ["New York", "it's", "Köln"],
}


@pytest.mark.parametrize("separator", [None, "|", " ", ",", "::"])
def test_a_list_in_one_text_is_split(separator):
    cases = [([text], items) for text, items in BRACKETED.items()]
    cases += [([], []), (["a"], ["a"]), (["[a]", "b|c"], ["[a]", "b|c"])]
    if separator:
        cases += [([f"a{separator}b{separator}{separator}NA{separator}c"], ["a", "b", "c"])]
        cases += [([f"[a{separator}b]"], ["a", "b"])]
        cases += [(["", f"[a]{separator}[b]", ""], ["[a]", "[b]"])]
    else:
        cases += [(["a|b c"], ["a|b c"])]
    given, expected = zip(*cases, strict=True)
    assert read(reader_of(separator=separator), given)[0] == list(expected)
    assert read(reader_of(separator=separator), [])[0] == []


@pytest.mark.parametrize("text", [r'["K\u00f6ln"]', "[1 2 ... 8 9]"])
def test_a_text_that_cannot_be_split_is_refused_by_name(text):
    with pytest.raises(tf.errors.InvalidArgumentError, match="feature tags is one text"):
        read(reader_of(), [[text]])


def test_split_items_meet_their_weights_and_the_longest_length():
    reader = reader_of(kind="int64", separator="|", weights="w", max_length=2)
    tensors = {"tags": tf.constant([["1|2||3"]]), "w": tf.constant([[5.0, 6.0, 7.0, 8.0]])}
    items = reader.from_tensors(tensors).lists["tags"]
    assert (items.text.numpy().tolist(), items.weights.numpy().tolist()) == ([b"2", b"3"], [6, 8])


def test_an_item_is_split_from_its_weight():
    cases = {
        "t3:0.75": ("t3", 0.75),
        "a:1:-2e1": ("a:1", -20),
        " b : +.5 ": ("b", 0.5),
        "c:2.": ("c", 2),
        f"d:0.25{'0' * 40}": ("d", 0.25),
        "e:1e999": ("e", pytest.approx(1e12)),
        "f": ("f", 1),
        "g:": ("g", 1),
        "h:NA": ("h", 1),
        "i:nan": ("i", 1),
        "genre:drama": ("genre:drama", 1),
        "7": ("7", 1),
    }
    reader = reader_of(separator="|", weight_separator=":")
    texts, weights = read(reader, [[*cases, ":3", "NA:3"], ["x:2|y:4"]])
    assert texts == [[key for key, _ in cases.values()], ["x", "y"]]
    assert weights == [*(weight for _, weight in cases.values()), 2, 4]


def test_a_weight_may_have_a_decimal_comma():
    reader = reader_of({"decimal": ","}, weight_separator="=>")
    assert read(reader, [["a=>0,5", "b=>1.5"]]) == ([["a", "b"]], [0.5, 1.5])
