"""The settings that a config leaves open, chosen from the size and shape of the data."""

import math
from collections.abc import Mapping, Sized

from widedeep.config.events import HISTORY
from widedeep.config.features import KeysConfig, TextConfig
from widedeep.config.model import USER_BLOCK
from widedeep.config.root import Config
from widedeep.config.section import S
from widedeep.config.train import OptimizerConfig, TrainConfig

# Below this many rows, an ensemble costs little and gains most.
_ENSEMBLE_ROWS = 200_000
_ENSEMBLE_TABLE_ROWS = 200_000
# Attention makes each member several times as slow.
_ATTENTION_ENSEMBLE_ROWS = 50_000
# Narrower layers after attention did as well on 350,000 rows. Larger logs were not tried.
_ATTENTION_LARGE_ROWS = 2_000_000
# With attention, the embeddings' decay, and the most that it may add up to in an epoch.
_STEP_DECAY, _EPOCH_DECAY = 0.025, 8.0
_MULTICLASS_DECAY = 0.6
_MAX_HELD_OUT_ROWS = 100_000
_MAX_EMBEDDED_NUMBERS = 200
_SMALL_VOCABULARY = 1000
# With 2, whoever knows one of the two rows would learn the label of the other.
_ENCODING_MIN_COUNT = 3
_ENCODING_SIZE = 100_000
_COUNT_DECAY = 0.7
_BATCH_SIZES = ((5_000, 64), (20_000, 256), (_ENSEMBLE_ROWS, 512), (math.inf, 1024))
_RATES = {"ftrl": 0.1, "adagrad": 0.05, "adam": 0.003}
_GENTLE_WIDE_RATE = 0.004
_PATIENCE, _LEAST_STEPS_WAITED = 6, 800
# Shares of the loss that renew the patience: in one validation, and in a large table's epoch.
_MIN_GAIN, _EPOCH_GAIN = 1e-4, 2e-3


def fill(section: S, **defaults: object) -> S:
    """`section` with its unset keys taken from `defaults`."""
    unset = {key: value for key, value in defaults.items() if getattr(section, key) is None}
    return section.model_copy(update=unset)


def choose_members(config: Config, rows: int) -> int:
    """A config that sets `hidden_units`, or has a user's layer, gets no ensemble."""
    if config.model.members or config.events:
        return config.model.members or 1
    fixed_rows = sum(feature.buckets for feature in config.features_of(KeysConfig).values())
    fixed_rows += sum(cross.hash_buckets for cross in config.crosses if cross.side != "wide")
    is_given = config.model.hidden_units is not None or config.model.block == USER_BLOCK
    most_rows = _ATTENTION_ENSEMBLE_ROWS if _attends(config) else _ENSEMBLE_ROWS
    return 1 if is_given or rows > most_rows or fixed_rows > _ENSEMBLE_TABLE_ROWS else 5


def _attends(config: Config) -> bool:
    return config.model.type != "wide" and bool(config.histories)


def searches_encodings(config: Config) -> bool:
    """Not beside a history. Rates would crowd out attention, which holds up better on later
    requests, and which learns too slowly for a short trial to show that.
    """
    return bool(config.model.auto_crosses) and not _attends(config)


def held_out_rows(config: Config, rows: int) -> int:
    if config.train.validation_fraction:
        return max(1, round(rows * config.train.validation_fraction))
    return max(1, min(rows // 10, _MAX_HELD_OUT_ROWS))


def kept_counts(old_rows: float, new_rows: float, decay: float | None) -> float:
    """The share of its counts that a warm start keeps. After 30 days, one more day removes 1/30."""
    return max(_COUNT_DECAY if decay is None else decay, 1 - new_rows / max(old_rows, 1))


def choose_min_count(rows: int, feature: KeysConfig) -> int:
    """Rarer values share the row for unseen ones, which is how that row learns."""
    usual = 2 if rows < 5_000 else 5 if rows < 5_000_000 else 10
    # Most words and word pairs are rare, and together they say much.
    return max(2, usual // 2) if isinstance(feature, TextConfig) else usual


def encoding_min_count(config: Config) -> int:
    return config.model.encoding_min_count or _ENCODING_MIN_COUNT


def with_encoding_sizes(config: Config) -> Config:
    """A key with a rate for each of several classes takes more room, so fewer are kept."""
    encodings = []
    for each in config.target_encodings:
        classes = config.labels[config.encoded_label(each)].classes or ()
        size = _ENCODING_SIZE if len(classes) <= 2 else _ENCODING_SIZE // 4
        encodings.append(fill(each, min_count=encoding_min_count(config), max_size=size))
    return config.model_copy(update={"target_encodings": tuple(encodings)})


def choose_bins(rows: int) -> int:
    return min(128, max(8, round(rows**0.5)))


def is_short(rows: int, columns: int) -> bool:
    """Whether a network can learn the rows by heart within a few epochs."""
    return rows < 2 * columns


def needs_wide_trials(
    config: Config, rows: int, numbers: int, is_fresh: bool, doubts_encodings: bool = False
) -> bool:
    """Whether only short runs can choose the wide side's step size.

    A small one will do where the deep side reads every input too, and each is a single value. But
    without target encodings, the deep side needs many rows to learn what the wide side would.
    """
    model, features = config.model, config.served_features.values()
    if not is_fresh or config.train.wide.optimizer not in (None, "ftrl") or model.block:
        return True
    if model.type == "wide" or config.feature_columns or is_short(rows, numbers):
        return True
    if rows <= _ENSEMBLE_ROWS and (doubts_encodings or not searches_encodings(config)):
        return True
    return any(cross.side == "wide" for cross in config.crosses) or any(
        each.side == "wide" or (isinstance(each, KeysConfig) and each.gives_list)
        for each in features
    )


def first_wide_rate(config: Config, rows: int, numbers: int, is_fresh: bool) -> float:
    """The step size from which the trials start."""
    if optimizer := config.train.wide.optimizer:
        return _RATES[optimizer]
    if is_short(rows, numbers):  # the weights of all the numbers' bins would learn noise at once
        return _GENTLE_WIDE_RATE
    is_imported = config.feature_columns and not is_fresh
    return _RATES["ftrl"] / 5 if is_imported else _RATES["ftrl"]


def choose_settings(
    config: Config,
    rows: int,
    numbers: int,
    vocabularies: Mapping[str, Sized],
    is_fresh: bool = True,
) -> Config:
    """Fills in every size and optimizer. `numbers` is how many the features give."""
    tries_wide_rates = needs_wide_trials(config, rows, numbers, is_fresh)
    config = _with_retrieval(config, rows, is_fresh)
    buckets = [feature.buckets for feature in config.features_of(KeysConfig).values()]
    embedded = [name for name, each in config.feature_columns.items() if each.type == "embedding"]
    buckets += [config.linked_columns.size(name) or 0 for name in embedded]
    vocabulary = max([*map(len, vocabularies.values()), *buckets], default=0)
    large, attends = rows > _ENSEMBLE_ROWS, _attends(config)
    is_imported = bool(config.feature_columns) and not is_fresh
    has_wide_layers = rows > _ATTENTION_LARGE_ROWS if attends else large
    model = fill(
        config.model,
        hidden_units=(256, 128, 64) if has_wide_layers else (128, 64),
        tower_units=(32,) if len(config.labels) > 1 else None,
        embedding_dim=32 if attends else 16 if large and vocabulary > _SMALL_VOCABULARY else 8,
        # An Estimator's export does not show whether it trained with dropout.
        dropout=0.0 if large or is_imported else 0.1,
    )
    features = {}
    for name, feature in config.features.items():
        dim = model.embedding_dim
        if not isinstance(feature, KeysConfig):
            dim = 0 if numbers > _MAX_EMBEDDED_NUMBERS else 8 if numbers <= 32 else 4
        features[name] = fill(feature, embedding_dim=dim)
    crosses = tuple(fill(cross, embedding_dim=model.embedding_dim) for cross in config.crosses)

    train, steps_per_epoch = _with_batch_size(config.train, rows)
    deep = train.deep
    if is_fresh and _is_overconfident(config, rows) and not deep.optimizer:
        deep = fill(deep, weight_decay=_MULTICLASS_DECAY)  # it would wear away a parent's weights
    deep = _optimizer(deep, "adam")
    # As in the Estimator, embeddings take the deep side's optimizer if only that is given.
    follows = train.deep.optimizer and not train.embeddings.optimizer
    followed = deep.model_dump(exclude={"weight_decay"}) if follows else {}
    embeddings = fill(train.embeddings, **followed)
    if not embeddings.optimizer and attends:
        # Products of embeddings learn slowly from a small start, and then learn pairs by heart.
        decay = min(_STEP_DECAY, _EPOCH_DECAY / steps_per_epoch)
        embeddings = fill(embeddings, learning_rate=0.2, weight_decay=decay)
    if not embeddings.optimizer and vocabulary <= _SMALL_VOCABULARY:
        # Rows that are all seen often can take longer steps without learning noise.
        embeddings = fill(embeddings, learning_rate=0.2)
    every = min(max(8 if is_short(rows, numbers) else 48, steps_per_epoch // 16 * 8), 2000)
    train = fill(train, validate_every=every, average_steps=500)
    # A warm start's loss often rises at first, and attention may stall before it learns.
    train = _with_stopping(train, rows, steps_per_epoch, may_stall=attends or not is_fresh)
    rate = first_wide_rate(config, rows, numbers, is_fresh)
    wide = fill(train.wide, learning_rate=rate if tries_wide_rates else _GENTLE_WIDE_RATE)
    wide, embeddings = _optimizer(wide, "ftrl"), _optimizer(embeddings, "adagrad")
    train = train.model_copy(update={"wide": wide, "deep": deep, "embeddings": embeddings})
    update = {"features": features, "crosses": crosses, "model": model, "train": train}
    return config.model_copy(update=update)


def _with_batch_size(train: TrainConfig, rows: int) -> tuple[TrainConfig, int]:
    """It also returns the steps of an epoch."""
    train = fill(train, batch_size=next(n for most, n in _BATCH_SIZES if rows <= most))
    return train, -(-rows // (train.batch_size or 1))


def _with_stopping(train: TrainConfig, rows: int, epoch: int, may_stall: bool) -> TrainConfig:
    if train.patience is not None:
        return train
    if rows <= 5_000:  # few rows make a noisy validation loss, and cheap steps
        return fill(train, patience=16, stop_rise=None if may_stall else 0.01)
    if may_stall:
        return fill(train, patience=_PATIENCE, stop_rise=0.01 if rows > _ENSEMBLE_ROWS else None)
    if rows > _ENSEMBLE_ROWS:  # the loss is smooth, so an epoch with little gain is enough
        every = train.validate_every or 1
        patience = min(max(round(max(epoch, _LEAST_STEPS_WAITED) / every), 2), _PATIENCE)
        gain = max(_EPOCH_GAIN * min(every / epoch, 1), _MIN_GAIN)
        train = fill(train, patience=patience, min_gain=gain)
    return fill(train, patience=_PATIENCE, stop_rise=0.001)


def _with_retrieval(config: Config, rows: int, is_fresh: bool) -> Config:
    """What a model of events has otherwise than others."""
    if not config.events:
        return config
    keyed = config.features_of(KeysConfig)
    shared = keyed[HISTORY].shared_embedding
    ids = [config.events.item, HISTORY]
    ids += [name for name, each in keyed.items() if shared and each.shared_embedding == shared]
    given = (config.features[name].embedding_dim for name in ids)
    dim = next(filter(None, given), 2 * (config.model.embedding_dim or 32))
    features = {name: fill(config.features[name], embedding_dim=dim) for name in ids}
    train, epoch = _with_batch_size(config.train, rows)
    # A validation scores the whole catalogue, so there are few.
    train = fill(train, patience=3, validate_every=min(max(48, epoch // 8 * 8), 2000))
    # A warm start's optimizers begin afresh, and usual first steps would undo what was learned.
    if not train.deep.optimizer:
        deep = fill(train.deep, learning_rate=0.002 if is_fresh else 0.0002)
        train = train.model_copy(update={"deep": deep})
    if not (is_fresh or train.deep.optimizer or train.embeddings.optimizer):
        embeddings = fill(train.embeddings, initial_accumulator=1000.0, weight_decay=0.002)
        train = train.model_copy(update={"embeddings": embeddings})
    update = {
        "events": fill(config.events, softmax_items=2048, shortlist=50),
        "features": {**config.features, **features},
        "model": fill(config.model, dropout=0.15),
        "train": train,
    }
    return config.model_copy(update=update)


def _is_overconfident(config: Config, rows: int) -> bool:
    """As a softmax on few rows soon is. Binary labels and regressions gained nothing from decay."""
    is_multiclass = all(len(label.classes or ()) > 2 for label in config.labels.values())
    return is_multiclass and rows <= 5_000 and config.model.block != USER_BLOCK


def min_gain(config: Config) -> float:
    if config.train.min_gain is not None:
        return config.train.min_gain
    # A softmax over a catalogue goes on falling for long after the top items stop improving.
    return 2e-3 if config.events else _MIN_GAIN


def step_limit(config: Config, steps_per_epoch: int) -> int:
    """The last step. Left open, it is far enough away for early stopping to decide."""
    train = config.train
    limits = [train.max_steps, train.epochs and train.epochs * steps_per_epoch]
    if any(limits):
        return min(filter(None, limits))
    return 10 * steps_per_epoch if train.patience == 0 else max(100 * steps_per_epoch, 5000)


def _optimizer(config: OptimizerConfig, default: str) -> OptimizerConfig:
    config = fill(config, optimizer=default)
    return fill(config, learning_rate=_RATES[str(config.optimizer)], initial_accumulator=1.0)
