"""Undoes a file's compression, which is known by its first bytes and never by its name."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from widedeep.core import WideDeepError
from widedeep.core.tfrecord import starts_record

_MAGIC = {
    "gzip": rb"\x1f\x8b\x08",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    "zip": rb"PK\x03\x04",
}


def compression_of(file: IO[bytes]) -> str | None:
    head = file.read(4096)
    file.seek(0)
    if starts_record(head):  # a record's length can spell any magic number
        return None
    codec = next((codec for codec, magic in _MAGIC.items() if re.match(magic, head)), None)
    return codec or ("zlib" if _inflates(head) else None)


def _inflates(head: bytes) -> bool:
    """zlib has no magic number. Text such as `x^` passes its header's check, and may inflate."""
    inflater = zlib.decompressobj()
    try:
        inflated = inflater.decompress(head, 1 << 20)
    except zlib.error:
        return False
    return inflater.eof or bool(inflated and re.search(rb"[\0\x03-\x08\x0e-\x1a]", head))


@contextmanager
def decompressed(file: IO[bytes], name: str) -> Iterator[IO[bytes]]:
    """Yields the content of a seekable file, and names the file if reading it fails."""
    try:
        yield _open(file, name)
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise WideDeepError(f"{name} is truncated or corrupt: {error}.") from None


def _open(file: IO[bytes], name: str) -> Any:
    match compression_of(file):
        case None:
            return file
        case "gzip":
            return gzip.GzipFile(fileobj=file, mode="rb")
        case "bzip2":
            return bz2.BZ2File(file)
        case "xz":
            return lzma.LZMAFile(file)
        case "zip":
            return _only_member(zipfile.ZipFile(file), name)
        case codec:  # Arrow's gzip codec reads zlib streams too
            stream = pa.CompressedInputStream(file, "gzip" if codec == "zlib" else codec)
            return io.BufferedReader(stream)


def _only_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    files = [member for member in archive.infolist() if not member.is_dir()]
    members = [file for file in files if not file.filename.startswith("__MACOSX/")]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise WideDeepError(
            f"{name} is an archive that is encrypted, or holds several files and is no "
            "spreadsheet. Unpack it."
        )
    return archive.open(members[0])
