"""Writes serialized Examples as a TFRecord file."""

import io
import os
import threading
import uuid
import zlib
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import IO, Any

from widedeep.core import StrPath, WideDeepError
from widedeep.core.tfrecord import frame
from widedeep.serving.clients.python.private_files import create_file
from widedeep.serving.clients.python.rows import is_example


class RecordWriter(AbstractContextManager["RecordWriter"]):
    """Writes a TFRecord file. It can be shared between threads, but each process needs its own.

        with RecordWriter("log/monday.tfrecord") as writer:
            writer.write(client.encode(rows))

    Once a write has failed, all later ones fail, since no reader could get past half a record.

    Args:
        file: A path that does not exist yet, or an open binary file, which stays yours to close. A
            path is written under a hidden name until `close`, so training never reads half a file.
            It is compressed if it ends in `.gz`. If the `with` block raises, the hidden file is
            removed; to keep it, call `close` in a `finally` instead. Only its owner can read the
            file, and in a setgid folder, that folder's group.
    """

    def __init__(self, file: StrPath | IO[bytes]) -> None:
        if not isinstance(file, str | os.PathLike) and (
            isinstance(file, io.TextIOBase) or not hasattr(file, "write")
        ):
            raise WideDeepError(f'Give a path, or a file opened with "wb". Received {file!r:.80}.')
        self._lock = threading.Lock()
        self._process = os.getpid()
        self._closed = self._torn = False
        self._path = _new_path(file) if isinstance(file, str | os.PathLike) else None
        self._deflate = None
        self._file: Any = file
        if self._path:
            self._hidden = self._path.with_name(f".{uuid.uuid4().hex[:12]}-{self._path.name}")
            self._file = create_file(self._hidden)
            if self._path.suffix == ".gz":
                self._deflate = zlib.compressobj(level=3, wbits=31)

    def write(self, examples: Any) -> None:
        """Appends records, and flushes the file.

        Args:
            examples: One `tf.train.Example` or an iterable of them, serialized or not, such as
                `Client.encode` returns.
        """
        if isinstance(examples, bytes | str | Mapping) or not isinstance(examples, Iterable):
            examples = [examples]
        framed = frame([_serialized(example, index) for index, example in enumerate(examples)])
        if os.getpid() != self._process:
            raise WideDeepError("The RecordWriter is another process's. Make one after the fork.")
        with self._lock:
            if self._closed:
                raise WideDeepError("The RecordWriter is closed.")
            if self._torn:
                raise WideDeepError("An earlier write failed. Make a RecordWriter for a new file.")
            self._torn = True
            self._store(self._deflate.compress(framed) if self._deflate else framed)
            self._torn = False

    def close(self) -> None:
        """Finishes the file, and renames it from its hidden name to its path."""
        self._end(publish=True)

    def __exit__(self, exception_type: object, *_: object) -> None:
        self._end(publish=exception_type is None)

    def _store(self, data: bytes) -> None:
        while data:  # an unbuffered file may take only a part
            written = self._file.write(data)
            data = b"" if written is None else data[written:]
        self._file.flush()

    def _end(self, publish: bool) -> None:
        if os.getpid() != self._process:
            return
        with self._lock:
            was_closed, self._closed = self._closed, True
            if was_closed or not self._path:
                return
            with self._file:
                if publish:
                    self._publish(self._path)
            if not publish:
                with suppress(OSError):  # the block's own error matters more
                    self._hidden.unlink()

    def _publish(self, path: Path) -> None:
        kept = f"What was written is in {self._hidden}."
        if self._torn:
            raise WideDeepError(f"{path} was not made, as a write failed. {kept}")
        if self._deflate:
            self._store(self._deflate.flush())
        os.fsync(self._file.fileno())
        self._file.close()
        if os.path.lexists(path):
            raise WideDeepError(f"{path} was made by another writer meanwhile. {kept}")
        self._hidden.rename(path)


def _new_path(file: StrPath) -> Path:
    if "://" in os.fspath(file):
        raise WideDeepError(f"{file} is no local path. Open it yourself, and pass the open file.")
    if os.path.lexists(path := Path(file).expanduser().absolute()):
        raise WideDeepError(f"{file} already exists. Name a new file, or remove it first.")
    return path


def _serialized(example: Any, index: int) -> bytes:
    record = example.SerializeToString() if is_example(example) else example
    if not isinstance(record, bytes):
        raise WideDeepError(
            f"Record {index} is {record!r:.80}, not a tf.Example. Write what Client.encode returns."
        )
    return record
