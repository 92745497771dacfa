"""The versions that a model config names, and the notes of them that a server leaves for `promote`.

Each server has its own note in the serving folder. The note outlasts the server, as a restart needs
the same versions.
"""

import hashlib
import json
import re
import socket
import threading
import time
import uuid
from dataclasses import dataclass
from typing import Any

from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from widedeep.core import FORMAT_VERSION, logger, parse_stored
from widedeep.data.storage import Location, locate
from widedeep.data.storage.removal import delete_file, read_if_present
from widedeep.data.storage.uploads import OWN_FOLDER
from widedeep.serving.server.options import ServerOptions
from widedeep.serving.server.versions.checksums import CHECKSUMS_FILE

NOTES_FOLDER = f"{OWN_FOLDER}/labels"
# A running server renews its note far more often than this.
_NOTE_SECONDS = 30 * 24 * 3600
_RENEW_SECONDS, _RETRY_SECONDS, _CLOSE_SECONDS = 3600, 60, 1
_NOTE_NAME = re.compile(r"[0-9a-f]{16}\.json")


@dataclass(frozen=True)
class Pins:
    """The versions that a config names for one model."""

    model: str
    labels: dict[str, int]
    specific: list[int]

    @classmethod
    def of(cls, config: ModelConfig) -> "Pins":
        specific = list(config.model_version_policy.specific.versions)
        return cls(config.name, dict(sorted(config.version_labels.items())), specific)

    def __bool__(self) -> bool:
        return bool(self.labels or self.specific)


@dataclass(frozen=True)
class Note:
    file: Location
    server: str
    written: float
    pins: Pins

    @property
    def is_expired(self) -> bool:
        return time.time() - self.written > _NOTE_SECONDS


def read_notes(root: Location) -> list[Note]:
    def build(found: dict[str, Any]) -> Note:
        labels = {label: int(number) for label, number in dict(found["labels"]).items()}
        pins = Pins(found["model"], labels, list(map(int, found["specific"])))
        return Note(file, found["server"], float(found["written"]), pins)

    notes = []
    for name in filter(_NOTE_NAME.fullmatch, (root / NOTES_FOLDER).names()):
        if (content := read_if_present(file := root / NOTES_FOLDER / name)) is not None:
            notes.append(parse_stored(content, file, build, "Remove it."))
    return notes


class NoteKeeper:
    """Keeps a server's notes current, on its own thread so that a slow store delays nothing."""

    def __init__(self, options: ServerOptions) -> None:
        self._server = f"{socket.gethostname()}:{options.port}"
        config_file = options.model_config_file and locate(options.model_config_file).absolute
        # The same after a restart, so that the server replaces its earlier note.
        self._identity = self._server, options.host, config_file or options.port or uuid.uuid4().hex
        # By base path and model name.
        self._wanted: dict[tuple[str, str], Pins] = {}
        self._noted: dict[tuple[str, str], tuple[Pins, float]] = {}
        self._failed: set[tuple[str, str]] = set()
        self._changed, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._loop, name="widedeep-labels", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def update(self, configs: dict[str, ModelConfig]) -> None:
        gone = {key: Pins(key[1], {}, []) for key in self._wanted}
        wanted = gone | {(c.base_path, c.name): Pins.of(c) for c in configs.values()}
        if wanted != self._wanted:
            self._wanted = wanted
            self._changed.set()

    def close(self) -> None:
        self._closing = True
        self._changed.set()
        if self._thread.is_alive():
            self._thread.join(_CLOSE_SECONDS)

    def _loop(self) -> None:
        is_last = False
        while not is_last:
            self._changed.wait(_RETRY_SECONDS)
            self._changed.clear()
            is_last = self._closing
            for key, pins in self._wanted.items():
                noted, when = self._noted.get(key, (None, 0.0))
                if noted != pins or (pins and time.time() - when > _RENEW_SECONDS):
                    self._attempt(key, pins)

    def _attempt(self, key: tuple[str, str], pins: Pins) -> None:
        try:
            root = locate(key[0])
            name = hashlib.sha256(repr((self._identity, pins.model)).encode()).hexdigest()[:16]
            file = root / NOTES_FOLDER / f"{name}.json"
            if pins:
                if not _may_be_pruned(root):
                    return
                note = {"version": FORMAT_VERSION, "server": self._server, "written": time.time()}
                file.write(json.dumps(note | vars(pins)).encode())
            elif file.exists():
                delete_file(file)
            self._noted[key] = pins, time.time()
        except Exception as error:  # a folder that is mounted read-only is no fault of the server
            if pins and key not in self._failed:
                self._failed.add(key)
                logger.info(
                    "The labels of %r are not noted in its folder, so give `promote "
                    "--keep_versions` the flag --model_config_file. %s",
                    pins.model,
                    error,
                )


def _may_be_pruned(root: Location) -> bool:
    """Nothing is removed from a folder of other tools' models, so nothing is written there."""
    files = (version / CHECKSUMS_FILE for version in root.numbered().values())
    return (root / OWN_FOLDER).is_dir() or any(file.exists() for file in files)
