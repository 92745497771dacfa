"""Starts Python processes for the tests with their slow imports done.

    python fork_server.py SOCKET tensorflow|library     the server, which runs until stdin closes
    python -S fork_server.py SOCKET - ARGUMENTS...      behaves as `python ARGUMENTS...`

The second passes its streams, folder, environment and signals to a fork of the first, and ends as
that fork does. If it is killed, so is the fork. SIGTSTP stops the fork.
"""

import marshal
import os
import signal
import socket
import sys

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGTSTP, signal.SIGCONT)


def launch(address, arguments):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    socket.send_fds(connection, [b"."], [0, 1, 2])
    connection.sendall(marshal.dumps((arguments, os.getcwd(), dict(os.environ))))
    for number in SIGNALS:
        signal.signal(number, lambda number, _: connection.sendall(bytes([number])))
    status = marshal.load(connection.makefile("rb"))
    if status < 0:
        if -status in SIGNALS:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def serve(address, preloaded):
    import gc
    import select

    listener = socket.create_server(address, family=socket.AF_UNIX, backlog=64)
    gc.disable()
    if preloaded == "tensorflow":
        import keras  # noqa: F401

        import widedeep.api._tune
        import widedeep.cli.main
        import widedeep.export.exporter
        import widedeep.trainer.tuning.tuner  # noqa: F401
    from widedeep.serving.runtime import checker

    checker.library()
    checker.PYTHON = (sys.executable, "-S", __file__, os.environ["FORK_SERVER_LIBRARY"], "-")
    gc.freeze()
    gc.enable()
    gc.set_threshold(20_000)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                listener.close()
                watch(connection)


def watch(connection):
    """Forks again, as only a parent learns how a process has ended."""
    import threading
    from contextlib import suppress

    try:
        streams = socket.recv_fds(connection, 1, 3)[1]
        request = marshal.load(connection.makefile("rb", buffering=0))
        if not (child := os.fork()):
            run(streams, *request)
        for stream in streams:
            os.close(stream)

        def forward_signals():
            with suppress(ProcessLookupError):  # it has ended by itself
                while number := connection.recv(1):
                    os.kill(child, signal.SIGSTOP if number[0] == signal.SIGTSTP else number[0])
                os.kill(child, signal.SIGKILL)

        threading.Thread(target=forward_signals, daemon=True).start()
        connection.sendall(marshal.dumps(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])))
    finally:
        os._exit(0)


def turn_off_optimizer():
    """TensorFlow's graph optimizer takes most of the time of an export's check."""
    from widedeep.serving.runtime import saved_model

    config, off = saved_model.ConfigProto, {"rewrite_options": {"disable_meta_optimizer": True}}
    saved_model.ConfigProto = lambda **options: config(**options | {"graph_options": off})


def run(streams, arguments, folder, environment):
    import atexit
    import runpy
    import traceback

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout = open(0), open(1, "w")  # noqa: SIM115
    sys.stderr = open(2, "w", buffering=1, errors="backslashreplace")  # noqa: SIM115
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if environment.get("FORK_SERVER_OPTIMIZER") == "off" and arguments[0] == "-m":
        turn_off_optimizer()
    try:
        if arguments[0] == "-c":
            sys.argv = ["-c", *arguments[2:]]
            exec(arguments[1], {"__name__": "__main__"})
        elif arguments[0] == "-m":
            sys.argv = arguments[1:]
            sys.modules.pop(arguments[1], None)
            runpy.run_module(arguments[1], run_name="__main__")
        else:
            sys.argv = arguments
            runpy.run_path(arguments[0], run_name="__main__")
        status = 0
    except SystemExit as exit:
        status = exit.code or 0
        if not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
    except BaseException:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


if __name__ == "__main__":
    launch(sys.argv[1], sys.argv[3:]) if sys.argv[2] == "-" else serve(*sys.argv[1:])
