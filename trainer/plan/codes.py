"""Finds the categories whose text a caller's CSV reader would change, such as 00501 to 501."""

import tensorflow as tf

from widedeep.config import CategoricalConfig, Config, defaults
from widedeep.core import logger
from widedeep.model.features import FeatureValues
from widedeep.model.features.categorical import normalized
from widedeep.model.features.reader import FeatureReader
from widedeep.trainer.input.sample import Sample

_PARSED = r"[-+]?\d+(\.0*)?|(?i:true|false)"
_FIRST_LOOK = 512
# Below this share, as among hex ids, digits are an accident and not worth a regular expression.
_MIN_SHARE = 0.1


def with_normalize(config: Config, rows: Sample) -> Config:
    """Turns `normalize` on for the features that leave it open and should have it."""
    features = config.features_of(CategoricalConfig)
    is_open = {n for n, f in features.items() if f.normalize is None and f.kind == "bytes"}
    sample = rows.read(reader := FeatureReader(config).only(is_open))
    sharing: dict[tuple[str, str], list[str]] = {}
    for name in features:
        shared = features[name].shared_embedding
        sharing.setdefault(("embedding", shared) if shared else ("feature", name), []).append(name)
    chosen = []
    for names in sharing.values():
        unset = [name for name in names if features[name].normalize is None]
        given = [features[name].normalize for name in names if name not in unset]
        if given:
            chosen += unset if any(given) else []
        elif texts := [_text(reader, sample, n) for n in names if features[n].kind == "bytes"]:
            listed = [value for name in names for value in features[name].vocabulary or ()]
            chosen += names if _has_codes(names[0], texts, listed) else []
    changed = {name: defaults.fill(features[name], normalize=True) for name in chosen}
    return config.model_copy(update={"features": {**config.features, **changed}})


def _text(reader: FeatureReader, sample: FeatureValues, name: str) -> tf.Tensor:
    if name in sample.lists:
        return sample.lists[name].text
    return tf.gather(sample.text, reader.categories.index(name), axis=1)


def _has_codes(name: str, texts: list[tf.Tensor], vocabulary: list[str]) -> bool:
    first = tf.concat([text[:_FIRST_LOOK] for text in texts], 0)
    parsed, filled = tf.strings.regex_full_match(first, _PARSED).numpy(), first.numpy() != b""
    if parsed.sum() <= _MIN_SHARE * filled.sum():
        return False
    values = tf.unique(tf.concat([*texts, tf.constant(vocabulary, tf.string)], 0))[0]
    spellings: dict[bytes, bytes] = {}
    for value, parsed_form in zip(values.numpy(), normalized(values).numpy(), strict=True):
        if (other := spellings.setdefault(parsed_form, value)) != value:
            logger.warning(
                "%r holds both %r and %r, which stay two values, so callers must send it as text. "
                "If they mean the same, add --set features.%s.normalize=true",
                *(name, other.decode(), value.decode(), name),
            )
            return False
    return any(parsed_form != value for parsed_form, value in spellings.items())
