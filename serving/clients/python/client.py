"""The Python client, for TensorFlow Serving and for `widedeep serve`. Imports no TensorFlow."""

import json
import math
import os
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from widedeep.core import Schema, StrPath, WideDeepError, suggest
from widedeep.core.schema import DEFAULT_K
from widedeep.serving.clients.python import batches, cancellation, protocol, recommending
from widedeep.serving.clients.python.candidates import Candidates
from widedeep.serving.clients.python.forks import PerProcess
from widedeep.serving.clients.python.log.call_log import CallLog, Sent, checked_folder
from widedeep.serving.clients.python.log.request_ids import RequestId, id_text
from widedeep.serving.clients.python.protocol import (
    ExampleSignature,
    ModelChoice,
    Prediction,
    ServingError,
    Tls,
    VersionStatus,
)
from widedeep.serving.clients.python.recommending import Recommendation, RecommendRequest
from widedeep.serving.clients.python.refresher import Refresher
from widedeep.serving.clients.python.retries import Backoff, is_busy
from widedeep.serving.clients.python.rows import Rows, collect_rows, serialize_rows

T = TypeVar("T")

# How often one call starts again because the model changed under it.
_VERSION_ATTEMPTS = 5
# For each of a background refresh's two requests.
_REFRESH_TIMEOUT = 5.0
# What a server may answer to a request that was made for a version it no longer serves.
_STALE_CODES = ("INVALID_ARGUMENT", "FAILED_PRECONDITION", "NOT_FOUND")


@dataclass(frozen=True)
class _VersionInfo:
    """What the server said about one version."""

    version: int
    signatures: Mapping[str, Any]
    schema: Schema | None


_Encode = Callable[[_VersionInfo], Sent]


class Client(AbstractContextManager["Client"]):
    """Scores rows on TensorFlow Serving or on `widedeep serve`.

        with Client("localhost:8500", "census") as client:
            client.predict({"age": 39, "education": "Bachelors"})["probabilities"]

    You pass raw values. The client fetches the model's schema from the server, and encodes each
    value by it. One client can be shared between threads, and across a fork. A failed call raises
    `ServingError`, and a value that does not fit raises `WideDeepError`.

    Args:
        target: `host:port` for gRPC, or an `http://` or `https://` URL for REST. Prefer gRPC: a
            REST reply does not name its version, so without `version`, each REST call first asks
            for it.
        model_name: The name under which the model is served.
        version: The number of the version to call. By default the newest version answers.
        label: A version label from the server's config, in place of `version`.
        signature: Any signature whose one input is Examples. By default it is `predict`, or
            `serving_default` if the model has no `predict`.
        timeout: The seconds allowed for each request to the server, its retries included.
        retries: How often a request is repeated while the server is `UNAVAILABLE`. A request that
            TensorFlow Serving has no thread for is repeated until `timeout`, whatever this is.
        batch_size: The most rows in one request. A larger input is split, as is one over 2 MiB.
        tls: Encrypts gRPC. Each of the three files below implies it. For REST, use an `https://`
            URL.
        ca_file: The authority that signed the server's certificate, if it is not a public one.
        cert_file: The client's certificate, if the server asks for one.
        key_file: That certificate's key.
        headers: Sent with each request, for example to authenticate with a gateway.
        log_to: A local or mounted folder, where the rows and scores of `predict` and `rank` are
            logged as TFRecords, in the background. Processes may share it, but give each model its
            own.
        log_rate: The share of the calls that is logged. A hash of the request id chooses them, so
            every process logs the same requests.
        allow_similar_keys: Ignores an unknown key that looks like a misspelling of an absent
            feature. By default that is an error.
    """

    def __init__(
        self,
        target: str,
        model_name: str,
        *,
        version: int | None = None,
        label: str | None = None,
        signature: str | None = None,
        timeout: float = 10.0,
        retries: int = 3,
        batch_size: int = 1000,
        tls: bool = False,
        ca_file: StrPath | None = None,
        cert_file: StrPath | None = None,
        key_file: StrPath | None = None,
        headers: Mapping[str, str] | None = None,
        log_to: StrPath | None = None,
        log_rate: float = 1.0,
        allow_similar_keys: bool = False,
    ) -> None:
        if version is not None and label is not None:
            raise WideDeepError("Give a version or a label, not both.")
        if not 0 < timeout < math.inf or retries < 0 or batch_size < 1:
            raise WideDeepError(
                "timeout and batch_size must be above 0, and retries at least 0. "
                f"Received {timeout=}, {batch_size=}, {retries=}."
            )
        log_folder = checked_folder(log_to, log_rate)
        secure = tls or ca_file or cert_file or key_file
        tls_files = Tls(ca_file, cert_file, key_file) if secure else None
        self._transport = _open_transport(target, tls_files, headers or {})
        self._target = target
        self._choice = ModelChoice(model_name, version, label)
        self._signature = signature
        self._timeout = timeout
        self._retries = retries
        self._batch_size = batch_size
        self._allow_similar_keys = allow_similar_keys
        fetch = weakref.WeakMethod(self._describe_in_background)
        self._known = PerProcess(lambda: Refresher(fetch))
        self._log = CallLog(log_folder, log_rate) if log_folder and log_rate else None

    def predict(self, rows: Any, *, request_id: RequestId = None) -> Prediction:
        """Returns the signature's outputs, each with one entry for each row, in order.

        All rows are scored by one version, and are encoded by that version's schema. An absent
        feature counts as missing, and keys that the model does not read are ignored.

        Args:
            rows: A dict for one row, an iterable of dicts, a dict of arrays, a pandas or Polars
                frame, an Arrow table, or an iterable of `tf.train.Example`s, serialized or not. A
                dict is one row whenever its values can be those of one row.
            request_id: Text or an integer that names the call in the log, so that labels can be
                joined to it later. By default it is random.
        """
        rows = collect_rows(rows)

        def encode(model: _VersionInfo) -> Sent:
            return None, self._serialize(rows, model)

        return self._call(self._signature, encode, request_id, rows)

    def rank(self, context: Any, candidates: Any, *, request_id: RequestId = None) -> Prediction:
        """Scores the candidates of one request, and sends what they share only once.

            client.rank({"user": "u7", "history": [3, 9]}, [{"item": 4}, {"item": 5}])

        The result is that of `predict` on the rows `context | candidate`, in the order given. So a
        candidate's own value wins over the context's, even if it is null.

        Args:
            context: One row, with what the candidates share, in any form that `predict` takes.
            candidates: Any number of rows, in any form that `predict` takes.
            request_id: Names the call in the log, as for `predict`.
        """
        request = Candidates(context, candidates, self._allow_similar_keys)
        signature = None if self._signature == batches.RANK else self._signature

        def encode(model: _VersionInfo) -> Sent:
            can_rank = signature in (None, "predict") and batches.RANK in model.signatures
            return request.serialize(model.schema, can_rank)

        return self._call(signature, encode, request_id, *request.given)

    def recommend(self, context: Any, k: int = DEFAULT_K, exclude: Any = ()) -> Recommendation:
        """Returns the best items of a recommender's catalogue for one user, best first.

            client.recommend({"history": [3, 9], "age": 31}, k=5, exclude={4}).items

        The items of the history are left out, unless the model has `events.repeats`. The options
        `signature` and `log_to` do not apply to this call.

        Args:
            context: One row, with the user's features and `history`. That is the ids of all the
                user's items, oldest first, up to 100,000. For a new user it is an empty list, which
                gives the popular items.
            k: How many items to return, from 1 to 1,000. There are fewer if the catalogue runs out.
            exclude: Further items to leave out: one id, or any iterable of up to 100,000.
        """
        request = RecommendRequest(context, k, exclude, self._allow_similar_keys)

        def attempt(model: _VersionInfo) -> tuple[Prediction, Sent] | None:
            # Encoded first, so that a model without a catalogue is refused for that reason.
            sent = None, [request.serialize(model.schema)]
            return self._score(model, recommending.SIGNATURE, lambda _: sent)

        return recommending.read_reply(self._on_one_version(attempt)[0])

    def encode(self, rows: Any) -> list[bytes]:
        """Returns a serialized `tf.train.Example` for each row.

        A row keeps its labels, its weight and its group, so the Examples can be training data.

        Args:
            rows: The rows, in any form that `predict` takes.
        """
        rows = collect_rows(rows)
        return self._on_one_version(lambda model: self._serialize(rows, model, with_labels=True))

    def status(self) -> list[VersionStatus]:
        """Lists the versions that the server knows, the newest first, or only `version`."""
        # Servers ignore a label here.
        choice = ModelChoice(self._choice.name, self._choice.version)
        return self._request(self._timeout, self._transport.status, choice)

    def schema(self) -> Schema | None:
        """Fetches the model's schema. It is None if widedeep did not export the model."""
        return self._refresh().schema

    def wait_until_ready(self, timeout: float = 60.0) -> None:
        """Returns once the server is up and has loaded the model.

        Args:
            timeout: The seconds after which to raise `ServingError` with `DEADLINE_EXCEEDED`.
        """
        deadline = time.monotonic() + timeout
        while True:
            try:
                self._transport.signatures(self._choice, max(deadline - time.monotonic(), 0.1))
                return
            except ServingError as error:
                # A label is an invalid argument until the server's config assigns it.
                not_ready = error.code in ("UNAVAILABLE", "DEADLINE_EXCEEDED", *_STALE_CODES)
                if not (not_ready or is_busy(error)):
                    raise
                if time.monotonic() + 0.1 >= deadline:
                    raise ServingError(
                        "DEADLINE_EXCEEDED",
                        f"The model {self._choice.name!r} at {self._target} was not ready after "
                        f"{timeout:g} s. The last answer was {error}",
                    ) from None
            cancellation.sleep(0.1)

    def close(self) -> None:
        """Closes the connection, and waits up to 5 seconds for the log to be written."""
        self._known().stop()
        self._transport.close()
        if self._log:
            self._log.flush()

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _serialize(self, rows: Rows, model: _VersionInfo, with_labels: bool = False) -> list[bytes]:
        allow = self._allow_similar_keys
        return serialize_rows(rows, model.schema, with_labels=with_labels, allow_similar_keys=allow)

    def _call(
        self,
        signature: str | None,
        encode: _Encode,
        request_id: RequestId,
        rows: Rows,
        context: Rows | None = None,
    ) -> Prediction:
        if len(rows):
            result, sent = self._on_one_version(lambda model: self._score(model, signature, encode))
        else:
            result, sent = _no_rows(self._refresh(), signature), (None, [])
        result.request_id = id_text(request_id)
        if self._log:
            self._log.add(result, sent, rows, context)
        return result

    def _on_one_version(self, attempt: Callable[[_VersionInfo], T | None]) -> T:
        """Tries again if the model has changed, which `attempt` may say by returning None."""
        model = self._known().get() or self._refresh()
        for _ in range(_VERSION_ATTEMPTS):
            try:
                if (result := attempt(model)) is not None:
                    return result
                model = self._refresh()
            except WideDeepError as error:
                if isinstance(error, ServingError) and error.code not in _STALE_CODES:
                    raise
                previous, model = model, self._refresh()
                if model == previous:
                    raise
        raise ServingError("ABORTED", "The model's version kept changing during the call.")

    def _score(
        self, model: _VersionInfo, chosen: str | None, encode: _Encode
    ) -> tuple[Prediction, Sent] | None:
        """Returns None if the model changed, so that the rows must be sent again."""
        signature = _signature_in(model, chosen)
        context, examples = sent = encode(model)
        if not examples:
            return _no_rows(model, chosen), sent
        if context is not None:
            signature = _example_signature(model.signatures, batches.RANK)

        def send(choice: ModelChoice, rows: list[bytes]) -> tuple[int, batches.Outputs]:
            strings = rows if context is None else [batches.serialize_list(context, rows)]
            version, outputs = self._request(
                self._timeout, self._transport.predict, choice, signature, strings
            )
            return version, outputs if context is None else batches.unpad(outputs, len(rows))

        pieces = list(batches.split(examples, self._batch_size, len(context or b"")))
        version, first = send(self._choice, pieces[0])
        pinned = ModelChoice(self._choice.name, version)
        try:
            if version != model.version:
                answering = self._known().put(self._describe(pinned, self._timeout))
                if answering.schema != model.schema:
                    return None
            outputs = batches.join([first, *(send(pinned, one)[1] for one in pieces[1:])], pieces)
            if outputs is None:
                outputs = send(pinned, examples)[1]
        except ServingError as error:
            if error.code == "NOT_FOUND":
                return None
            raise
        if context is not None and model.schema:
            outputs |= batches.class_outputs(outputs, model.schema)
        return _prediction(outputs, version, model), sent

    def _refresh(self) -> _VersionInfo:
        return self._known().put(self._describe(self._choice, self._timeout))

    def _describe_in_background(self) -> _VersionInfo:
        return self._describe(self._choice, _REFRESH_TIMEOUT)

    def _describe(self, choice: ModelChoice, timeout: float) -> _VersionInfo:
        for _ in range(_VERSION_ATTEMPTS):
            version, signatures = self._request(timeout, self._transport.signatures, choice)
            if "schema" not in signatures:
                return _VersionInfo(version, signatures, None)
            pinned = ModelChoice(choice.name, version)
            signature = _example_signature(signatures, "schema")
            try:
                _, outputs = self._request(
                    timeout, self._transport.predict, pinned, signature, [b""]
                )
            except ServingError as error:
                if error.code != "NOT_FOUND":  # else it was unloaded between the two requests
                    raise
            else:
                return _VersionInfo(version, signatures, _parse_schema(outputs["schema"][0]))
        raise ServingError("ABORTED", "The model's version kept changing during the call.")

    def _request(self, timeout: float, call: Callable[..., T], *arguments: Any) -> T:
        deadline, backoff = time.monotonic() + timeout, Backoff(self._retries)
        while True:
            try:
                return call(*arguments, max(deadline - time.monotonic(), 0.001))
            except ServingError as error:
                if error.code not in ("UNAVAILABLE", "DEADLINE_EXCEEDED") and not is_busy(error):
                    raise
                pause = backoff.pause_after(error)
                if pause is None or time.monotonic() + pause >= deadline:
                    raise ServingError(error.code, f"{self._target}: {error.message}") from None
            cancellation.sleep(pause)


def _prediction(outputs: batches.Outputs, version: int, model: _VersionInfo) -> Prediction:
    prediction = Prediction(sorted(outputs.items()))
    prediction.version, prediction.schema = version, model.schema
    return prediction


def _no_rows(model: _VersionInfo, signature: str | None) -> Prediction:
    return _prediction(batches.no_rows(_signature_in(model, signature)), model.version, model)


def _open_transport(target: str, tls: Tls | None, headers: Mapping[str, str]) -> protocol.Transport:
    if tls:
        if target.startswith("http://"):
            raise WideDeepError(f"TLS was asked for, but {target} is not an https:// URL.")
        if bool(tls.cert_file) != bool(tls.key_file):
            raise WideDeepError("Give both cert_file and key_file, or neither.")
        for file in (tls.ca_file, tls.cert_file, tls.key_file):
            if file and not os.path.isfile(file):
                raise WideDeepError(f"The TLS file {file} does not exist.")
    if target.startswith(("http://", "https://")):
        from widedeep.serving.clients.python.transports.rest_transport import RestTransport

        return RestTransport(target, tls, headers)
    from widedeep.serving.clients.python.transports.grpc_transport import GrpcTransport

    return GrpcTransport(target, tls, headers)


def _signature_in(model: _VersionInfo, chosen: str | None) -> ExampleSignature:
    default = "predict" if "predict" in model.signatures else "serving_default"
    return _example_signature(model.signatures, chosen or default)


def _example_signature(signatures: Mapping[str, Any], name: str) -> ExampleSignature:
    if name not in signatures:
        raise WideDeepError(f"The model has no signature {name!r}. {suggest(name, signatures)}")
    inputs = signatures[name].inputs
    if [info.dtype for info in inputs.values()] != [protocol.DT_STRING]:
        raise WideDeepError(
            f"The signature {name!r} takes the tensors {sorted(inputs)}, not serialized Examples. "
            f"Choose another with signature=; the model has {sorted(signatures)}."
        )
    return ExampleSignature(name, next(iter(inputs)), signatures[name].outputs)


def _parse_schema(text: str) -> Schema:
    document = json.loads(text)
    if document["version"] != 1:
        raise WideDeepError(
            f"The model's schema has format version {document['version']}, and this client reads "
            "version 1. Upgrade widedeep."
        )
    try:
        return Schema.model_validate(document)
    except ValidationError as error:
        fault = error.errors()[0]
        raise WideDeepError(
            f"The model's schema has the unknown {fault['loc'][-1]} {fault['input']!r:.80}. "
            "Upgrade widedeep."
            if fault["type"] == "literal_error"
            else f"The model's schema cannot be read: {error}"
        ) from None
