"""Chooses the task and the classes."""

import re
from collections import Counter
from decimal import Decimal
from typing import Any

from widedeep.config.label import LabelConfig
from widedeep.core import WideDeepError, logger
from widedeep.core.cells import BOOLEANS, NUMBER
from widedeep.data.inference.features import loosely, refuse_strays
from widedeep.data.inference.survey import MAX_CLASSES, Survey
from widedeep.data.locations import cell_fault

# A label of whole numbers with more values than this is a quantity.
_FEW_VALUES = 20


def settle_label(label: LabelConfig, column: str, survey: Survey, origin: str) -> dict[str, Any]:
    """The task, classes and kind of the label, which the source calls `column`."""
    facts, counts = survey.facts(column), survey.label_counts
    where = f"{origin}: the label {column!r}"
    if facts.unusable_type or facts.max_size > 1 or (facts.counts["date"] and not facts.firsts):
        raise WideDeepError(f"{where} must be one number or one class a row.")
    if not counts:
        raise WideDeepError(f"{where} is empty in every row.")
    task, classes = label.task, label.classes
    if not classes and not facts.only_numbers and not facts.typed:
        numbers = sum(bool(re.fullmatch(NUMBER, token)) for token in counts)
        refuse_strays(column, facts, numbers)
    if task == "regression":
        if facts.stored_kind == "bytes":
            raise WideDeepError(f"{where} holds bytes, but a regression needs numbers.")
        return {"task": task, "kind": label.kind or facts.number_kind}

    numeric = facts.only_numbers and not (facts.category_kind == "bytes" and not facts.fractional)
    kind = label.kind or (facts.number_kind if numeric else "bytes")
    if not classes:
        if kind != "bytes" and facts.only_numbers:
            counts = _by_number(counts, facts.booleans == facts.counts["number"])
        quantity = facts.fractional or len(counts) > min(_FEW_VALUES, max(5, counts.total() / 2))
        if not task and facts.only_numbers and len(counts) > 2 and quantity and not facts.padded:
            return {"task": "regression", "kind": label.kind or facts.number_kind}
        classes = _classes(counts, survey.label_places, column, where)
        if task == "binary" and len(classes) > 2:
            rarest = min(survey.label_counts, key=survey.label_counts.__getitem__)
            reason = f"is one of {len(classes)} values, but a binary label has two"
            raise cell_fault(survey.label_places[rarest], column, rarest, reason)
    task = task or ("binary" if len(classes) == 2 else "multiclass")
    return {"task": task, "classes": classes, "kind": kind}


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
    counts: Counter[str], places: dict[str, str], column: str, where: str
) -> tuple[str, ...]:
    if len(counts) < 2:
        raise WideDeepError(
            f"{where} is {next(iter(counts), '')!r} in every row that has one, so there is nothing "
            "to learn. If a class is named like a missing marker, take it out of data.missing."
        )
    if len(counts) > MAX_CLASSES:
        raise WideDeepError(
            f"{where} has over {MAX_CLASSES:,} values. If they all are classes, list them in "
            "label.classes."
        )
    spellings: dict[str, str] = {}
    for token, count in counts.most_common():
        usual = spellings.setdefault(loosely(token), token)
        if usual != token and len(counts) > 2 and token in places:
            fix = "Spell them alike, or list both in label.classes."
            raise cell_fault(places[token], column, token, f"looks like the class {usual!r}", fix)
        if count == 1 and counts.total() > 20 * len(counts):
            logger.warning("%s has the class %r just once.", where, token)
    if all(re.fullmatch(NUMBER, token) for token in counts):
        return tuple(sorted(counts, key=float))
    return tuple(sorted(counts))
