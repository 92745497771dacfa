"""Trains and exports the small Estimators that the tests import, and packs them into one archive.

    .venv-estimator/bin/python tests/importer/make_estimators.py

It needs a TensorFlow that has the Estimator, from 1.12 to 2.15, and so Python 3.6 must read it.
The archive is named after that version. Beside each export lie some Examples, odd ones included,
and the scores that this TensorFlow gives them.
"""

import itertools
import os
import shutil
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf

VERSION = tuple(int(part) for part in tf.__version__.split(".")[:2])
v1 = tf.compat.v1 if VERSION >= (1, 13) else tf
fc = v1.feature_column
COLOURS = ["red", "green", "blue", "", " pad", "蓝色"]
CITIES = ["Oslo", "Lima", "Köln", "a b", "NA"]
CLASSES = {"binary": ["yes", "no"], "multiclass": ["low", "mid", "high"]}


def scaled(x):
    return (x - 40.0) / 12.0


def logged(x):
    return v1.log1p(tf.maximum(tf.cast(x, tf.float32), 0.0))


def clipped(x):
    return tf.clip_by_value(x * [0.5, 2.0, -1.0], -1.5, 1.5)


def guarded(x):
    known = tf.where(v1.is_nan(x), tf.zeros_like(x), x)
    return tf.sign(known) * tf.sqrt(tf.abs(known)) - tf.square(tf.tanh(known))


def every_column(shared_embeddings):
    """Each stock column with each of its options: those of the wide side, and of the deep side."""
    age = fc.numeric_column("age", default_value=35.0, normalizer_fn=scaled)
    clicks = fc.numeric_column("clicks", dtype=tf.int64, default_value=-1, normalizer_fn=logged)
    tenths = fc.numeric_column(
        "visits", dtype=tf.int64, default_value=3, normalizer_fn=lambda x: x / 10
    )
    hours = fc.numeric_column("hours")
    price = fc.numeric_column("unit_price", default_value=2.0, normalizer_fn=guarded)
    rating = fc.numeric_column("rating", default_value=1.0)
    point = fc.numeric_column("point", [3], [0.1, 0.2, 0.3], normalizer_fn=clipped)
    grid = fc.numeric_column("grid", [2, 2], default_value=0.0)
    ages = fc.bucketized_column(age, [-1, -0.5, 0, 0.25, 1])
    ratings = fc.bucketized_column(rating, [0.1, 1, 2.5])
    visits = fc.bucketized_column(tenths, [0.1, 0.3, 0.7])
    points = fc.bucketized_column(point, [-0.5, 0.5])

    colour = fc.categorical_column_with_vocabulary_list("colour", COLOURS)
    size = fc.categorical_column_with_vocabulary_list("size", ["S", "M", "L"], default_value=1)
    floor = fc.categorical_column_with_vocabulary_list("floor", [3, -1, 7], num_oov_buckets=2)
    city = fc.categorical_column_with_vocabulary_file("city", "cities.txt", 4, num_oov_buckets=3)
    shop = fc.categorical_column_with_vocabulary_file("shop", "shops.txt", dtype=tf.int64)
    job = fc.categorical_column_with_hash_bucket("Job", 11)
    user = fc.categorical_column_with_hash_bucket("user", 23, tf.int64)
    day = fc.categorical_column_with_identity("day", 7, default_value=2)
    slot = fc.categorical_column_with_identity("slot", 4)
    tag = fc.categorical_column_with_vocabulary_list("tags", list("abcd"))
    tags = fc.weighted_categorical_column(tag, "tag_weights")
    word = fc.categorical_column_with_hash_bucket("words", 9)
    words = fc.weighted_categorical_column(word, "word_counts", tf.int64)
    item = fc.categorical_column_with_hash_bucket("item", 13)
    seen = fc.categorical_column_with_hash_bucket("seen", 13)

    pair = fc.crossed_column(["item", "Job"], 17)
    mixed = fc.crossed_column([ages, "Job", colour], 29, hash_key=12345)
    nested = fc.crossed_column([fc.crossed_column([size, day], 5), points, slot], 31)
    wide = [ages, ratings, visits, points, colour, size, floor, city, shop, job, user, day, slot]
    wide += [tags, words, pair, mixed, nested, hours, point, grid]
    wide += [fc.indicator_column(item), fc.embedding_column(seen, 3, "sqrtn")]
    deep = [age, clicks, hours, price, point, grid, ratings, points]
    deep += [fc.indicator_column(each) for each in (colour, floor, slot, words, pair)]
    deep += [fc.embedding_column(job, 4), fc.embedding_column(user, 4, "sum", max_norm=0.7)]
    deep += [fc.embedding_column(tags, 3), fc.embedding_column(words, 2, "sqrtn")]
    deep += [fc.embedding_column(city, 3), fc.embedding_column(mixed, 2, "sum")]
    deep += [fc.embedding_column(ages, 2), fc.embedding_column(shop, 2)]
    return wide, deep + shared_embeddings([item, seen], 4)


def few_columns():
    age = fc.numeric_column("age", default_value=35.0, normalizer_fn=scaled)
    colour = fc.categorical_column_with_vocabulary_list("colour", COLOURS)
    job = fc.categorical_column_with_hash_bucket("Job", 11)
    return [age, colour, job], [age, fc.embedding_column(job, 3)]


def spec_of(columns):
    """The old and the new shared embeddings each need their own function."""
    try:
        return fc.make_parse_example_spec(columns)
    except ValueError:
        return tf.feature_column.make_parse_example_spec(columns)


def rows(count, seed, odd=False):
    """Dicts of lists. Odd rows lack features, and hold strangers, repeats and extreme numbers."""
    random = np.random.RandomState(seed)

    def some(values, strangers, most=2):
        pool = list(values) + list(strangers) * odd
        size = random.randint(0, most + 2) if odd else random.randint(1, most + 1)
        return [pool[at] for at in random.randint(len(pool), size=size)]

    def number(usual, extremes):
        return extremes[random.randint(len(extremes))] if odd and random.rand() < 0.3 else usual

    for _ in range(count):
        row = {
            "age": [number(float(random.randint(18, 80)), [28.0, 34.0, 40.0, 43.0, 52.0, -5.0])],
            "clicks": [number(int(random.geometric(0.1)), [-3, 0, 2**40])],
            "visits": [int(random.randint(10))],
            "hours": [random.randn()],
            "unit_price": [number(random.lognormal(), [np.nan, -4.0])],
            "rating": [number(random.rand() * 3, [0.1, 2.5, np.nan, np.inf, -np.inf])],
            "point": list(random.randn(3)),
            "grid": list(random.randn(4)),
            "colour": some(COLOURS, ["RED", "pad", "['red']"]),
            "size": some("SML", ["XL", ""]),
            "floor": some([3, -1, 7], [0, 99]),
            "city": some(CITIES, ["Rome", ""]),
            "shop": some([10, 20, 30], [-1, 5]),
            "Job": some(["cook", "nurse", "pilot", "007"], ["", "7", "null", " cook"]),
            "user": some(range(40), [-1, 2**62, -(2**63)]),
            "day": some(range(7), [-1, 7, 1000]),
            "slot": some(range(4), []),
            "tags": some("abcd", ["z"], 3),
            "words": some(["the", "cat", "sat", "on"], [""], 3),
            "item": some("pqrstu", [""]),
            "seen": some("pqrstu", ["v"], 3),
        }
        row["tag_weights"] = [number(random.rand() + 0.1, [0.0, -1.0]) for _ in row["tags"]]
        row["word_counts"] = [number(int(random.randint(1, 4)), [0, -2]) for _ in row["words"]]
        for name in ("age", "clicks", "visits", "unit_price", "rating", "point", "grid"):
            if odd and random.rand() < 0.2:
                del row[name]
        yield {name: values for name, values in row.items() if values}


def serialized(row):
    example = tf.train.Example()
    for name, values in row.items():
        feature = example.features.feature[name]
        if isinstance(values[0], str):
            feature.bytes_list.value.extend(value.encode() for value in values)
        elif isinstance(values[0], int):
            feature.int64_list.value.extend(values)
        else:
            feature.float_list.value.extend(values)
    return example.SerializeToString()


def label_of(row, task, named):
    signal = (row["age"][0] - 45) / 15 + 1.5 * ("red" in row["colour"]) - ("cook" in row["Job"])
    signal += row["hours"][0] / 2
    if task == "regression":
        return np.float32(100 + 30 * signal)
    number = int(signal > 0) if task == "binary" else int(signal > -0.5) + int(signal > 0.7)
    return CLASSES[task][number] if named else number


def export(name, estimator, spec, task, named=False, receiver=None, label=None, change=None):
    """`change` makes each row fit `spec`."""
    usual, change = list(rows(400, 0)), change or (lambda row: row)

    def batches():
        labels = tf.constant([label_of(row, task, named) for row in usual])
        examples = [serialized(change(row)) for row in usual]
        data = tf.data.Dataset.from_tensor_slices((examples, label(labels) if label else labels))
        return data.repeat().batch(50).map(lambda x, y: (v1.parse_example(x, spec), y))

    estimator.train(batches, steps=60)
    parsing = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    save = getattr(estimator, "export_saved_model", None) or estimator.export_savedmodel
    shutil.move(save("new", receiver or parsing).decode(), "packed/" + name)
    if not name.startswith("refused"):
        write_scores("packed/" + name, [serialized(change(row)) for row in rows(60, 1, odd=True)])


def write_scores(folder, examples):
    with v1.Session(graph=tf.Graph()) as session:
        signature = v1.saved_model.loader.load(session, ["serve"], folder).signature_def["predict"]
        fetches = {key: info.name for key, info in signature.outputs.items()}
        (source,) = signature.inputs.values()
        scored = []
        for example in examples:
            try:
                scored.append((example, session.run(fetches, {source.name: [example]})))
            except tf.errors.InvalidArgumentError:  # as TensorFlow 1 does for an odd id
                continue
    outputs = {key: np.concatenate([each[key] for _, each in scored]) for key in fetches}
    outputs = {key: v.astype(bytes) if v.dtype == object else v for key, v in outputs.items()}
    content = np.frombuffer(b"".join(example for example, _ in scored), np.uint8)
    ends = np.cumsum([len(example) for example, _ in scored])
    np.savez(folder + ".npz", examples=content, examples_ends=ends, **outputs)


def canned(name, api, kind, task, wide, deep, named=False, spec=None, options=None, **keys):
    options = dict(options or {}, config=tf.estimator.RunConfig(tf_random_seed=0))
    if task != "regression":
        options.update(
            n_classes=len(CLASSES[task]), label_vocabulary=CLASSES[task] if named else None
        )
    suffix = "Regressor" if task == "regression" else "Classifier"
    if kind == "DNNLinearCombined":
        options.update(linear_feature_columns=wide, dnn_feature_columns=deep)
        options.setdefault("dnn_hidden_units", [8, 5])
    else:
        options["feature_columns"] = wide if kind == "Linear" else deep
        if kind == "DNN":
            options.setdefault("hidden_units", [6])
    columns = wide * (kind != "DNN") + deep * (kind != "Linear")
    estimator = getattr(api, kind + suffix)(**options)
    export(name, estimator, spec or spec_of(columns), task, named, **keys)


def with_every_column():
    combined, partitioner = "DNNLinearCombined", v1.fixed_size_partitioner(3)
    options = {"input_layer_partitioner": partitioner, "linear_sparse_combiner": "sqrtn"}
    options.update(dnn_activation_fn=tf.tanh, batch_norm=True)
    columns = every_column(fc.shared_embedding_columns)
    canned("every_column_v1", v1.estimator, combined, "multiclass", *columns, True, None, options)
    if VERSION >= (2, 0):
        options = {"batch_norm": True, "dnn_dropout": 0.1}
        columns = every_column(tf.feature_column.shared_embeddings)
        canned("every_column_v2", tf.estimator, combined, "binary", *columns, options=options)


def with_each_class():
    activations = [tf.nn.relu, tf.nn.elu, tf.sigmoid, tf.nn.selu, tf.nn.leaky_relu, tf.nn.relu6]
    activations = itertools.cycle([*activations, tf.nn.softplus, tf.nn.swish, None, tf.nn.gelu])
    tasks, kinds = ("binary", "multiclass", "regression"), ("DNNLinearCombined", "DNN", "Linear")
    for (version, api), kind, task in itertools.product(
        [("v1", v1.estimator), ("v2", tf.estimator)], kinds, tasks
    ):
        options = {}
        if kind != "Linear":
            options["activation_fn" if kind == "DNN" else "dnn_activation_fn"] = next(activations)
        elif version == "v1":
            options.update(partitioner=v1.fixed_size_partitioner(3), sparse_combiner="mean")
        name, named = "_".join([kind, task, version]), kind == "DNN"
        canned(name, api, kind, task, *few_columns(), named, options=options)


def with_own_parser():
    """A hand-written spec of fixed lengths, whose empty strings, -1s and zeros are padding."""
    spec = {
        "age": v1.FixedLenFeature([], tf.float32, 0.0),
        "colour": v1.FixedLenFeature([], tf.string, "blue"),
        "Job": v1.FixedLenFeature([1], tf.string, ""),
        "user": v1.FixedLenFeature([1], tf.int64, -1),
        "tags": v1.FixedLenFeature([3], tf.string, ["a", "", ""]),
        "tag_weights": v1.FixedLenFeature([3], tf.float32, [0.5, 0.0, 0.0]),
        "seen": v1.VarLenFeature(tf.string),
        "unused": v1.FixedLenFeature([], tf.int64, 0),
    }

    def fitted(row):
        row = dict(
            row, **{name: row[name][:1] for name in ("colour", "Job", "user") if name in row}
        )
        if "tags" in row:
            row["tags"] = (row["tags"] + ["", ""])[:3]
            row["tag_weights"] = [(abs(w) + 0.1) for w in row["tag_weights"]] + [0.0, 0.0]
            row["tag_weights"] = row["tag_weights"][:3]
        return row

    colour = fc.categorical_column_with_vocabulary_list("colour", COLOURS, num_oov_buckets=1)
    job = fc.categorical_column_with_hash_bucket("Job", 11)
    user = fc.categorical_column_with_hash_bucket("user", 23, tf.int64)
    tags = fc.weighted_categorical_column(
        fc.categorical_column_with_hash_bucket("tags", 5), "tag_weights"
    )
    wide = [colour, job, user, tags, fc.crossed_column(["Job", "seen", "user", colour], 19)]
    deep = [fc.numeric_column("age"), fc.embedding_column(job, 2), fc.embedding_column(tags, 2)]
    canned(
        "own_parser",
        tf.estimator,
        "DNNLinearCombined",
        "binary",
        wide,
        deep,
        spec=spec,
        change=fitted,
    )


def with_rare_columns():
    """Integers that are numbers and categories at once, a NaN default, and infinite boundaries."""
    spec = {
        "slot": v1.FixedLenFeature([1], tf.int64, [0]),
        "day": v1.FixedLenFeature([], tf.int64, -1),
        "Job": v1.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        "rating": v1.FixedLenFeature([1], tf.float32, [np.nan]),
        "grid": v1.FixedLenFeature([2, 2], tf.float32, np.zeros((2, 2))),
        "hours": v1.FixedLenFeature([1], tf.float32),
        "visits": v1.FixedLenFeature([1], tf.int64, [1]),
    }

    def fitted(row):
        return dict(row, **{name: row[name][:1] for name in ("slot", "day") if name in row})

    def decimal_log(x):
        return tf.where(tf.math.is_finite(x), tf.math.log(abs(x) + 1) / tf.math.log(10.0), -1.0)

    grid = fc.numeric_column("grid", [2, 2], normalizer_fn=lambda x: x * [1.0, 2.0])
    cells = fc.bucketized_column(fc.numeric_column("rating"), [-np.inf, 0, 1, np.inf])
    visits = fc.bucketized_column(fc.numeric_column("visits", dtype=tf.int64), [3, 6])
    day = fc.categorical_column_with_hash_bucket("day", 5, tf.int64)
    wide = [fc.categorical_column_with_identity("slot", 4), day, cells]
    wide += [fc.weighted_categorical_column(visits, "hours")]
    wide += [fc.categorical_column_with_hash_bucket("Job", 11)]
    deep = [grid, fc.indicator_column(cells), fc.numeric_column("slot", dtype=tf.int64)]
    deep += [fc.numeric_column("day", dtype=tf.int64, normalizer_fn=lambda x: (x % 7) // 2 > 1)]
    deep += [fc.numeric_column("rating", normalizer_fn=decimal_log)]
    kind = "DNNLinearCombined"
    canned("rare_columns", tf.estimator, kind, "binary", wide, deep, spec=spec, change=fitted)


def with_what_cannot_stay():
    wide, deep = few_columns()
    spec = spec_of(wide)

    def model_fn(features, labels, mode):
        inputs = v1.feature_column.input_layer(features, deep)
        hidden = v1.layers.dense(inputs, 4, tf.nn.relu) * v1.layers.dense(inputs, 4, tf.sigmoid)
        logits = v1.layers.dense(hidden, 1) + v1.feature_column.linear_model(features, wide)
        step = partial(
            v1.train.AdagradOptimizer(0.1).minimize, global_step=v1.train.get_global_step()
        )
        head = tf.estimator.BinaryClassHead()
        return head.create_estimator_spec(features, mode, logits, labels, train_op_fn=step)

    def lower_casing():
        examples = v1.placeholder(tf.string, [None])
        features = v1.parse_example(examples, spec)
        features["Job"] = features["Job"].with_values(tf.strings.lower(features["Job"].values))
        return tf.estimator.export.ServingInputReceiver(features, {"examples": examples})

    def linear(name, task="binary", columns=wide, **keys):
        canned("refused_" + name, tf.estimator, "Linear", task, columns, [], **keys)

    export(
        "refused_model_fn",
        tf.estimator.Estimator(model_fn, config=tf.estimator.RunConfig()),
        spec,
        "binary",
    )

    def with_own_name():
        examples = v1.placeholder(tf.string, [None])
        return tf.estimator.export.ServingInputReceiver(v1.parse_example(examples, spec), examples)

    canned("own_input_name", tf.estimator, "Linear", "binary", wide, [], receiver=with_own_name)
    linear("preprocessing", receiver=lower_casing)
    tensors = {"age": v1.placeholder(tf.float32, [None, 1])}
    linear(
        "raw_receiver",
        columns=wide[:1],
        receiver=tf.estimator.export.build_raw_serving_input_receiver_fn(tensors),
    )
    unit = fc.numeric_column("point", [3], normalizer_fn=lambda x: tf.nn.l2_normalize(x, 1))
    linear("normalizer", columns=[*wide, unit])
    twice = {"label": lambda y: tf.stack([y, y], 1), "options": {"label_dimension": 2}}
    linear("label_dimension", "regression", **twice)
    poisson = tf.estimator.LinearEstimator(tf.estimator.PoissonRegressionHead(), wide)
    export("refused_head", poisson, spec, "regression", label=lambda y: tf.abs(y) / 100)


def pack(archive):
    def anonymous(entry):
        entry.uid = entry.gid = entry.mtime = 0
        entry.uname = entry.gname = ""
        return entry

    with tarfile.open(archive, "w:xz") as packed:
        for name in sorted(os.listdir("packed")):
            packed.add("packed/" + name, name, filter=anonymous)


def main(folder):
    archive = Path(folder, "estimators-{}.{}.tar.xz".format(*VERSION)).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # a graph holds the paths of its vocabulary files
        os.mkdir("packed")
        Path("cities.txt").write_bytes("\r\n".join(CITIES).encode())
        Path("shops.txt").write_text("10\n20\n30\n")
        with tf.Graph().as_default():
            with_every_column()
            with_own_parser()
            if VERSION == (2, 15):
                with_rare_columns()
                with_each_class()
                with_what_cannot_stay()
        pack(archive)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else Path(__file__).parent)
