"""The client's REST transport."""

import base64
import json
import os
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import numpy as np
import requests
from google.protobuf import json_format
from requests.adapters import HTTPAdapter

from widedeep.serving.clients.python import cancellation, protocol
from widedeep.serving.clients.python.forks import PerProcess
from widedeep.serving.clients.python.protocol import (
    ExampleSignature,
    ModelChoice,
    ServingError,
    Tls,
)

_STATUS_CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "UNAVAILABLE",  # how some servers say that they close an idle connection
    409: "ABORTED",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class RestTransport:
    def __init__(self, url: str, tls: Tls | None, headers: Mapping[str, str]) -> None:
        self._url = url.rstrip("/")
        self._session = PerProcess(_new_session)
        self._headers = {"Content-Type": "application/json", **headers}
        # Given with each request: REQUESTS_CA_BUNDLE would override a setting of the session.
        self._verify = os.fspath(tls.ca_file) if tls and tls.ca_file else True
        self._cert = None
        if tls and tls.cert_file and tls.key_file:
            self._cert = (os.fspath(tls.cert_file), os.fspath(tls.key_file))

    def signatures(self, model: ModelChoice, timeout: float) -> tuple[int, Mapping[str, Any]]:
        reply = self._call(model, "/metadata", time.monotonic() + timeout)
        described, signatures = reply["metadata"]["signature_def"], protocol.wire.SignatureDefMap()
        json_format.ParseDict(described, signatures, ignore_unknown_fields=True)
        return int(reply["model_spec"]["version"]), signatures.signature_def

    def predict(
        self, model: ModelChoice, signature: ExampleSignature, examples: list[bytes], timeout: float
    ) -> tuple[int, dict[str, np.ndarray]]:
        deadline = time.monotonic() + timeout
        # A REST reply does not say which version ran, so the request has to name one.
        version = self._version(model, deadline)
        inputs = [{"b64": base64.b64encode(example).decode()} for example in examples]
        body = {"signature_name": signature.name, "inputs": {signature.input: inputs}}
        outputs = self._call(ModelChoice(model.name, version), ":predict", deadline, body)[
            "outputs"
        ]
        if not isinstance(outputs, dict):  # a lone output loses its name
            outputs = {next(iter(signature.outputs)): outputs}
        infos = signature.outputs
        return version, {n: _to_array(n, outputs[n], infos[n]) for n in infos if n in outputs}

    def status(self, model: ModelChoice, timeout: float) -> list[protocol.VersionStatus]:
        described = self._call(model, "", time.monotonic() + timeout)
        reply = protocol.wire.GetModelStatusResponse()
        json_format.ParseDict(described, reply, ignore_unknown_fields=True)
        return protocol.version_statuses(reply)

    def close(self) -> None:
        self._session().close()

    def _version(self, model: ModelChoice, deadline: float) -> int:
        if model.version is not None:
            return model.version
        if model.label is None:  # the status is far smaller than the metadata, but ignores labels
            statuses = self._call(model, "", deadline)["model_version_status"]
            if ready := [int(one["version"]) for one in statuses if one["state"] == "AVAILABLE"]:
                return max(ready)
        return int(self._call(model, "/metadata", deadline)["model_spec"]["version"])

    def _call(self, model: ModelChoice, route: str, deadline: float, body: Any = None) -> Any:
        url = f"{self._url}/v1/models/{quote(model.name, safe='')}"
        if model.version is not None:
            url += f"/versions/{model.version}"
        elif model.label is not None:
            url += f"/labels/{quote(model.label, safe='')}"
        try:
            response = self._send(url + route, deadline, body)
        except requests.Timeout:
            raise ServingError("DEADLINE_EXCEEDED", "No answer in time") from None
        except requests.RequestException as error:
            raise ServingError("UNAVAILABLE", str(error)) from None
        code = _STATUS_CODES.get(response.status_code, "UNKNOWN")
        text = response.content.decode(errors="surrogateescape")
        try:
            reply = json.loads(text)
            if response.ok:
                return reply
            message = reply["error"]
        except (ValueError, LookupError, TypeError):  # a proxy answered, or another service
            message = f"HTTP {response.status_code} from {url + route}: {text[:200]!r}"
        raise ServingError(code, message)

    def _send(self, url: str, deadline: float, body: Any) -> requests.Response:
        def send() -> requests.Response:
            cancellation.check()
            return self._session().request(
                "POST" if body else "GET",
                url,
                json=body,
                headers=self._headers,
                timeout=max(deadline - time.monotonic(), 0.001),
                verify=self._verify,
                cert=self._cert,
            )

        try:
            return send()
        except requests.ConnectionError:
            if time.monotonic() >= deadline:
                raise requests.Timeout from None  # a stalled body is reported as a lost connection
        # The server may have closed an idle connection just as the request left on it.
        return send()


def _new_session() -> requests.Session:
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(pool_maxsize=protocol.MAX_CALLS))
    return session


def _to_array(name: str, values: Any, info: Any) -> np.ndarray:
    array = np.array(values, protocol.output_type(name, info.dtype)[0])
    if not array.size:  # `[]` has lost its trailing dimensions
        return array.reshape(0, *(max(dim.size, 0) for dim in info.tensor_shape.dim[1:]))
    if info.dtype == protocol.DT_STRING and protocol.is_binary(name):
        return np.frompyfunc(lambda value: base64.b64decode(value["b64"]), 1, 1)(array)
    return array
