"""Decides which versions of a serving folder stay, and removes the others."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from widedeep.core import StrPath, WideDeepError
from widedeep.data.storage import Location, locate
from widedeep.data.storage.removal import (
    delete_empty_folders,
    delete_file,
    hidden_remains,
    is_link,
    linked_entries,
    withdraw,
)
from widedeep.export.lineage.records import drop_unneeded_paths
from widedeep.export.pruning.labels import Labels, read_labels
from widedeep.export.pruning.own_files import delete_own_files, holds_no_files, why_not_ours
from widedeep.export.rollback import model_in, open_previous
from widedeep.export.versions import ServingFolder, Superseded, holds_model
from widedeep.serving.server.versions.live import GRAPH_FILE
from widedeep.serving.server.versions.pins import read_notes


@dataclass(frozen=True)
class KeptVersion:
    """An old version that was not removed."""

    number: int
    """The version's number."""
    reasons: list[str]
    """Why it was kept."""


@dataclass(frozen=True)
class Pruning:
    """What `keep_versions` did."""

    # The numbers of the versions that were removed, rising.
    removed: list[int]
    # The versions that remain, the newest first.
    kept: list[KeptVersion]
    # The model configs and the servers' notes from which labels were read.
    labels_from: list[str]


class Pruner:
    def __init__(self, serving: ServingFolder, keep: int, config_file: StrPath | None) -> None:
        """Refuses a config that cannot be read now, before anything is published."""
        if isinstance(keep, bool) or not isinstance(keep, int) or keep < 1:
            raise WideDeepError(f"--keep_versions must be a whole number from 1, not {keep!r}.")
        self._serving, self._root = serving, serving.location
        self._keep, self._config_file = keep, config_file
        self._labels()

    def prune(self, candidate: str) -> Pruning:
        """`candidate` stays if it lies in this folder, so that the command can be repeated."""
        root = self._root
        remains = {
            folder: number for folder, number in hidden_remains(root).items() if not is_link(folder)
        }
        while True:
            labels = self._labels()
            # A new version or label changes what must stay, so the choice is then made again.
            with suppress(Superseded):
                kept = self._withdraw_others(labels, locate(candidate), remains)
                break
        drop_unneeded_paths(root, remains)
        for folder in remains:
            delete_own_files(folder)
        for note in read_notes(root):
            if note.is_expired:
                delete_file(note.file)
        removed = set(remains.values())
        left = sorted(kept.keys() & root.numbered().keys() - removed, reverse=True)
        versions = [KeptVersion(number, kept[number]) for number in left]
        return Pruning(sorted(removed), versions, labels.sources)

    def _labels(self) -> Labels:
        return read_labels(self._root, self._config_file)

    def _withdraw_others(
        self, labels: Labels, candidate: Location, remains: dict[Location, int]
    ) -> dict[int, list[str]]:
        """Returns why each version stays. The others are added to `remains`, the oldest first."""
        found = self._root.numbered()
        with self._serving.reading(found):
            kept = self._reasons_to_keep(found, labels, candidate)
        for number in sorted(found.keys() - kept.keys()):
            # A store may go on listing a folder whose files have all been deleted.
            if not self._root.local and holds_no_files(found[number]):
                delete_empty_folders(found[number])
            elif reason := why_not_ours(found[number]):
                kept[number] = [reason]
            else:
                self._serving.require_no_newer(found)
                if self._labels() != labels:
                    raise Superseded
                remains[withdraw(found[number], GRAPH_FILE)] = number
        return kept

    def _reasons_to_keep(
        self, found: Mapping[int, Location], labels: Labels, candidate: Location
    ) -> dict[int, list[str]]:
        with self._serving.open_live(found) as current:
            if not current:
                return {number: ["no version loads"] for number in found}
            live, live_model = current.number, model_in(current.model.path)
        reasons = defaultdict(list, {live: ["live"]})
        for number in found:
            if number > live:  # it may be on its way, and the next number is counted from it
                reasons[number].append("newer than the live version, but it does not load")
        whole = sorted(number for number in found if number <= live and holds_model(found[number]))
        for number in whole[-self._keep : -1]:
            reasons[number].append(f"among the {self._keep} newest")
        with open_previous(self._serving, found, live, live_model) as previous:
            if previous:
                reasons[previous.number].append("a rollback would restore it")
        linked = linked_entries(self._root)
        for number, folder in found.items():
            reasons[number] += labels.reasons.get(number, [])
            if link := linked.get(Path(folder.path).name):
                reasons[number].append(f"the link {link} leads to it")
            if _resolved(folder) == _resolved(candidate):
                reasons[number].append("it is the candidate")
        return {number: why for number, why in reasons.items() if why}


def _resolved(location: Location) -> str:
    return os.path.realpath(location.path) if location.local else location.path
