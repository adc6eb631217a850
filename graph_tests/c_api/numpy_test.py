"""Exchanges tensors with NumPy through DLPack, in the forms that this NumPy has.

numpy_test.py LIBRARY
"""

import ctypes
import sys
from ctypes import byref, c_char_p, c_void_p, py_object
from typing import Any

import numpy as np

import binding

library = binding.load(sys.argv[1])
new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", ctypes.pythonapi))
open_capsule = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
rename_capsule = ctypes.PYFUNCTYPE(ctypes.c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))
VERSION = np.lib.NumpyVersion(np.__version__)


class Tensor:
    """A tensor of dodiff that came from a NumPy array, and that np.from_dlpack accepts."""

    def __init__(self, array: np.ndarray, versioned: bool, flags: int = 0) -> None:
        self.handle = c_void_p()
        self.suffix = "_versioned" if versioned else ""
        self.name = b"dltensor_versioned" if versioned else b"dltensor"
        capsule = array.__dlpack__(max_version=(1, 0)) if versioned else array.__dlpack__()
        self.call("dodiff_tensor_from_dlpack", open_capsule(capsule, self.name), flags, byref(self.handle))
        rename_capsule(capsule, b"used_dltensor_versioned" if versioned else b"used_dltensor")

    def call(self, function: str, *arguments: Any) -> None:
        if getattr(library, function + self.suffix)(*arguments) != 0:
            raise BufferError(library.dodiff_error_message().decode())

    def __dlpack__(self, **_options: Any) -> Any:
        managed = c_void_p()
        self.call("dodiff_tensor_to_dlpack", self.handle, byref(managed))
        return new_capsule(managed, self.name, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

    def __del__(self) -> None:
        library.dodiff_release(self.handle)


def check(versioned: bool) -> None:
    dtypes = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"]
    for dtype in dtypes + (["bool"] if VERSION >= "2.0.0" else []):
        array = np.arange(12).reshape(3, 4).astype(dtype)
        for view in array, array[1:], array[1, 2, ...], array[:, None], array[:0]:
            holders = sys.getrefcount(view)
            back = np.from_dlpack(Tensor(view, versioned))
            assert back.dtype == dtype and np.array_equal(back, view)
            assert view.size == 0 or back.ctypes.data == view.ctypes.data
            del back
            assert sys.getrefcount(view) == holders

    matrix = np.arange(12.0).reshape(3, 4)
    for strided in matrix.T, matrix[::-1, ::2]:
        with np.testing.assert_raises_regex(BufferError, "row-major"):
            Tensor(strided, versioned)
        copy = Tensor(strided, versioned, binding.CONSTANTS["ALLOW_COPY"])
        values = np.empty(strided.shape)
        library.dodiff_tensor_read(copy.handle, binding.CONSTANTS["FLOAT64"], values.ctypes.data, values.nbytes)
        assert np.array_equal(values, strided)

    if versioned:
        matrix.flags.writeable = False
        assert not np.from_dlpack(Tensor(matrix, versioned)).flags.writeable


check(versioned=False)
if VERSION >= "2.1.0":
    check(versioned=True)
assert library.dodiff_handle_count() == 0
