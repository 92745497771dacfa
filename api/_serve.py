"""`api.serve`: the embedded server."""

import inspect
from typing import TYPE_CHECKING, Any

from widedeep.core import WideDeepError
from widedeep.core.quiet import hiding_startup_notes
from widedeep.serving.server.options import ServerOptions

if TYPE_CHECKING:
    from widedeep.serving.server.server import Server


def serve(**flags: Any) -> "Server":
    """Starts the embedded server on threads of its own, and returns it once it answers.

        with api.serve(model_base_path="out/export", model_name="census", port=0) as server:
            Client(server.target, "census").predict(rows)

    Each flag of `widedeep serve` is a keyword argument, with the same default and meaning. Give
    `model_base_path` or `model_config_file`. `port=0` and `rest_api_port=-1` take any free port.
    The call waits until every model has a version loaded, even if its folder is still empty. It
    raises WideDeepError for a wrong config, a port in use, or a model of which no version loads.

    The result has `target`, the HOST:PORT for gRPC, and `rest_url`. That URL starts with https://
    if `ssl_config_file` is given, and is None while REST is off. `stop()`, or the end of the `with`
    block, answers the requests under way and frees the ports.

    The server logs to the logger "widedeep", and failed requests to "widedeep.requests". It sets no
    log handler, log format or signal handler. While a request of 16 KiB or more runs, it shortens
    the thread switch interval of your process, so that health checks stay quick.
    """
    options = ServerOptions(**flags)
    with hiding_startup_notes():
        from widedeep.serving.server.server import Server  # slow: its protos import TensorFlow

    try:
        return Server(options)
    except WideDeepError as error:
        if str(error).startswith("Cannot listen"):
            error.add_note(  # a command does not print notes
                "If an earlier call's server has the port, call its stop() first. "
                "Or take any free one, with port=0 or rest_api_port=-1."
            )
        raise


# So that `help` and notebooks list the arguments with their defaults.
serve.__signature__ = inspect.signature(ServerOptions).replace(return_annotation="Server")  # type: ignore[attr-defined]
