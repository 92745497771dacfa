"""ctypes bindings for the C API in the tensorflow wheel, and its status codes."""

import ctypes
import enum
import functools
import importlib.util
from ctypes import POINTER, c_char, c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

from widedeep.core import WideDeepError
from widedeep.core.quiet import hiding_startup_notes


class Code(enum.IntEnum):
    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class StatusError(WideDeepError):
    """A failed load, run or request, with the code that a server answers it with."""

    def __init__(self, message: str, code: Code = Code.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code


class Buffer(ctypes.Structure):
    _fields_ = (("data", POINTER(c_char)), ("length", c_size_t), ("deallocator", c_void_p))

    @classmethod
    def holding(cls, data: bytes) -> Self:
        return cls(ctypes.create_string_buffer(data), len(data))


class Output(ctypes.Structure):
    _fields_ = (("operation", c_void_p), ("index", c_int))


_P = c_void_p
# name: (result, *arguments). Quick calls keep the GIL: under load, getting it back takes far
# longer than they do.
_QUICK: dict[str, tuple[Any, ...]] = {
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (c_char_p, _P),
    "TF_NewBuffer": (POINTER(Buffer),),
    "TF_DeleteBuffer": (None, _P),
    "TF_GetRegisteredKernelsForOp": (POINTER(Buffer), c_char_p, _P),
    "TF_NewGraph": (_P,),
    "TF_GraphOperationByName": (_P, _P, c_char_p),
    "TF_OperationNumOutputs": (c_int, _P),
    "TF_NewSessionOptions": (_P,),
    "TF_DeleteSessionOptions": (None, _P),
    "TF_SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "TF_NewTensor": (_P, c_int, c_char_p, c_int, _P, c_size_t, _P, _P),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorType": (c_int, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_TensorData": (_P, _P),
    "aligned_alloc": (_P, c_size_t, c_size_t),
    "free": (None, _P),
    "memcpy": (_P, _P, _P, c_size_t),
    "PyBytes_FromStringAndSize": (ctypes.py_object, _P, c_size_t),
    "PyByteArray_FromStringAndSize": (ctypes.py_object, _P, c_size_t),
}
_SLOW: dict[str, tuple[Any, ...]] = {
    "TF_LoadSessionFromSavedModel": (_P, _P, _P, c_char_p, _P, c_int, _P, _P, _P),
    "TF_SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_CloseSession": (None, _P, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_DeleteGraph": (None, _P),
}


@functools.cache
def library() -> SimpleNamespace:
    """Opens the same file that `import tensorflow` opens, so the two can come in either order."""
    spec = importlib.util.find_spec("tensorflow")
    folders = (spec and spec.submodule_search_locations) or []
    # libtensorflow_cc.so.2 on Linux, libtensorflow_cc.2.dylib on macOS.
    paths = [path for folder in folders for path in sorted(Path(folder).glob("libtensorflow_cc.*"))]
    if not paths:
        raise WideDeepError(
            "Running a SavedModel needs libtensorflow_cc, which the tensorflow package holds on "
            "Linux and macOS. Install that package; on Windows, use WSL."
        )
    with hiding_startup_notes():
        tensorflow, process = ctypes.CDLL(str(paths[0])), ctypes.CDLL(None)
    functions = {}
    for name, types in (_QUICK | _SLOW).items():
        prototype = (ctypes.PYFUNCTYPE if name in _QUICK else ctypes.CFUNCTYPE)(*types)
        functions[name] = prototype((name, tensorflow if name.startswith("TF_") else process))
    return SimpleNamespace(**functions)


def call(function: Any, *arguments: Any) -> Any:
    """Calls a function whose last argument is a TF_Status, and raises what that reports."""
    c = library()
    status = c.TF_NewStatus()
    try:
        result = function(*arguments, status)
        if code := c.TF_GetCode(status):
            # A message may quote the caller's bytes.
            raise StatusError(c.TF_Message(status).decode(errors="backslashreplace"), Code(code))
        return result
    finally:
        c.TF_DeleteStatus(status)
