"""Takes the gradient of Rosenbrock's function through the C API, and hands it to SciPy's minimiser.

python3 scipy_minimize.py path/to/libdodiff.so
"""

import ctypes
import sys
from ctypes import byref, c_double, c_int64, c_void_p
from typing import Any

import numpy as np
from scipy.optimize import minimize

FLOAT64 = 13
library = ctypes.CDLL(sys.argv[1])
library.dodiff_error_message.restype = ctypes.c_char_p


class Handle(c_void_p):
    def __del__(self, release: Any = library.dodiff_release) -> None:
        release(self)


def call(name: str, *arguments: Any) -> None:
    if getattr(library, "dodiff_" + name)(*arguments) != 0:
        raise RuntimeError(library.dodiff_error_message().decode())


def make(name: str, *arguments: Any) -> Handle:
    result = Handle()
    call(name, *arguments, byref(result))
    return result


def counted(kind: Any, *items: Any) -> tuple[Any, c_int64]:
    """Returns a C array and its length."""
    return (kind * len(items))(*items), c_int64(len(items))


def share(array: np.ndarray) -> Handle:
    """Returns a tensor that uses the memory of a float64 array, which must outlive it."""
    memory = c_void_p(array.ctypes.data), c_int64(array.nbytes)
    return make("tensor_wrap", FLOAT64, *counted(c_int64, *array.shape), *memory, 0, None, None)


def op(name: str, *inputs: Handle | float, **integers: int) -> Handle:
    variables = [item if isinstance(item, Handle) else make("literal", c_double(item)) for item in inputs]
    attributes = make("options_create")
    for key, value in integers.items():
        call("options_set_integer", attributes, key.encode(), c_int64(value))
    return make("apply_op", graph, name.encode(), *counted(c_void_p, *variables), attributes)


size = 10
graph = make("graph_create")
x = make("placeholder", graph, b"x", FLOAT64, byref(c_int64(size)), None, c_int64(1))
head, tail = op("slice", x, starts=0, stops=-1), op("slice", x, starts=1, stops=size)
valley = op("multiply", 100, op("squared_difference", tail, op("square", head)))
y = op("sum", op("add", valley, op("squared_difference", 1, head)))
slope = make("grad", y, *counted(c_void_p, x), None)
function = make("compile", *counted(c_void_p, x), *counted(c_void_p, y, slope), None, None)


def value_and_gradient(point: np.ndarray) -> tuple[float, np.ndarray]:
    point, value, gradient = np.ascontiguousarray(point, np.float64), np.empty(()), np.empty(size)
    tensors = share(point), share(value), share(gradient)
    call("function_run_into", function, *counted(c_void_p, tensors[0]), *counted(c_void_p, *tensors[1:]))
    return float(value), gradient


result = minimize(value_and_gradient, np.zeros(size), jac=True, method="BFGS")
print(f"The minimum is {result.fun:.1e}, after {result.nfev} evaluations.")
assert result.success and np.allclose(result.x, 1, atol=1e-5)
