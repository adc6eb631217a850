"""Compares imported TensorFlow graphs with TensorFlow itself, on one small graph for each op and attribute.

    python tools/compare_tensorflow.py build/dodiff [OP]

Each graph runs with its inputs as constants, as placeholders, and as placeholders with its sizes and axes fed too.
It needs tensorflow and safetensors.
"""

import inspect
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from safetensors.numpy import load_file, save_file

Case = tuple[str, dict[str, Any]]
RANDOM = np.random.default_rng(0)
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Identity IsFinite IsInf
    IsNan L2Loss LeakyRelu Log Log1p Neg OnesLike Rank Reciprocal Relu Relu6 Round Rsqrt Selu Shape Sigmoid Sign Sin
    Sinh Size Softplus Softsign Sqrt Square StopGradient Tan Tanh Where ZerosLike Softmax LogSoftmax Squeeze"""
BINARY = """Add AddV2 Atan2 Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mul NotEqual
    Pow RealDiv SquaredDifference Sub LogicalAnd LogicalOr"""


def draw(*shape: int, dtype: str = "float32") -> Any:
    values = RANDOM.uniform(-4, 4, shape)
    return np.asarray(values > 0 if dtype == "bool" else np.abs(values) if dtype == "uint8" else values).astype(dtype)


def ints(values: Any, dtype: str = "int32") -> Any:
    return np.array(values, dtype)


def elementwise_cases() -> Iterator[Case]:
    types = ["float32", "float64", "float16", "int32", "int64", "uint8", "bool"]
    for op, dtype in itertools.product([*UNARY.split(), "LogicalNot"], types):
        if op == "Round" and "float" not in dtype:
            continue  # TensorFlow 2 gives zeros for integers, against its documentation.
        argument = next(iter(inspect.signature(getattr(tf.raw_ops, op)).parameters))
        for shape in [(2, 1, 3), (), (0, 3)] if dtype == "float32" else [(2, 3)]:
            yield op, {argument: draw(*shape, dtype=dtype)}
    for op, dtype in itertools.product(BINARY.split(), types):
        y = draw(4, 1, dtype=dtype)
        y = np.abs(y) if op == "Pow" else np.where(y == 0, np.ones_like(y), y)
        yield op, {"x": draw(2, 1, 3, dtype=dtype), "y": y}
        if dtype == "float32":
            yield op, {"x": draw(0, 1, 3), "y": y}
    for source, target in itertools.product(types, types):
        yield "Cast", {"x": np.abs(draw(5, dtype=source)), "DstT": target}
    yield "Cast", {"x": draw(9, dtype="float64"), "DstT": "float32", "Truncate": True}
    yield "Equal", {"x": draw(2), "y": draw(3), "incompatible_shape_error": False}
    yield "LeakyRelu", {"features": draw(5), "alpha": 1.5}
    for dtype in ["float32", "int32", "bool"]:
        yield "AddN", {"inputs": [draw(2, 3, dtype=dtype) for _ in range(3)]}
        yield (
            "ClipByValue",
            {"t": draw(6, dtype=dtype), "clip_value_min": ints(-1, dtype), "clip_value_max": ints(2, dtype)},
        )
        for shape in [(), (3,), (3, 3)]:
            pair = draw(3, 3, dtype=dtype), draw(3, 3, dtype=dtype)
            yield "Select", {"condition": draw(*shape, dtype="bool"), "x": pair[0], "y": pair[1]}
            yield "SelectV2", {"condition": draw(*shape, dtype="bool"), "t": pair[0], "e": pair[1][0]}
    yield "AddN", {"inputs": [draw(2)]}
    yield "IdentityN", {"input": [draw(2), draw(0, dtype="int32")]}
    yield "PlaceholderWithDefault", {"input": draw(2, dtype="int32"), "shape": [None]}


def reduction_cases() -> Iterator[Case]:
    for op, shape, keep in itertools.product(
        ["Sum", "Mean", "Prod", "Max", "Min", "All", "Any"], [(2, 3, 4), (2, 0, 3), ()], [False, True]
    ):
        for axes, dtype in itertools.product([[], 1, [-1, 0]], ["bool"] if op[0] == "A" else ["float32", "int32"]):
            yield op, {"input": draw(*shape, dtype=dtype), "axis": ints(axes), "keep_dims": keep}
    for op, axis, dtype in itertools.product(["ArgMax", "ArgMin"], [0, -1], ["float32", "int32", "bool"]):
        yield op, {"input": draw(3, 4, dtype=dtype), "dimension": ints(axis), "output_type": "int32"}
        yield op, {"input": draw(0, 4, dtype=dtype), "dimension": ints(axis, "int64")}
    for op, exclusive, reverse in itertools.product(["Cumsum", "Cumprod"], [False, True], [False, True]):
        for x in [draw(3, 4), draw(2, 3, dtype="int32"), draw(0, 2)]:
            yield op, {"x": x, "axis": ints(-2), "exclusive": exclusive, "reverse": reverse}


def shape_cases() -> Iterator[Case]:
    for x in [draw(2, 3, 4), draw(2, 0, 4), draw(0, 3, 4, dtype="int32"), draw(2, 3, 4, dtype="bool")]:
        for axis in [0, 1, -1]:
            yield "ConcatV2", {"values": [x, x[:, :1], x], "axis": ints(axis)}
            yield "Pack", {"values": [x, x], "axis": axis}
            yield "Unpack", {"value": x, "num": x.shape[axis], "axis": axis}
            yield "ExpandDims", {"input": x, "axis": ints([axis] if axis else axis)}
            yield "Split", {"axis": ints(axis), "value": x, "num_split": 2}
            yield "SplitV", {"value": x, "size_splits": ints([0, -1, 1], "int64"), "axis": ints(axis), "num_split": 3}
            for indices in [ints([[1, 0], [1, 1]]), ints(1), ints([])]:
                yield "GatherV2", {"params": x, "indices": indices, "axis": ints(axis)}
                yield (
                    "GatherV2",
                    {"params": x, "indices": indices, "axis": ints(axis), "batch_dims": -1 if axis > 0 else 1},
                )
        for shape in [[-1], [4, -1], [0, -1], [2, -1, 2]]:
            yield "Reshape", {"tensor": x, "shape": ints(shape)}
        for axes in [[], [0, -1]]:
            yield "ReverseV2", {"tensor": x, "axis": ints(axes)}
        for pads in [[[1, 0], [0, 0], [2, 3]], [[0, 0], [1, 2], [0, 0]]]:
            yield "Pad", {"input": x, "paddings": ints(pads)}
            yield "PadV2", {"input": x, "paddings": ints(pads, "int64"), "constant_values": np.ones((), x.dtype)}
            for mode in ["REFLECT", "SYMMETRIC"]:
                yield "MirrorPad", {"input": x, "paddings": ints(pads), "mode": mode}
        for indices in [[[1, 2], [0, 0]], [1, 2, 3], np.zeros((2, 0)), np.zeros((0, 2))]:
            yield "GatherNd", {"params": x, "indices": ints(indices)}
        for multiples in [[2, 1, 3], [1, 0, 1]]:
            yield "Tile", {"input": x, "multiples": ints(multiples)}
        for below, above in [(0, -1), (1, 0), (-1, -1)]:
            yield "MatrixBandPart", {"input": x, "num_lower": ints(below, "int64"), "num_upper": ints(above, "int64")}
        for k in [0, 1, 3]:
            yield "TopKV2", {"input": x, "k": ints(k)}
        yield "Transpose", {"x": x, "perm": ints([2, 0, 1])}
        yield "Slice", {"input": x, "begin": ints([0, 0, 1]), "size": ints([-1, -1, 2])}
        yield "Squeeze", {"input": x[None, ..., None], "axis": [-1]}
        yield "BroadcastTo", {"input": x[..., :1], "shape": ints([2, *x.shape])}
        yield "Gather", {"params": x, "indices": ints([1, 1, 0])}
        yield "SegmentSum", {"data": x, "segment_ids": ints([1, 3][: len(x)])}
        yield "UnsortedSegmentSum", {"data": x, "segment_ids": ints([2, -1][: len(x)]), "num_segments": ints(4)}
        yield "UnsortedSegmentSum", {"data": x, "segment_ids": ints(np.ones(x.shape[:2])), "num_segments": ints(2)}
        yield (
            "ScatterNd",
            {"indices": ints([1, 1][: len(x)]).reshape(-1, 1), "updates": x, "shape": ints([3, *x.shape[1:]])},
        )
        yield "Fill", {"dims": ints(x.shape), "value": np.ones((), x.dtype)}
        yield "Shape", {"input": x, "out_type": "int64"}
    for indices, axis, depth in itertools.product([[[0, -1], [2, 5]], 1, []], [-1, 0], [3, 0]):
        yield (
            "OneHot",
            {"indices": ints(indices), "depth": ints(depth), "on_value": draw(), "off_value": draw(), "axis": axis},
        )
    for bounds, dtype in itertools.product(
        [(0, 5, 2), (3, 3, 1), (4, -3, -2), (0.1, 1, 0.3)], ["int32", "float32", "float64"]
    ):
        yield (
            "Range",
            {name: ints(bound, dtype) for name, bound in zip(["start", "limit", "delta"], bounds, strict=True)},
        )
    yield "ScatterNd", {"indices": ints([1, 0]), "updates": draw(), "shape": ints([2, 2])}
    yield "InvertPermutation", {"x": ints([2, 0, 1])}
    yield "ParallelConcat", {"values": [draw(1, 2), draw(1, 2)], "shape": [2, 2]}
    yield "Pad", {"input": draw(), "paddings": ints(np.zeros((0, 2)))}
    yield "Tile", {"input": draw(), "multiples": ints([])}
    yield "Transpose", {"x": draw(), "perm": ints([])}
    for _ in range(150):
        count = int(RANDOM.integers(1, 5))
        ends = {name: ints(RANDOM.integers(-5, 5, count)) for name in ["begin", "end"]}
        masks = {
            f"{name}_mask": int(RANDOM.integers(16) & RANDOM.integers(16))
            for name in ["begin", "end", "new_axis", "shrink_axis"]
        }
        masks["ellipsis_mask"] = 1 << int(RANDOM.integers(6)) & 15
        yield (
            "StridedSlice",
            {"input": draw(4, 5, 3), "strides": ints(RANDOM.choice([1, 1, 2, -1, -2], count)), **ends, **masks},
        )


def layer_cases() -> Iterator[Case]:
    for a, b, dtype in itertools.product([False, True], [False, True], ["float32", "int32"]):
        yield "MatMul", {"a": draw(3, 3, dtype=dtype), "b": draw(3, 3, dtype=dtype), "transpose_a": a, "transpose_b": b}
        yield "BatchMatMul", {"x": draw(2, 3, 3, dtype=dtype), "y": draw(2, 3, 3, dtype=dtype), "adj_x": a, "adj_y": b}
        yield "BatchMatMulV2", {"x": draw(2, 1, 3, 3), "y": draw(4, 3, 3), "adj_x": a, "adj_y": b}
    yield "MatMul", {"a": draw(2, 0), "b": draw(0, 3)}
    for equation in ["ab,bc->ac", "...a,...a->...", "aa,bc->cab", "AB,Bc->"]:
        yield "Einsum", {"inputs": [draw(3, 3), draw(3, 3)], "equation": equation}
    for equation in ["aa->a", "ab->ba", "a->aa"]:
        yield "Einsum", {"inputs": [draw(*[3] * equation.index("-"))], "equation": equation}
    for labels in [(3, 4), (1, 4)]:
        yield "SoftmaxCrossEntropyWithLogits", {"features": draw(3, 4), "labels": draw(*labels)}
    yield "SparseSoftmaxCrossEntropyWithLogits", {"features": draw(3, 4), "labels": ints([3, 0, 1])}
    yield "LRN", {"input": draw(2, 2, 3, 8)}
    yield "LRN", {"input": draw(2, 2, 3, 8), "depth_radius": 2, "bias": 0.5, "alpha": 0.1, "beta": 0.75}
    for layout, training, op in itertools.product(
        ["NHWC", "NCHW", "NDHWC", "NCDHW"], [False, True], ["FusedBatchNorm", "FusedBatchNormV3"]
    ):
        x = draw(*[3] * len(layout))
        statistics = {"scale": draw(3), "offset": draw(3), "mean": draw(3), "variance": draw(3) + 5}
        for share in [1, 0.25]:
            yield (
                op,
                {"x": x, **statistics, "data_format": layout, "is_training": training, "exponential_avg_factor": share},
            )
    for rank, layout in itertools.product([2, 3, 4, 5], ["NHWC", "NCHW"]):
        yield "BiasAdd", {"value": draw(*[3] * rank), "bias": draw(3), "data_format": layout}


def image_cases() -> Iterator[Case]:
    x = draw(2, 6, 7, 4)
    for padding, stride, dilation in itertools.product(["SAME", "VALID", "EXPLICIT"], [1, 2, 3], [1, 2]):
        volume = {"padding": padding, "strides": [1, 1, stride, 2, 1]}
        plane = {"padding": padding, "strides": [1, stride, stride, 1]}
        padded = plane | ({"explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]} if padding == "EXPLICIT" else {})
        dilated = padded | {"dilations": [1, dilation, 1, 1]}
        for channels in [4, 2]:
            yield "Conv2D", {"input": x, "filter": draw(2, 3, channels, 6), **dilated}
        yield "DepthwiseConv2dNative", {"input": x, "filter": draw(2, 3, 4, 2), **padded}
        sizes = tf.raw_ops.Conv2D(input=x, filter=draw(2, 3, 4, 5), **padded).shape
        for shape in [x.shape, x.shape[1:3]]:
            yield (
                "Conv2DBackpropInput",
                {"input_sizes": ints(shape), "filter": draw(2, 3, 4, 5), "out_backprop": draw(*sizes), **padded},
            )
        yield "Conv3D", {"input": draw(2, 3, 5, 4, 2), "filter": draw(2, 2, 3, 2, 3), **volume}
        yield "MaxPool", {"input": x.astype("int32" if dilation > 1 else "float32"), "ksize": [1, 2, 3, 1], **padded}
        yield "AvgPool", {"value": x, "ksize": [1, 2, 3, 1], **plane}
        for op in ["MaxPool3D", "AvgPool3D"]:
            yield op, {"input": draw(2, 3, 5, 4, 2), "ksize": [1, 2, 2, 3, 1], **volume}
    yield "MaxPool", {"input": x, "ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"}
    yield "Conv2D", {"input": x[:0], "filter": draw(2, 3, 4, 6), "strides": [1] * 4, "padding": "SAME"}
    for op, size, dtype in itertools.product(
        ["ResizeBilinear", "ResizeNearestNeighbor"], [[1, 1], [4, 3], [9, 21], [74, 46]], ["float32", "int32"]
    ):
        for flags in [{}, {"align_corners": True}, {"half_pixel_centers": True}]:
            yield op, {"images": x.astype(dtype), "size": ints(size), **flags}
    yield "DepthToSpace", {"input": draw(2, 2, 3, 8), "block_size": 2}
    yield "SpaceToDepth", {"input": draw(2, 4, 6, 3, dtype="int32"), "block_size": 2}
    for blocks, margins in [([2], [[1, 1]]), ([2, 3], [[0, 0], [2, 0]]), ([1, 1, 2], [[0, 0], [0, 0], [1, 1]])]:
        yield "SpaceToBatchND", {"input": x, "block_shape": ints(blocks), "paddings": ints(margins)}
        yield "BatchToSpaceND", {"input": draw(6, 2, 3, 2), "block_shape": ints(blocks), "crops": ints(margins)}


def run_tensorflow(case: Case, mode: str) -> tuple[bytes, dict[str, Any], dict[str, Any]]:
    """The graph, its inputs and its results."""
    feeds: dict[str, Any] = {}

    def operand(value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
            return [operand(item) for item in value]
        if not isinstance(value, np.ndarray):
            return value
        if mode == "constants" or (mode == "fed" and value.dtype.kind == "i"):
            return tf.constant(value)
        name = f"input{len(feeds)}"
        feeds[name] = value.copy()
        return tf.compat.v1.placeholder(value.dtype, None if mode == "all fed" else value.shape, name)

    with tf.Graph().as_default() as graph:
        getattr(tf.raw_ops, case[0])(name="y", **{key: operand(value) for key, value in case[1].items()})
        results = graph.get_operation_by_name("y").outputs[: 3 if "BatchNorm" in case[0] else None]
        contents = graph.as_graph_def().SerializeToString()
        with tf.compat.v1.Session() as session:
            values = session.run(results, {f"{name}:0": value for name, value in feeds.items()})
    return (
        contents,
        feeds,
        {y.name.removesuffix(":0"): np.asarray(value) for y, value in zip(results, values, strict=True)},
    )


def difference(command: str, folder: Path, contents: bytes, feeds: dict[str, Any], expected: dict[str, Any]) -> str:
    (folder / "model.pb").write_bytes(contents)
    save_file(feeds, folder / "inputs.safetensors")
    arguments = [command, "run", "model.pb", "--threads=1", "--inputs=inputs.safetensors", "-o", "results.safetensors"]
    done = subprocess.run(
        arguments + [f"--output={name}" for name in expected], cwd=folder, capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        return done.stderr.strip() or f"exit status {done.returncode}"
    for name, actual in load_file(folder / "results.safetensors").items():
        wanted = expected[name]
        if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}"
        tolerance = 4e-3 if wanted.dtype == np.float16 else 1e-4
        if not np.allclose(actual, wanted, rtol=tolerance, atol=tolerance, equal_nan=True):
            return f"{name} is {actual.ravel()[:6]}, not {wanted.ravel()[:6]}"
    return ""


def main() -> int:
    command, only = str(Path(sys.argv[1]).resolve()), sys.argv[2:]
    families = [elementwise_cases, reduction_cases, shape_cases, layer_cases, image_cases]
    matched, failed, ops = 0, 0, set()
    with tempfile.TemporaryDirectory() as folder:
        for case in [case for family in families for case in family() if not only or case[0] in only]:
            for mode in ["constants", "fed", "all fed"]:
                try:
                    reference = run_tensorflow(case, mode)
                except (TypeError, ValueError, tf.errors.OpError):
                    break  # TensorFlow itself refuses these arguments.
                if not reference[2]:
                    break
                ops.add(case[0])
                if problem := difference(command, Path(folder), *reference):
                    shown = {
                        key: f"{value.dtype}{value.shape}" if isinstance(value, np.ndarray) else value
                        for key, value in case[1].items()
                    }
                    print(f"{case[0]}, {mode}, {shown}: {problem}", flush=True)
                matched, failed = matched + (not problem), failed + bool(problem)
    print(f"{matched} of {matched + failed} graphs match, over {len(ops)} op types")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
