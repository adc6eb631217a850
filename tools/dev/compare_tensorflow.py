"""Compares imported TensorFlow graphs with TensorFlow itself, on one small graph for each op and attribute.

    TF_ENABLE_ONEDNN_OPTS=0 python tools/dev/compare_tensorflow.py build/dodiff [OP]...

It needs tensorflow and safetensors.
"""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file, save_file

from tensorflow_cases import Case, all_cases, changed, variants

# How a graph gets its inputs: as constants; with the reals fed; the same, loaded before their sizes are known; and all
# fed, with no shapes in the file.
MODES = ["constants", "fed", "open sizes", "all fed"]
LAID_OUT = ("AvgPool", "Conv", "DepthToSpace", "Depthwise", "MaxPool", "SpaceToDepth")
# These give a result only if the sizes are known when the file is loaded (see docs/guides/importing.md).
NEED_SIZES = ["out of range for an axis of size 0", "does not fit an axis", 'equal "y": cannot broadcast']


class Trial(NamedTuple):
    op: str
    mode: str
    arguments: str
    graph: bytes
    feeds: dict[str, Any]
    expected: dict[str, Any]


def without_dilations(arguments: dict[str, Any]) -> dict[str, Any]:
    """Most of TensorFlow's CPU kernels refuse or ignore dilations, so the filter gets the gaps as zeros."""
    if "dilations" not in arguments:
        return arguments
    steps, weights = arguments["dilations"][1:-1], arguments["filter"]
    spans = [max((size - 1) * step + 1, 0) for size, step in zip(weights.shape[:-2], steps, strict=True)]
    spread = np.zeros([*spans, *weights.shape[-2:]], weights.dtype)
    spread[tuple(slice(None, None, step) for step in steps)] = weights
    return arguments | {"filter": spread, "dilations": [1] * weights.ndim}


def reference(case: Case) -> list[Any]:
    """TensorFlow's results, or none if it refuses the arguments."""
    op, arguments = changed((case[0], without_dilations(case[1])), tf.constant)
    try:
        if op == "ParallelConcat":
            results = tf.function(lambda: tf.raw_ops.ParallelConcat(**arguments))()
        else:
            results = getattr(tf.raw_ops, op)(**arguments)
    except (TypeError, ValueError, tf.errors.OpError):
        return []
    listed = results if isinstance(results, list | tuple) else [results]
    return [np.asarray(result) for result in listed[: 3 if "BatchNorm" in op else None]]


def channels_first(case: Case, expected: list[Any]) -> tuple[Case, list[Any]]:
    """The same case in the layout that TensorFlow runs only on GPUs."""
    rank = expected[0].ndim
    order = [0, rank - 1, *range(1, rank - 1)]
    arguments = case[1] | {"data_format": "NCHW" if rank == 4 else "NCDHW"}
    for key, value in case[1].items():
        if key in ["input", "value", "out_backprop"]:
            arguments[key] = value.transpose(order)
        elif key in ["strides", "ksize", "dilations", "explicit_paddings", "input_sizes"] and len(value) >= rank:
            moved = np.reshape(value, (rank, -1))[order].ravel()
            arguments[key] = moved if key == "input_sizes" else moved.tolist()
    return (case[0], arguments), [expected[0].transpose(order)]


def trial_of(case: Case, expected: list[Any], mode: str) -> Trial:
    feeds: dict[str, Any] = {}

    def operand(value: Any) -> Any:
        if mode == "constants" or (mode != "all fed" and value.dtype.kind == "i"):
            return tf.constant(value)
        name = f"input{len(feeds)}"
        feeds[name] = value.copy()
        shapes = {"fed": value.shape, "open sizes": [None] * value.ndim, "all fed": None}
        return tf.compat.v1.placeholder(value.dtype, shapes[mode], name)

    with tf.Graph().as_default() as graph:
        getattr(tf.raw_ops, case[0])(name="y", **changed(case, operand)[1])
    shown = changed(case, lambda x: x.tolist() if x.dtype.kind == "i" and x.size < 9 else f"{x.dtype}{x.shape}")[1]
    results = {f"y:{index}".removesuffix(":0"): value for index, value in enumerate(expected)}
    return Trial(case[0], mode, str(shown), graph.as_graph_def().SerializeToString(), feeds, results)


def trials(ops: list[str]) -> Iterator[Trial]:
    """Each case in every mode, and each of its variants in one."""
    turns = itertools.cycle(MODES)
    for case in all_cases():
        if (ops and case[0] not in ops) or not reference(case):
            continue
        for variant in [case, *variants(case)]:
            if not (expected := reference(variant)):
                continue
            forms = [(variant, expected)]
            # No kernel of TensorFlow's pools runs of channels in the other layout.
            if case[0].startswith(LAID_OUT) and case[1].get("ksize", [1])[-1] == 1:
                forms.append(channels_first(variant, expected))
            for (form, results), mode in itertools.product(forms, MODES if variant is case else [next(turns)]):
                try:
                    yield trial_of(form, results, mode)
                except (TypeError, ValueError):
                    continue  # TensorFlow's shape rules refuse a little more than its kernels do.


def difference(command: str, folder: Path, trial: Trial) -> str:
    (folder / "model.pb").write_bytes(trial.graph)
    save_file(trial.feeds, folder / "inputs.safetensors")
    model = "model.json" if trial.mode == "open sizes" else "model.pb"
    run = ["run", model, "--threads=1", "--inputs=inputs.safetensors", "-o", "results.safetensors"]
    steps = [["convert", "model.pb", "-o", model]] if model != "model.pb" else []
    for step in [*steps, run + [f"--output={name}" for name in trial.expected]]:
        done = subprocess.run([command, *step], cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            return done.stderr.strip() or f"exit status {done.returncode}"
    for name, actual in load_file(folder / "results.safetensors").items():
        wanted = trial.expected[name]
        if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}"
        # TensorFlow also rounds each partial sum of halves.
        is_half = any(x.dtype == np.float16 for x in [wanted, *trial.feeds.values()])
        slack = 4e-3 * np.abs(wanted[np.isfinite(wanted)]).max(initial=1) if is_half else 1e-4
        agrees = np.isclose(actual, wanted, rtol=1e-4, atol=slack, equal_nan=True)
        if not agrees.all():
            return f"{name} has {actual[~agrees][:4]} for {wanted[~agrees][:4]} at {np.argwhere(~agrees)[:4].tolist()}"
    return ""


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    command = str(Path(sys.argv[1]).resolve())
    count, refused, failed, ops = 0, 0, 0, set()
    with tempfile.TemporaryDirectory() as folder:
        for trial in trials(sys.argv[2:]):
            count += 1
            ops.add(trial.op)
            problem = difference(command, Path(folder), trial)
            if trial.mode == "open sizes" and any(limit in problem for limit in NEED_SIZES):
                refused += 1
            elif problem:
                failed += 1
                print(f"{trial.op}, {trial.mode}, {trial.arguments}: {problem}", flush=True)
    print(f"Of {count} graphs of {len(ops)} op types, {refused} are refused for their open sizes and {failed} fail")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
