"""The ops and arguments that compare_tensorflow.py tries. TensorFlow refuses some of them, and those are left out."""

import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

Case = tuple[str, dict[str, Any]]
RANDOM = np.random.default_rng(0)
EDGES = np.array([0, 1, -1, 0.5, -2.5, 6, 50, -50, np.inf, -np.inf, np.nan], "float32")
UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Identity IsFinite IsInf
    IsNan L2Loss LeakyRelu Log Log1p Neg OnesLike Rank Reciprocal Relu Relu6 Round Rsqrt Selu Shape Sigmoid Sign Sin
    Sinh Size Softplus Softsign Sqrt Square StopGradient Tan Tanh Where ZerosLike Softmax LogSoftmax Squeeze
    Digamma Inv Lgamma Rint Snapshot"""
BINARY = """Add AddV2 Atan2 Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Maximum Minimum Mul NotEqual
    Pow RealDiv SquaredDifference Sub LogicalAnd LogicalOr Div Mod SigmoidGrad TanhGrad TruncateDiv TruncateMod"""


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
        # TensorFlow gives NaN for softsign of infinity and digamma of 0, where dodiff gives their limits.
        if dtype == "float32" and op not in ["Softmax", "LogSoftmax", "Softsign", "Digamma"]:
            yield op, {argument: EDGES}
    for op, dtype in itertools.product(BINARY.split(), types):
        y = draw(4, 1, dtype=dtype)
        y = np.abs(y) if op == "Pow" else np.where(y == 0, np.ones_like(y), y)
        first, second = list(inspect.signature(getattr(tf.raw_ops, op)).parameters)[:2]
        yield op, {first: draw(*(y.shape if "Grad" in op else (2, 1, 3)), dtype=dtype), second: y}
        if dtype == "float32" and "Grad" not in op:
            yield op, {"x": draw(0, 1, 3), "y": y}
            yield op, {"x": draw(), "y": draw()}
            yield op, {"x": EDGES[:, None], "y": EDGES}
    for source, target in itertools.product(types, types):
        yield "Cast", {"x": np.abs(draw(5, dtype=source)), "DstT": target}
    yield "Cast", {"x": draw(9, dtype="float64"), "DstT": "float32", "Truncate": True}
    for op, size in itertools.product(["Equal", "NotEqual"], [1, 2, 3]):
        yield op, {"x": draw(2), "y": draw(size), "incompatible_shape_error": False}
    yield "ClipByValue", {"t": draw(2, 3), "clip_value_min": draw(2, 3) - 4, "clip_value_max": draw(2, 3) + 4}
    yield "ShapeN", {"input": [draw(2), draw(0, 3)], "out_type": "int64"}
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
        ["Sum", "Mean", "Prod", "Max", "Min", "All", "Any", "EuclideanNorm"], [(2, 3, 4), (2, 0, 3), ()], [False, True]
    ):
        for axes, dtype in itertools.product(
            [[], 1, [-1, 0], [[2], [0]]], ["bool"] if op[0] == "A" else ["float32", "int32"]
        ):
            yield op, {"input": draw(*shape, dtype=dtype), "axis": ints(axes), "keep_dims": keep}
    for op, axis, dtype in itertools.product(["ArgMax", "ArgMin"], [0, -1], ["float32", "int32", "bool"]):
        yield op, {"input": draw(3, 4, dtype=dtype), "dimension": ints(axis), "output_type": "int32"}
        yield op, {"input": draw(0, 4, dtype=dtype), "dimension": ints(axis, "int64")}
        yield op, {"input": draw(3, 9, dtype=dtype), "dimension": ints(axis, "int16"), "output_type": "int16"}
    for op, exclusive, reverse in itertools.product(["Cumsum", "Cumprod"], [False, True], [False, True]):
        for x in [draw(3, 4), draw(2, 3, dtype="int32"), draw(0, 2)]:
            yield op, {"x": x, "axis": ints(-2), "exclusive": exclusive, "reverse": reverse}


def shape_cases() -> Iterator[Case]:
    for x in [draw(2, 3, 4), draw(2, 0, 4), draw(0, 3, 4, dtype="int32"), draw(2, 3, 4, dtype="bool")]:
        for axis in [0, 1, -1]:
            yield "ConcatV2", {"values": [x, x[:, :1], x], "axis": ints(axis)}
            yield "Concat", {"concat_dim": ints(axis), "values": [x, x[:, :1]]}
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
        strays = ints([[1, 2], [2, 0], [0, -1], [0, 3], [0, 0]])
        yield "GatherNd", {"params": x, "indices": strays, "bad_indices_policy": "IGNORE"}
        updates = {"updates": draw(5, 4, dtype=x.dtype.name), "shape": ints(x.shape)}
        yield "ScatterNd", {"indices": strays, **updates, "bad_indices_policy": "IGNORE"}
        for multiples in [[2, 1, 3], [1, 0, 1]]:
            yield "Tile", {"input": x, "multiples": ints(multiples)}
        for below, above in [(0, -1), (1, 0), (-1, -1)]:
            yield "MatrixBandPart", {"input": x, "num_lower": ints(below, "int64"), "num_upper": ints(above, "int64")}
        for k in [0, 1, 3]:
            yield "TopKV2", {"input": x, "k": ints(k)}
        yield "TopKV2", {"input": x, "k": ints(2, "int16"), "index_type": "int64"}
        yield "Where", {"condition": x}
        yield "Size", {"input": x, "out_type": "int64"}
        yield "Squeeze", {"input": x[None, :, :1]}
        yield "Slice", {"input": x, "begin": ints(x.shape), "size": ints([0, -1, 0])}
        yield "Split", {"axis": ints(1), "value": x, "num_split": 1}
        yield "SplitV", {"value": x, "size_splits": ints([1, 3]), "axis": ints(2), "num_split": 2}
        yield "UnsortedSegmentSum", {"data": x, "segment_ids": ints(1), "num_segments": ints(3)}
        yield "StridedSlice", {"input": x, "begin": ints([1, 0]), "end": ints([0, 2]), "strides": ints([1, 1])}
        yield "StridedSlice", {"input": x, "begin": ints([]), "end": ints([]), "strides": ints([])}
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
    yield (
        "OneHot",
        {"indices": ints([[2], [0]], "uint8"), "depth": ints(3), "axis": 1}
        | {
            "on_value": np.array(True),
            "off_value": np.array(False),
        },
    )
    for sizes in [ints([]), ints(-1), ints([1, 1])]:
        yield "Reshape", {"tensor": draw(1), "shape": sizes}
        yield "Fill", {"dims": ints(np.abs(sizes)), "value": draw()}
        yield "BroadcastTo", {"input": draw(), "shape": ints(np.abs(sizes))}
    yield "Pack", {"values": [draw(), draw()]}
    yield "Unpack", {"value": draw(2), "num": 2}
    yield "ExpandDims", {"input": draw(), "axis": ints(-1)}
    yield "ReverseV2", {"tensor": draw(), "axis": ints([])}
    yield "Slice", {"input": draw(), "begin": ints([]), "size": ints([])}
    yield "MirrorPad", {"input": draw(), "paddings": ints(np.zeros((0, 2))), "mode": "REFLECT"}
    yield (
        "GatherV2",
        {"params": draw(2, 3, 4, 2), "indices": ints(np.ones((2, 3, 5))), "axis": ints(3), "batch_dims": 2},
    )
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
    yield "BatchMatMulV3", {"x": draw(2, 3, 3, dtype="int8"), "y": draw(3, 2, dtype="uint8"), "Tout": "int32"}
    yield "MatMul", {"a": draw(2, 0), "b": draw(0, 3)}
    for equation in ["ab,bc->ac", "...a,...a->...", "aa,bc->cab", "AB,Bc->"]:
        yield "Einsum", {"inputs": [draw(3, 3), draw(3, 3)], "equation": equation}
    for equation in ["aa->a", "ab->ba", "a->aa", "ab->baba", "aab->ab", "->"]:
        yield "Einsum", {"inputs": [draw(*[3] * equation.index("-"))], "equation": equation}
    for labels in [(3, 4), (1, 4)]:
        yield "SoftmaxCrossEntropyWithLogits", {"features": draw(3, 4), "labels": draw(*labels)}
    yield "SparseSoftmaxCrossEntropyWithLogits", {"features": draw(3, 4), "labels": ints([3, 0, 1])}
    yield "LRN", {"input": draw(2, 2, 3, 8)}
    yield "LRN", {"input": draw(2, 2, 3, 8), "depth_radius": 2, "bias": 0.5, "alpha": 0.1, "beta": 0.75}
    for layout, training, op in itertools.product(
        ["NHWC", "NCHW", "NDHWC", "NCDHW"], [False, True], ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]
    ):
        x = draw(*[3] * len(layout))
        statistics = {"scale": draw(3), "offset": draw(3), "mean": draw(3), "variance": draw(3) + 5}
        for share in [1, 0.25]:
            yield (
                op,
                {"x": x, **statistics, "data_format": layout, "is_training": training, "exponential_avg_factor": share},
            )
        if training:
            none = {"mean": draw(0), "variance": draw(0)}
            yield op, {"x": x.astype("float16"), **statistics, **none, "data_format": layout, "epsilon": 0.5}
    for rank, layout in itertools.product([2, 3, 4, 5], ["NHWC", "NCHW"]):
        yield "BiasAdd", {"value": draw(*[3] * rank), "bias": draw(3), "data_format": layout}


def matrix_cases() -> Iterator[Case]:
    a, b = draw(2, 3, 3) + 9 * np.eye(3, dtype="float32"), draw(2, 3, 4)
    for op in ["Cholesky", "LogMatrixDeterminant", "MatrixDeterminant", "MatrixDiagPart"]:
        yield op, {"input": a}
    for adjoint in [False, True]:
        yield "MatrixInverse", {"input": a, "adjoint": adjoint}
        yield "MatrixSolve", {"matrix": a, "rhs": b, "adjoint": adjoint}
        for lower in [False, True]:
            yield "MatrixTriangularSolve", {"matrix": a, "rhs": b, "adjoint": adjoint, "lower": lower}
    yield "Cross", {"a": a, "b": draw(2, 3, 3)}
    yield "Diag", {"diagonal": draw(2, 3)}
    yield "DiagPart", {"input": draw(2, 3, 2, 3)}
    yield "MatrixDiag", {"diagonal": b}
    yield "MatrixSetDiag", {"input": b, "diagonal": draw(2, 3)}


def color_cases() -> Iterator[Case]:
    images, amount = np.abs(draw(2, 4, 5, 3)) / 4, np.array(0.3, "float32")
    yield "RGBToHSV", {"images": images}
    yield "HSVToRGB", {"images": images}
    yield "AdjustHue", {"images": images, "delta": amount}
    yield "AdjustSaturation", {"images": images, "scale": amount}
    yield "AdjustContrastv2", {"images": images, "contrast_factor": amount}


def image_cases() -> Iterator[Case]:
    x = draw(2, 6, 7, 4)
    for padding, stride, dilation in itertools.product(["SAME", "VALID", "EXPLICIT"], [1, 2, 3], [1, 2]):
        volume = {"padding": padding, "strides": [1, 1, stride, 2, 1]}
        plane = {"padding": padding, "strides": [1, stride, stride, 1]}
        padded = plane | ({"explicit_paddings": [0, 0, 1, 0, 2, 1, 0, 0]} if padding == "EXPLICIT" else {})
        dilated = padded | {"dilations": [1, dilation, 1, 1]}
        for channels in [4, 2]:
            yield "Conv2D", {"input": x, "filter": draw(2, 3, channels, 6), **dilated}
        yield "DepthwiseConv2dNative", {"input": x, "filter": draw(2, 3, 4, 2), **dilated}
        sizes = tf.raw_ops.Conv2D(input=x, filter=draw(2, 3, 4, 5), **dilated).shape
        for shape in [x.shape, x.shape[1:3]]:
            yield (
                "Conv2DBackpropInput",
                {"input_sizes": ints(shape), "filter": draw(2, 3, 4, 5), "out_backprop": draw(*sizes), **dilated},
            )
        solid = {"filter": draw(2, 2, 3, 2, 3), **volume}
        yield "Conv3D", {"input": draw(2, 3, 5, 4, 2), **solid, "dilations": [1, dilation, 1, 1, 1]}
        if padding != "EXPLICIT":
            back = draw(*tf.raw_ops.Conv3D(input=draw(2, 3, 5, 4, 2), **solid).shape)
            yield "Conv3DBackpropInputV2", {"input_sizes": ints([2, 3, 5, 4, 2]), "out_backprop": back, **solid}
        yield "MaxPool", {"input": x.astype("int32" if dilation > 1 else "float32"), "ksize": [1, 2, 3, 1], **padded}
        yield "AvgPool", {"value": x, "ksize": [1, 2, 3, 1], **plane}
        for op in ["MaxPool3D", "AvgPool3D"]:
            yield op, {"input": draw(2, 3, 5, 4, 2), "ksize": [1, 2, 2, 3, 1], **volume}
    yield "MaxPool", {"input": x, "ksize": [1, 1, 1, 2], "strides": [1, 1, 1, 2], "padding": "VALID"}
    for padding, stride in itertools.product(["SAME", "VALID"], [1, 3]):
        wide = {"padding": padding, "strides": [1, stride, stride, 1]}
        yield "Conv2D", {"input": x, "filter": draw(7, 2, 4, 3), **wide}
        yield "MaxPool", {"input": x, "ksize": [1, 7, 1, 1], **wide}
        yield "AvgPool", {"value": x, "ksize": [1, 7, 8, 1], **wide}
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


def changed(case: Case, change: Callable[[Any], Any]) -> Case:
    """The case with each of its tensors changed."""

    def apply(value: Any) -> Any:
        if isinstance(value, list):
            return [apply(item) for item in value]
        return change(value) if isinstance(value, np.ndarray) else value

    return case[0], {key: apply(value) for key, value in case[1].items()}


def tensors_of(case: Case) -> list[Any]:
    found: list[Any] = []
    changed(case, found.append)
    return found


def retyped(case: Case, source: str, target: str) -> Case:
    def convert(x: Any) -> Any:
        return np.asarray(np.abs(x) if target.startswith("u") else x).astype(target) if x.dtype == source else x

    return changed(case, convert)


def emptied(case: Case, size: int) -> Case:
    """Every axis of that size becomes empty."""
    return changed(case, lambda x: x[(*(slice(0 if length == size else None) for length in x.shape), ...)])


def variants(case: Case) -> Iterator[Case]:
    """The case in other types, and with empty tensors."""
    tensors = tensors_of(case)
    reals = [x for x in tensors if x.dtype == "float32"]
    if any(x.dtype == "int32" for x in tensors):
        yield retyped(case, "int32", "int64")
    if reals and all(np.isfinite(x).all() for x in reals) and case[0] not in UNARY.split() + BINARY.split():
        for dtype in ["float64", "float16", "int64", "int16", "uint8"]:
            yield retyped(case, "float32", dtype)
    for size in sorted({size for x in tensors for size in x.shape} - {0}):
        variant = emptied(case, size)
        # TensorFlow takes some windows that have no cell, or no channel, or that lie wholly in the padding.
        is_padded = "explicit_paddings" in case[1] and size != len(tensors[0])
        lacks_channels = "filter" in case[1] and size == tensors[0].shape[-1]
        if variant[1].get("filter", draw()).size > 0 and not is_padded and not lacks_channels:
            yield variant


def all_cases() -> list[Case]:
    families = [elementwise_cases, reduction_cases, shape_cases, layer_cases, matrix_cases, color_cases, image_cases]
    return [case for family in families for case in family()]
