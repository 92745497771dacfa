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

    The arguments are the flags of `widedeep serve`. `port=0` and `rest_api_port=-1` take any free
    port. The result has `target` (HOST:PORT for gRPC), `rest_url` and `stop()`.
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
