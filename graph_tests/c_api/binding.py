"""Binds the C API from the signatures in abi.txt, for the tests that call it from Python."""

import ctypes
import re
from pathlib import Path

ABI = (Path(__file__).parent / "abi.txt").read_text()
CONSTANTS = {name: int(value) for name, value in re.findall(r"DODIFF_(\w+) = (-?\d+)", ABI)}
# The type and the name of each parameter, for each function that returns a status.
SIGNATURES = {
    name: [tuple(parameter.rsplit(" ", 1)) for parameter in parameters.split(", ")]
    for name, parameters in re.findall(r"^dodiff_status (\w+)\((.*)\)$", ABI, re.MULTILINE)
}
NUMBERS = {
    "double": ctypes.c_double,
    "dodiff_dtype": ctypes.c_int32,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint64_t": ctypes.c_uint64,
}


def load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    for name, parameters in SIGNATURES.items():
        getattr(library, name).argtypes = [NUMBERS.get(kind, ctypes.c_void_p) for kind, _ in parameters]
    library.dodiff_error_message.restype = ctypes.c_char_p
    library.dodiff_handle_count.restype = ctypes.c_int64
    return library
