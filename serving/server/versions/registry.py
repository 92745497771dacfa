"""What is being served: the config, each version's state, and who is using which."""

import threading
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass

from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse, ModelVersionStatus
from tensorflow_serving.apis.model_pb2 import ModelSpec
from tensorflow_serving.config.model_server_config_pb2 import ModelConfig

from widedeep.serving.runtime import Code, StatusError
from widedeep.serving.server.versions.servable import Servable

LOADING, AVAILABLE = ModelVersionStatus.LOADING, ModelVersionStatus.AVAILABLE
UNLOADING, END = ModelVersionStatus.UNLOADING, ModelVersionStatus.END


@dataclass(frozen=True)
class VersionState:
    state: int
    code: Code = Code.OK
    message: str = ""


class ServedModels:
    """Requests read it from any thread; the manager alone changes the versions."""

    def __init__(self, allow_unavailable_labels: bool) -> None:
        self._allow_unavailable_labels = allow_unavailable_labels
        self._lock = threading.Condition()
        self.configs: dict[str, ModelConfig] = {}  # replaced whole, never changed
        self._servables: dict[str, dict[int, Servable]] = {}
        self._states: dict[str, dict[int, VersionState]] = {}
        self._only_on_request: dict[str, Set[int]] = {}
        self._users: Counter[Servable] = Counter()

    def configure(self, configs: dict[str, ModelConfig], is_first: bool = False) -> list[str]:
        """Replaces the list of models, or changes nothing. Returns the names that are new.

        The labels of the first config are checked by `check_labels`, once its versions are loaded.
        """
        with self._lock:
            if not is_first:
                self.check_labels(configs)
            added = [name for name in configs if name not in self.configs]
            self.configs = configs
            return added

    def check_labels(self, configs: dict[str, ModelConfig]) -> None:
        with self._lock:
            for config in configs.values():
                self._check_labels(config)

    def serve_only_on_request(self, name: str, numbers: Set[int]) -> None:
        """Sets the versions that a call gets only if it names them, by label or by number."""
        with self._lock:
            self._only_on_request[name] = numbers

    @contextmanager
    def lease(self, spec: ModelSpec) -> Iterator[Servable]:
        """Yields the servable that `spec` asks for, which stays loaded meanwhile."""
        with self._lock:
            servable = self._find(spec)
            self._users[servable] += 1
        try:
            yield servable
        finally:
            with self._lock:
                self._users[servable] -= 1
                if not self._users[servable]:
                    del self._users[servable]
                    self._lock.notify_all()

    def status(self, spec: ModelSpec) -> GetModelStatusResponse:
        response = GetModelStatusResponse()
        for number, found in sorted(self.states(spec.name).items(), reverse=True):
            if not spec.HasField("version") or spec.version.value == number:
                status = {"error_code": found.code, "error_message": found.message}
                response.model_version_status.add(version=number, state=found.state, status=status)
        if not response.model_version_status:
            version = f"version {spec.version.value}" if spec.HasField("version") else "version"
            raise StatusError(f"No {version} of model {spec.name!r} is known.", Code.NOT_FOUND)
        return response

    def states(self, name: str) -> dict[int, VersionState]:
        with self._lock:
            return dict(self._states.get(name, {}))

    def set_state(self, name: str, number: int, state: VersionState) -> None:
        with self._lock:
            # A version that is being replaced from another path answers all the while.
            if number not in self._servables.get(name, {}):
                self._states.setdefault(name, {})[number] = state

    def add(self, servable: Servable) -> Servable | None:
        """Starts serving a version. Returns the one it replaces, once that is out of use."""
        with self._lock:
            versions = self._servables.setdefault(servable.name, {})
            replaced, versions[servable.version] = versions.get(servable.version), servable
            self._states.setdefault(servable.name, {})[servable.version] = VersionState(AVAILABLE)
            self._lock.wait_for(lambda: replaced not in self._users)
            return replaced

    def remove(self, name: str, number: int) -> Servable:
        """Stops serving a version, and returns it once it is out of use."""
        with self._lock:
            servable = self._servables[name].pop(number)
            self._states[name][number] = VersionState(UNLOADING)
            self._lock.wait_for(lambda: servable not in self._users)
            return servable

    def _find(self, spec: ModelSpec) -> Servable:
        name, choice = spec.name, spec.WhichOneof("version_choice")
        if not name:
            raise StatusError("The request's model_spec names no model.")
        versions = self._servables.get(name, {})
        if choice is None:
            number = max(versions.keys() - self._only_on_request.get(name, ()), default=None)
        elif choice == "version":
            number = spec.version.value
        elif (number := self._labels(name).get(spec.version_label)) is None:
            raise StatusError(f"Model {name!r} has no version label {spec.version_label!r}.")
        if number in versions:
            return versions[number]
        if versions:
            message = f"Version {number} of {name!r} is not available, only {sorted(versions)}."
        elif name in self.configs:
            message = f"No version of model {name!r} is available."
        else:
            message = f"There is no model {name!r}. The models are {list(self.configs)}."
        raise StatusError(message, Code.NOT_FOUND)

    def _labels(self, name: str) -> dict[str, int]:
        return dict(self.configs[name].version_labels) if name in self.configs else {}

    def _check_labels(self, config: ModelConfig) -> None:
        for label, number in config.version_labels.items():
            moves = self._labels(config.name).get(label, number) != number
            available = number in self._servables.get(config.name, {})
            if not available and (moves or not self._allow_unavailable_labels):
                advice = "" if moves else ", or give --allow_version_labels_for_unavailable_models"
                raise StatusError(
                    f"The label {label!r} points at version {number} of {config.name!r}, which is "
                    f"not available. Load that version first{advice}.",
                    Code.FAILED_PRECONDITION,
                )
