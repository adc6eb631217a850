"""Calls every function of the C API with arguments chosen at random: right, null, released, mistyped and foreign ones.

Each call must return a status. After an error, its results must be cleared and it must have left no handle.
    misuse_test.py LIBRARY [CALLS [SEED]]
"""

import ctypes
import os
import random
import re
import sys
import tempfile
from collections import defaultdict
from ctypes import c_char_p, c_double, c_int32, c_int64, c_void_p
from typing import Any

import binding

library = binding.load(os.path.abspath(sys.argv[1]))
choose = random.Random(int(sys.argv[3]) if len(sys.argv) > 3 else 0)
# Every array has this many items, and no count is larger.
ROOM = 3
MEMORY = (c_double * 64)()
WORDS = {
    "op": "add sum exp less matmul split reshape softmax checkpoint cond random_normal nonsense",
    "kind": "dense dropout batch_norm layer_norm lstm multi_head_attention conv",
    "name": "a b c d adam sgd lbfgs lr units rate heads shape body axis count length threads epochs",
    "path": "model.json model.onnx weights.safetensors missing/file .",
    "json": '{} {"format":"dodiff","version":1,"variables":[],"ops":[]}',
}
live: defaultdict[str, list[int]] = defaultdict(list)
released = [1]


def handle(kind: str) -> int | None:
    if live[kind] and choose.random() < 0.95:
        return choose.choice(live[kind][-8:])
    return choose.choice([None, released[-1], ctypes.addressof(MEMORY), *(some[-1] for some in live.values() if some)])


def text(name: str) -> bytes | None:
    words = [word.encode() for word in WORDS.get(name, WORDS["name"]).split()]
    return choose.choice(words if choose.random() < 0.95 else [None, b"", b"\xff"])


@ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)
def body(_context: int, arguments: int, results: int) -> int:
    first = c_void_p()
    if library.dodiff_list_variable(arguments, 0, ctypes.byref(first)) == 0:
        live["variable"].append(first.value or 0)
    return library.dodiff_list_append(results, handle("variable"))


def argument(kind: str, name: str) -> tuple[Any, str | None]:
    """Returns a value for a parameter. For a result, it also returns the type of handle, or "" for any other."""
    if kind in binding.NUMBERS:
        if kind == "dodiff_dtype":
            return choose.choice([0, 1, 5, 10, 99, *[binding.CONSTANTS["FLOAT64"]] * 10]), None
        return choose.choice([0, 8, 16] if name == "byte_count" else [-1, 0, 0, 1, 1, 1, 1, 2, ROOM]), None
    if kind == "const char*":
        return text(name), None
    if choose.random() < (0.6 if name in ("options", "attributes", "settings", "size_names") else 0.02):
        return None, None
    if found := re.fullmatch(r"dodiff_(?!dtype)(\w+)\*(\*| const\*|)", kind):
        if found[2] == "*":
            return (c_void_p * ROOM)(*[1] * ROOM), found[1]
        return (c_void_p * ROOM)(*(handle(found[1]) for _ in range(ROOM))) if found[2] else handle(found[1]), None
    makers = {
        "const char* const*": lambda: (c_char_p * ROOM)(*(text(name) for _ in range(ROOM))),
        "const int64_t*": lambda: (c_int64 * ROOM)(*choose.choices([-2, 0, 1, 2, 2, 2, 2], k=ROOM)),
        "const dodiff_dtype*": lambda: (c_int32 * ROOM)(*choose.choices(range(14), k=ROOM)),
        "const int32_t*": lambda: MEMORY,
        "const double*": lambda: MEMORY,
        "const void*": lambda: MEMORY,
        "void*": lambda: MEMORY,
        "dodiff_body": lambda: body,
        "dodiff_deleter": lambda: None,
        "struct DLManagedTensor*": lambda: None,
        "struct DLManagedTensorVersioned*": lambda: None,
    }
    return (makers[kind](), None) if kind in makers else ((c_void_p * ROOM)(*[1] * ROOM), "")


def call(function: str) -> bool:
    pairs = [argument(kind, name) for kind, name in binding.SIGNATURES[function]]
    values = [value for value, _ in pairs]
    status = getattr(library, function)(*values)
    for results, kind in pairs:
        if kind is not None and status != 0:
            # An array of results whose count is not positive has nothing to clear.
            assert results[0] is None or 0 in values or -1 in values, function
        elif kind:
            live[kind] += [result for result in results if result not in (None, 1)]
    message = library.dodiff_error_message().decode()
    assert status == 0 or message.startswith(function + ": "), message
    assert status != binding.CONSTANTS["OTHER_ERROR"], message
    assert library.dodiff_handle_count() == sum(map(len, live.values())), function
    return status == 0


def release_some(share: float) -> None:
    for handles in live.values():
        for one in choose.sample(handles, int(share * len(handles))):
            assert library.dodiff_release(one) == 0
            handles.remove(one)
            released.append(one)


def main() -> None:
    # New graphs are rare, so that most variables belong together.
    functions = [name for name in binding.SIGNATURES if name != "dodiff_release"]
    builders = [name for name in functions if re.search("apply_op|_parameter|placeholder|tensor_create", name)]
    makes_graph = {name for name in functions if binding.SIGNATURES[name][-1][0] == "dodiff_graph**"}
    weights = [0.1 if name in makes_graph else 8 if name in builders else 1 for name in functions]
    succeeded = set()
    for number in range(int(sys.argv[2]) if len(sys.argv) > 2 else 30000):
        if number % 1000 == 0:
            release_some(1 if number % 3000 == 0 else 0.3)
            call("dodiff_graph_create")
        function = choose.choices(functions, weights)[0]
        if call(function):
            succeeded.add(function)
    release_some(1)
    assert library.dodiff_handle_count() == 0
    print("These never succeeded:", *sorted(set(functions) - succeeded))
    assert len(succeeded) > 0.75 * len(functions)


with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    main()
    os.chdir("..")
