"""Checks the PEM texts of an SSLConfig, and turns them into each port's credentials.

No message here quotes a field, since any field may hold the private key by mistake.
"""

import os
import re
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import grpc

from widedeep.core import WideDeepError

PEM_START = b"-----BEGIN "
ONE_LINE = "Write each PEM text on one line, in quotes, with \\n for each line break."
_KEY, _CERTIFICATE = "PRIVATE KEY", "CERTIFICATE"
_TOO_WEAK = ("EE_KEY_TOO_SMALL", "CA_KEY_TOO_SMALL", "CA_MD_TOO_WEAK")
_PATH = re.compile(rb"(?:[/~.].{0,255}|.{1,255}\.\w{2,4})\s*")


class Tls(NamedTuple):
    grpc: grpc.ServerCredentials
    rest: ssl.SSLContext


def from_config(config: Any) -> Tls:
    key, certificate, authority = config.server_key, config.server_cert, config.custom_ca
    if not (key and certificate):
        raise WideDeepError("It needs server_key and server_cert, each holding PEM text.")
    if config.client_verify and not authority:
        raise WideDeepError(
            "client_verify needs custom_ca, which signed the callers' certificates."
        )
    if _holds(key, _CERTIFICATE) and not _holds(key, _KEY) and _holds(certificate, _KEY):
        raise WideDeepError("server_key and server_cert are swapped.")
    _check_pem("server_key", key, _KEY)
    _check_pem("server_cert", certificate, _CERTIFICATE)
    _trust(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), "server_cert", certificate)  # only to parse it

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)  # which trusts none of the system's CAs
    _load_identity(context, key, certificate)
    if authority:
        _check_pem("custom_ca", authority, _CERTIFICATE)
        _trust(context, "custom_ca", authority)
    if config.client_verify:
        # A wrong certificate fails the handshake. Without one, the REST server answers only
        # /healthz and /readyz, as Kubernetes' probes have none.
        context.verify_mode = ssl.CERT_OPTIONAL
    pairs = [(key, certificate)]
    return Tls(grpc.ssl_server_credentials(pairs, authority or None, config.client_verify), context)


def _holds(text: bytes, kind: str) -> bool:
    return f"{kind}-----".encode() in text


def _check_pem(field: str, text: bytes, kind: str) -> None:
    if PEM_START not in text and _PATH.fullmatch(text):
        raise WideDeepError(
            f"{field} holds a path. It must hold the file's PEM text, as TensorFlow Serving "
            f"requires. {ONE_LINE}"
        )
    if not _holds(text, kind):
        raise WideDeepError(
            f"{field} holds no {kind.lower()}. It takes PEM text, such as the contents of a file "
            f"that starts with -----BEGIN {kind}-----."
        )
    if not re.search(rb"----- *\r?\n", text.strip()):
        raise WideDeepError(f"The PEM text in {field} has lost its line breaks. {ONE_LINE}")


def _trust(context: ssl.SSLContext, field: str, certificates: bytes) -> None:
    try:
        # Comments between the certificates need not be ASCII.
        context.load_verify_locations(cadata=certificates.decode("ascii", "ignore"))
    except ssl.SSLError:
        raise WideDeepError(f"A certificate in {field} is damaged or cut short.") from None


def _load_identity(context: ssl.SSLContext, key: bytes, certificate: bytes) -> None:
    def refuse_passphrase() -> str:  # or OpenSSL would ask for it on the terminal
        raise WideDeepError(
            "server_key is encrypted, and the config has no field for a passphrase. "
            "Decrypt it with `openssl pkey -in KEY`."
        )

    try:
        with _piped(certificate) as certificate_path, _piped(key) as key_path:
            context.load_cert_chain(certificate_path, key_path, refuse_passphrase)
    except OSError as error:
        if (reason := getattr(error, "reason", None)) in _TOO_WEAK:
            message = f"OpenSSL takes server_cert to be too weak ({reason}). Make a new one."
        else:  # `ssl` does not tell these two apart for a key that it reads from a pipe
            message = "server_key is not the key of the first certificate in server_cert, "
            message += "or it is damaged."
        raise WideDeepError(message) from None


@contextmanager
def _piped(data: bytes) -> Iterator[str]:
    """A path that gives `data` once. `ssl` takes keys only by path, and a pipe is on no disk."""
    reader, writer = os.pipe()

    def write() -> None:  # on a thread, as a long chain of certificates can fill the pipe
        with suppress(BrokenPipeError), open(writer, "wb") as file:
            file.write(data)

    threading.Thread(target=write, daemon=True).start()
    try:
        yield f"/dev/fd/{reader}"
    finally:
        os.close(reader)
