"""Chooses the task and the classes."""

import difflib
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from widedeep.config import LabelConfig
from widedeep.core import TASKS, WideDeepError, default_task, logger
from widedeep.core.cells import BOOLEANS, NUMBER
from widedeep.core.columns import quoted
from widedeep.core.names import normalize_spelling
from widedeep.data.inference.columns.choice import SampledColumn
from widedeep.data.inference.columns.names import (
    is_id_name,
    is_quantity_name,
    is_thing_name,
    is_time_name,
    word_set,
)
from widedeep.data.inference.columns.numbers import quantity_keys
from widedeep.data.inference.columns.rules import refuse_non_numbers
from widedeep.data.inference.loss import choose_loss
from widedeep.data.inference.table_stats import MAX_CLASSES, TableStats
from widedeep.data.locations import cell_error

# A label of whole numbers with more values than this is a quantity.
_FEW_VALUES = 20
_EVENTS = word_set("""
    abnormal anomaly attack attrited bad bought buy churn churned click clicked converted dead
    default defaulted died fail failed failure fake fraud fraudulent left malicious malignant pos
    positive present purchase sick spam t true y yes
""")
_NON_EVENTS = word_set("""
    absent alive benign clean control existing false genuine good ham healthy legit legitimate neg
    negative none normal ok paid real retained safe skip skipped stay stayed valid view
""")


def infer_label(
    label: LabelConfig,
    column: str,
    table_stats: TableStats,
    origin: str,
    section: str,
    is_ranked: bool,
    chooses_loss: bool,
) -> dict[str, Any]:
    """The task, classes, kind and loss of the label, which the source calls `column`.

    `section` is where the config has it, as hints name it: `label` or `labels.NAME`. With a group
    the rows are ranked, so small whole numbers are grades.
    """
    stats, counts = table_stats.column(column), table_stats.label_counts[column]
    tokens, places = counts, table_stats.label_places[column]
    where = f"{origin}: the label {column!r}"
    if stats.unusable_type or stats.max_size > 1 or (stats.counts["date"] and not stats.firsts):
        raise WideDeepError(f"{where} must be one number or one class a row.")
    if not counts:
        raise WideDeepError(f"{where} is empty in every row.")
    task, classes = label.task, label.classes

    def as_quantity() -> dict[str, Any]:
        if label.kind or label.offset is not None or label.learns_ratios:
            return {"kind": label.kind or stats.number_kind}
        sampled = SampledColumn(column, stats, table_stats, np.empty(0))
        keys = quantity_keys(sampled)
        is_open = chooses_loss and not (label.loss or is_ranked or keys.get("offset"))
        return keys | (choose_loss(sampled) if is_open else {})

    if not classes and not stats.only_numbers and not stats.typed:
        numbers = sum(bool(re.fullmatch(NUMBER, token)) for token in counts)
        refuse_non_numbers(column, stats, numbers)
    if task and not TASKS[task].has_classes:
        if stats.stored_kind == "bytes":
            raise WideDeepError(f"{where} holds bytes, but a regression needs numbers.")
        return {"task": task} | as_quantity()

    numeric = stats.only_numbers and not (stats.category_kind == "bytes" and not stats.fractional)
    kind = label.kind or (stats.number_kind if numeric else "bytes")
    if not classes:
        if kind != "bytes" and stats.only_numbers:
            counts = _by_number(counts, stats.booleans == stats.counts["number"])
        quantity = stats.fractional or len(counts) > min(_FEW_VALUES, max(5, counts.total() / 2))
        quantity |= is_ranked and stats.low >= 0 and not _is_nominal(column)
        if not task and stats.only_numbers and len(counts) > 2 and quantity and not stats.padded:
            return {"task": default_task(()).schema_name} | as_quantity()
        if not task and len(counts) > max(_FEW_VALUES, counts.total() / 2):
            raise WideDeepError(
                f"{where} has another value in most rows, such as {quoted(next(iter(counts)))}, so "
                "it holds no classes. If a cell lists a request's candidates and their labels, "
                "give each candidate a row of its own, and name the request with --group."
            )
        classes = _classes(counts, places, column, where, section)
        if task and (most := TASKS[task].max_classes) and len(classes) > most:
            rarest = min(tokens, key=tokens.__getitem__)
            reason = f"is one of {len(classes)} values, but a {task} label has {most}"
            if label.loss:
                reason += f", and the loss {label.loss} is only for such a label"
            raise cell_error(places[rarest], column, rarest, reason)
    task = task or default_task(classes).schema_name
    if not (label.classes or label.positive) and len(classes) == 2:
        classes = _event_last(classes, counts)
    if not (label.task or label.classes) and _is_rating(column, classes):
        logger.warning(
            "%s is taken as %d classes in no order. If it is a rating or a count, add --set %s",
            *(where, len(classes), shlex.quote(f"{section}.task=regression")),
        )
    return {"task": task, "classes": classes, "kind": kind}


def has_known_class_count(label: LabelConfig) -> bool:
    """Only then can a sample show that it holds every class."""
    return bool(label.classes or (label.task and TASKS[label.task].max_classes))


def shows_classes(label: LabelConfig, column: str, sample: TableStats) -> bool:
    """Whether `infer_label` finds in a sample what it would in all rows, unless one is at fault.

    Which of two words is the positive class may depend on their exact counts.
    """
    if not has_known_class_count(label):
        return False
    stats, counts = sample.column(column), sample.label_counts[column]
    if label.classes:
        return bool(counts)
    is_full = len(counts) == TASKS[str(label.task)].max_classes
    return is_full and stats.only_numbers and min(counts.values()) > 1


def _event_last(classes: tuple[str, ...], counts: Counter[str]) -> tuple[str, ...]:
    """Sorting alone would make no_click positive beside click."""
    first, last = classes
    if all(re.fullmatch(NUMBER, name) for name in classes):
        return classes
    lean = _affirmation(first, last) - _affirmation(last, first)
    # Where the words do not say, the event that people predict is the rare one.
    return (last, first) if lean > 0 or (not lean and counts[last] > 3 * counts[first]) else classes


def _affirmation(name: str, other: str) -> int:
    """Above 0 for a class that names the event, and below 0 for one that names its absence."""
    name, other = (re.sub("([a-z])([A-Z])", r"\1 \2", text).lower() for text in (name, other))
    words = re.findall("[a-z]+", name)
    joined, other_joined = "".join(words), "".join(re.findall("[a-z]+", other))
    if {"no", "not", "non", "without", "never"}.intersection(words) or name == "n":
        return -2
    if other_joined and re.match(f"(no|not|non|un|in){other_joined}", joined):
        return -2
    if name.startswith(("<", "≤")):
        return -1
    return bool(_EVENTS.intersection(words)) - bool(_NON_EVENTS.intersection(words))


def _is_rating(column: str, classes: Sequence[str]) -> bool:
    if len(classes) < 3 or not all(re.fullmatch("[1-9]?[0-9]", name) for name in classes):
        return False
    low, high = int(classes[0]), int(classes[-1])
    is_scale = (low, high) in {(1, 5), (0, 5), (1, 7), (1, 10), (0, 10)} and len(classes) > 3
    is_named = is_quantity_name(column) or bool(re.search("(?i)star|quality|grade|review", column))
    return (is_named or is_scale) and not _is_nominal(column)


def _is_nominal(column: str) -> bool:
    return is_id_name(column) or is_thing_name(column) or is_time_name(column)


def _by_number(counts: Counter[str], booleans: bool) -> Counter[str]:
    """Joins the spellings of one number, such as 1 and 1.0."""
    joined: Counter[str] = Counter()
    for token, count in counts.items():
        if booleans:
            joined[token.lower()] += count
        elif (number := Decimal(BOOLEANS.get(token.lower(), token.replace(",", ".")))).is_finite():
            whole = number == number.to_integral() and number.adjusted() < 19
            joined[str(int(number) if whole else float(number))] += count
    return joined


def _classes(
    counts: Counter[str], locations: dict[str, str], column: str, where: str, section: str
) -> tuple[str, ...]:
    if len(counts) < 2:
        raise WideDeepError(
            f"{where} is {next(iter(counts), '')!r} in every row that has one, so there is nothing "
            "to learn. If a class is named like a missing marker, take it out of data.missing."
        )
    if len(counts) > MAX_CLASSES:
        raise WideDeepError(
            f"{where} has over {MAX_CLASSES:,} values. If they all are classes, list them in "
            f"{section}.classes."
        )
    spellings: dict[str, str] = {}
    for token, count in counts.most_common():
        usual = spellings.setdefault(normalize_spelling(token), token)
        if usual != token and len(counts) > 2 and token in locations:
            reason = f"looks like the class {usual!r}"
            fix = f"Spell them alike, or list both in {section}.classes."
            raise cell_error(locations[token], column, token, reason, fix)
        if count == 1 and counts.total() > 20 * len(counts):
            common = [name for name, rows in counts.items() if rows > 20 and name.isalpha()]
            if token in locations and (near := difflib.get_close_matches(token, common, 1, 0.75)):
                fix = f"Correct it, or if it is a class, list all in {section}.classes."
                reason = f"stands just once, and looks like a typo of {near[0]!r}"
                raise cell_error(locations[token], column, token, reason, fix)
            logger.warning("%s has the class %r just once.", where, token)
    if all(re.fullmatch(NUMBER, token) for token in counts):
        return tuple(sorted(counts, key=float))
    return tuple(sorted(counts))
