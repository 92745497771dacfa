"""The thread that loads and unloads versions until the registry matches the config and the disk."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from widedeep.core import WideDeepError, logger
from widedeep.data.storage import locate
from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server import config_files
from widedeep.serving.server.options import ServerOptions
from widedeep.serving.server.versions.live import (
    GRAPH_FILE,
    fingerprint,
    is_unreadable,
    newest_that_load,
)
from widedeep.serving.server.versions.loader import Loader
from widedeep.serving.server.versions.pins import NoteKeeper
from widedeep.serving.server.versions.registry import END, LOADING, ServedModels, VersionState

_UNREADABLE_RETRY_SECONDS = 5.0


@dataclass
class _Failure:
    path: str
    files: object  # the folder's fingerprint before the last attempt
    attempts: int
    retry_at: float
    state: VersionState
    is_unreadable: bool


@dataclass
class _ModelState:
    config: ModelConfig | None = None  # the one that `found` came from
    found: dict[int, str] = field(default_factory=dict)  # version: path
    candidates: dict[int, str] = field(default_factory=dict)  # those that the policy allows
    loaded: dict[int, str] = field(default_factory=dict)
    # Those that the policy would not load, but a label names.
    only_labelled: set[int] = field(default_factory=set)
    failures: dict[int, _Failure] = field(default_factory=dict)

    @property
    def newest(self) -> int | None:
        """The version that answers calls which name none."""
        return max(self.loaded.keys() - self.only_labelled, default=None)


class Manager:
    def __init__(self, options: ServerOptions, registry: ServedModels, loader: Loader) -> None:
        self._options, self._registry, self._loader = options, registry, loader
        self._models: dict[str, _ModelState] = {}
        self._warnings: dict[str, str] = {}
        self._wake, self._stopping = threading.Event(), threading.Event()
        self._progress = threading.Condition()
        # For each model whose first load is over: the error, if any.
        self._outcomes: dict[str, str | None] = {}
        self._notes = NoteKeeper(options)
        self._thread = threading.Thread(target=self._loop, name="widedeep-versions", daemon=True)

    def start(self) -> None:
        """Returns once every model has a version available, and its labelled versions too."""
        configs = config_files.read_models(self._options)
        for config in configs.values():
            refuse_version_folder(config)
        self._notes.start()
        self._thread.start()
        self._reload(configs, lambda: True, is_first=True)
        self._registry.check_labels(configs)

    def reload(
        self, configs: dict[str, ModelConfig], is_awaited: Callable[[], bool] = lambda: True
    ) -> None:
        """Replaces the list of models, and waits for the new ones to load."""
        self._reload(configs, is_awaited, is_first=False)

    def _reload(
        self, configs: dict[str, ModelConfig], is_awaited: Callable[[], bool], is_first: bool
    ) -> None:
        with self._progress:
            waiting = self._configure(configs, is_first)
            self._wake.set()
            while waiting := [name for name in waiting if name in self._registry.configs]:
                if waiting[0] in self._outcomes:
                    if error := self._outcomes[waiting.pop(0)]:
                        raise StatusError(error, Code.UNKNOWN)
                elif self._stopping.is_set() or not is_awaited():
                    raise StatusError("The models have not loaded yet.", Code.UNAVAILABLE)
                else:
                    self._progress.wait(0.5)

    def stop_loading(self) -> None:
        self._stopping.set()
        self._wake.set()

    def close(self) -> None:
        self.stop_loading()
        if self._thread.is_alive():
            self._thread.join()
        self._notes.close()
        for name, model in self._models.items():
            for number in list(model.loaded):
                self._unload(name, model, number)

    def _configure(self, configs: dict[str, ModelConfig], is_first: bool = False) -> list[str]:
        with self._progress:
            added = self._registry.configure(configs, is_first)
            self._notes.update(configs)
            for name in added:
                self._outcomes.pop(name, None)
            return added

    def _loop(self) -> None:
        scan = _Timer(self._options.file_system_poll_wait_seconds)
        reread = _Timer(self._options.model_config_file_poll_wait_seconds)
        while not self._stopping.is_set():
            self._wake.clear()
            if self._options.model_config_file and reread.is_due():
                self._attempt("The models stay as they are", self._reread_config)
            configs, rescan = self._registry.configs, scan.is_due()
            # Removed models come last, so that their replacements answer first.
            for name in {**configs, **self._models}:
                self._attempt(f"Model {name!r}", self._reconcile, name, configs.get(name), rescan)
            self._wake.wait(min(scan.period or 1, reread.period or 1, 1))

    def _attempt(self, subject: str, step: Callable[..., None], *arguments: object) -> None:
        """No fault may end the thread, and a lasting one is logged only once."""
        try:
            step(*arguments)
            self._warnings.pop(subject, None)
        except Exception as error:
            if self._warnings.get(subject) != str(error):
                logger.warning("%s: %s", subject, error)
            self._warnings[subject] = str(error)

    def _reread_config(self) -> None:
        self._configure(config_files.read_models(self._options))

    def _reconcile(self, name: str, config: ModelConfig | None, rescan: bool) -> None:
        model = self._models.setdefault(name, _ModelState())
        if config is None:
            model.found, model.candidates = {}, {}
        elif rescan or config != model.config or not model.candidates:
            model.found = version_paths(config)
            model.candidates = candidates(config, model.found)
        model.config = config
        count = versions_to_serve(config) if config else None
        serving = newest_that_load(model.candidates, partial(self._loads, name, model), count)
        answering = set(serving)
        if model.candidates and not serving and model.newest is not None:
            answering = {model.newest}  # it answers until a candidate can
        labelled = model.found.keys() & set(config.version_labels.values() if config else ())
        # Marked before they load, and until they are unloaded, so that no other call gets one.
        self._mark(name, model, (model.only_labelled | labelled) - answering)
        for number in sorted(model.loaded.keys() - answering - labelled):
            self._unload(name, model, number)
        self._mark(name, model, labelled - answering)
        for number in model.only_labelled:
            self._load(name, model, number)
        oldest = serving[-1] if len(serving) == count else -1
        tried = labelled | {number for number in model.candidates if number >= oldest}
        for number, failure in list(model.failures.items()):
            if number not in tried or model.found[number] != failure.path:
                del model.failures[number]
                failure.state = replace(failure.state, state=END)
            self._registry.set_state(name, number, failure.state)
        if config is not None:
            self._report(name, model, config, serving)

    def _mark(self, name: str, model: _ModelState, only_labelled: set[int]) -> None:
        model.only_labelled = only_labelled
        self._registry.serve_only_on_request(name, only_labelled)

    def _report(
        self, name: str, model: _ModelState, config: ModelConfig, serving: list[int]
    ) -> None:
        if not model.candidates:
            raise WideDeepError(f"Waiting for a numbered version in {config.base_path}.")
        failed = sorted(model.failures.keys() & model.candidates.keys(), reverse=True)
        ended = [number for number in failed if model.failures[number].state.state == END]
        answers = model.newest is not None
        if answers or len(ended) == len(model.candidates):
            with self._progress:
                if self._registry.configs.get(name) == config:
                    error = None if answers else model.failures[ended[0]].state.message
                    self._outcomes[name] = error
                    self._progress.notify_all()
        if serving and failed and failed[0] > serving[0]:
            raise WideDeepError(f"Serving version {serving[0]}, as {failed[0]} does not load.")

    def _loads(self, name: str, model: _ModelState, number: int) -> bool:
        self._load(name, model, number)
        failure, newest = model.failures.get(number), model.newest
        if failure and failure.is_unreadable and (newest is None or number > newest):
            raise WideDeepError(f"Version {number} cannot be read, so no older one is loaded.")
        return model.loaded.get(number) == model.found[number]

    def _load(self, name: str, model: _ModelState, number: int) -> None:
        path = model.found[number]
        if model.loaded.get(number) == path or self._stopping.is_set():
            return
        files, attempts, state = fingerprint(path), 0, VersionState(LOADING)
        retries = self._options.max_num_load_retries
        # A folder that was still being copied gets a new start as soon as it changes.
        if (failure := model.failures.get(number)) and (failure.path, failure.files) == (
            path,
            files,
        ):
            attempts, state = failure.attempts, failure.state
            if attempts > retries or time.monotonic() < failure.retry_at:
                return
        self._registry.set_state(name, number, state)
        try:
            servable = self._loader.load(name, number, path)
        except Exception as error:
            interval = self._options.load_retry_interval_micros / 1e6
            if unreadable := is_unreadable(error):  # it may be whole, so it is never given up
                interval, attempts, retries = min(interval, _UNREADABLE_RETRY_SECONDS), -1, 0
            code = error.code if isinstance(error, StatusError) else Code.UNKNOWN
            state = VersionState(LOADING if attempts < retries else END, code, str(error))
            retry_at = time.monotonic() + interval
            model.failures[number] = _Failure(
                path, files, attempts + 1, retry_at, state, unreadable
            )
            plan = f"in {interval:g} s, or " if attempts < retries else ""
            reason = str(error).rstrip(".")
            logger.warning("%s. Trying again %swhen its files change.", reason, plan)
            self._registry.set_state(name, number, state)
            return
        model.failures.pop(number, None)
        model.loaded[number] = path
        if replaced := self._registry.add(servable):
            self._loader.unload(replaced)
        logger.info("Loaded version %d of %r from %s.", number, name, path)

    def _unload(self, name: str, model: _ModelState, number: int) -> None:
        del model.loaded[number]
        self._loader.unload(self._registry.remove(name, number))
        self._registry.set_state(name, number, VersionState(END))
        logger.info("Unloaded version %d of %r.", number, name)


class _Timer:
    """Falls due every `period` seconds, or never if that is 0."""

    def __init__(self, period: float) -> None:
        self.period, self._last = period, time.monotonic()

    def is_due(self) -> bool:
        due = 0 < self.period <= time.monotonic() - self._last
        if due:
            self._last = time.monotonic()
        return due


def version_paths(config: ModelConfig) -> dict[int, str]:
    """The path of each version, by its number.

    It raises if the folder is absent or cannot be listed, so that what is loaded stays loaded.
    """
    base = locate(config.base_path)
    found = {number: folder.name for number, folder in base.numbered().items()}
    if not found and not base.is_dir():
        raise WideDeepError(f"There is no folder {base}. Waiting for it.")
    return found


def candidates(config: ModelConfig, found: dict[int, str]) -> dict[int, str]:
    """Those of the versions `found` that the policy allows."""
    policy = config.model_version_policy
    if policy.HasField("specific"):
        return {number: found[number] for number in policy.specific.versions if number in found}
    return found


def versions_to_serve(config: ModelConfig) -> int | None:
    """How many of the candidates to serve, or None for all."""
    policy = config.model_version_policy
    if policy.HasField("specific") or policy.HasField("all"):
        return None
    return policy.latest.num_versions or 1


def refuse_version_folder(config: ModelConfig) -> None:
    """Catches the commonest mistake, which would otherwise mean waiting for ever."""
    if (locate(config.base_path) / GRAPH_FILE).exists() and not version_paths(config):
        raise WideDeepError(
            f"{config.base_path} is a SavedModel. The base path is the folder above, which holds "
            "numbered versions, such as export for export/1."
        )
