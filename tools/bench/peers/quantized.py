"""Compare the command DODIFF with ONNX Runtime on small models that ONNX Runtime's quantisers write.

    quantized.py DODIFF

Each model is run as it is, and once more on ONNX Runtime after dodiff has converted it. A line gives both differences,
relative to the largest result. Where results are rounded to codes, a tie may move one of them by a step.
"""

import itertools
import logging
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import DefaultWeightOnlyQuantConfig, MatMulNBitsQuantizer
from safetensors.numpy import load_file, save_file

Arrays = dict[str, Any]
Case = tuple[str, onnx.ModelProto, Arrays, float]
random = np.random.default_rng(0)
node = helper.make_node


def reals(*shape: int) -> Any:
    return random.standard_normal(shape).astype(np.float32)


def model_of(nodes: list[onnx.NodeProto], inputs: Arrays, stored: Arrays, result: int = TensorProto.FLOAT) -> Any:
    graph = helper.make_graph(
        nodes,
        "model",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for k, v in inputs.items()
        ],
        [helper.make_tensor_value_info("y", result, None)],
        [numpy_helper.from_array(value, name) for name, value in stored.items()],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def language_model(rows: int, dtype: Any = np.float32) -> tuple[Any, Arrays]:
    inputs = {"x": random.integers(0, 90, (1, rows))}
    stored = {"table": reals(90, 160), "w": reals(160, 70) / 10, "b": reals(70)}
    nodes = [node("Gather", ["table", "x"], ["h"]), node("MatMul", ["h", "w"], ["p"]), node("Add", ["p", "b"], ["y"])]
    result = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return model_of(nodes, inputs, {k: v.astype(dtype) for k, v in stored.items()}, result), inputs


def weight_only_cases() -> Iterator[Case]:
    kinds = [(QuantFormat.QOperator, bits, level) for bits, level in [(4, 0), (4, 4), (8, 0), (8, 4), (2, 0)]]
    kinds.append((QuantFormat.QDQ, 4, 0))
    for (form, bits, level), symmetric, (rows, block) in itertools.product(kinds, (True, False), [(1, 32), (9, 64)]):
        model, inputs = language_model(rows)
        ops = ("MatMul", "Gather") if (form, bits) == (QuantFormat.QOperator, 4) else ("MatMul",)
        config = DefaultWeightOnlyQuantConfig(block, symmetric, level, form, ops, bits=bits)
        quantizer = MatMulNBitsQuantizer(model, bits, algo_config=config)
        quantizer.process()
        yield f"{form} bits={bits} level={level} symmetric={symmetric} rows={rows}", quantizer.model.model, inputs, 1e-5
    model, inputs = language_model(3, np.float16)
    quantizer = MatMulNBitsQuantizer(model, block_size=32)
    quantizer.process()
    yield "float16", quantizer.model.model, inputs, 2e-3


def written_cases() -> Iterator[Case]:
    """Forms that other tools write."""

    def codes(*shape: int) -> Any:
        return random.integers(0, 256, shape, np.uint8)

    # ONNX Runtime 1.24 ignores the padding after an odd number of 4-bit zero points, so a row has four blocks.
    for bits, has_zeros in itertools.product((4, 8), (False, True)):
        inputs = {"x": np.array([[3, -1], [0, 3]])}
        stored = {"w": codes(80, 16 * bits), "s": reals(80, 4)} | ({"z": codes(80, bits // 2)} if has_zeros else {})
        names = ["w", "x", *list(stored)[1:]]
        gather = node("GatherBlockQuantized", names, ["y"], domain="com.microsoft", bits=bits, block_size=32)
        yield f"uint8 table bits={bits} zeros={has_zeros}", model_of([gather], inputs, stored), inputs, 1e-6
    inputs = {"x": reals(2, 64)}
    extras: Arrays = {"z": reals(70, 2) + 8, "g": random.integers(0, 2, 64, np.int32), "b": reals(70)}
    for names in (["z"], ["", "g"], ["", "", "b"]):
        stored = {"w": codes(70, 2, 16), "s": reals(140)} | {name: extras[name] for name in names if name}
        product = node("MatMulNBits", ["x", "w", "s", *names], ["y"], domain="com.microsoft", K=64, N=70, block_size=32)
        yield f"MatMulNBits with {names[-1]}", model_of([product], inputs, stored), inputs, 1e-5
    inputs = {"x": codes(4, 5)}
    stored = {
        "c": reals(5) > 0,
        "s": np.array(0.3, np.float32),
        "t": np.array(0.7, np.float32),
        "z": codes(),
        "w": codes(5),
    }
    choice = node("QLinearWhere", ["c", "x", "s", "z", "w", "t", "z", "t", "z"], ["y"], domain="com.microsoft")
    yield "a choice", model_of([choice], inputs, stored, TensorProto.UINT8), inputs, 1e-2


def optimized(path: Path) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path.with_name("optimized.onnx"))
    onnxruntime.InferenceSession(path, options)
    return onnx.load(options.optimized_model_filepath)


def dynamic_cases(path: Path) -> Iterator[Case]:
    inputs = {"x": reals(5, 2, 80)}
    nodes = [node("MatMul", ["x", "v"], ["p"]), node("MatMul", ["x", "w"], ["q"]), node("Mul", ["p", "q"], ["y"])]
    shared = model_of(nodes, inputs, {"v": reals(80, 70), "w": reals(80, 70)})
    weights = {"w": reals(1, 64, 80) / 10, "r": reals(1, 64, 16) / 4, "b": reals(1, 128)}
    recurrent = model_of([node("LSTM", ["x", "w", "r", "b"], ["y"], "lstm", hidden_size=16)], inputs, weights)
    models = [(*language_model(1), 1e-5), (shared, inputs, 1e-5), (recurrent, inputs, 3e-2)]
    for (model, given, tolerance), kind, each in itertools.product(
        models, (QuantType.QInt8, QuantType.QUInt8), (False, True)
    ):
        onnx.save(model, path)
        quantization.quantize_dynamic(path, path, weight_type=kind, per_channel=each)
        yield f"dynamic {kind} per_channel={each}", onnx.load(path), given, tolerance
        yield "the same, optimised", optimized(path), given, tolerance


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, inputs: Arrays) -> None:
        self.batches = iter([inputs])

    def get_next(self) -> Arrays | None:
        return next(self.batches, None)


def static_cases(path: Path) -> Iterator[Case]:
    inputs = {"x": reals(2, 3, 8, 8)}
    nodes = [
        node("Conv", ["x", "k"], ["c"], pads=[1, 1, 1, 1]),
        node("LeakyRelu", ["c"], ["l"], alpha=0.2),
        node("Sigmoid", ["c"], ["s"]),
        node("Mul", ["l", "s"], ["m"]),
        node("Add", ["m", "c"], ["a"]),
        node("Concat", ["a", "s"], ["j"], axis=1),
        node("AveragePool", ["j"], ["p"], kernel_shape=[2, 2], strides=[2, 2]),
        node("GlobalAveragePool", ["p"], ["g"]),
        node("Flatten", ["g"], ["f"]),
        node("Gemm", ["f", "v", "b"], ["h"], transB=1),
        node("MatMul", ["h", "w"], ["o"]),
        node("Softmax", ["o"], ["y"]),
    ]
    stored = {"k": reals(6, 3, 3, 3) / 4, "v": reals(9, 12), "b": reals(9), "w": reals(9, 5) / 4}
    for form, kind, each in itertools.product(QuantFormat, (QuantType.QInt8, QuantType.QUInt8), (False, True)):
        onnx.save(model_of(nodes, inputs, stored), path)
        quantization.quantize_static(path, path, Calibration(inputs), form, activation_type=kind, per_channel=each)
        yield f"static {form} {kind} per_channel={each}", onnx.load(path), inputs, 2e-2


def on_onnxruntime(path: Path, inputs: Arrays) -> Any:
    # Its optimiser would round the inputs of products that the model does not.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(["y"], inputs)[0].astype(np.float32)


def agrees(dodiff: str, folder: Path, case: Case) -> bool:
    name, model, inputs, tolerance = case
    path, converted, tensors = folder / "model.onnx", folder / "converted.onnx", folder / "tensors.safetensors"
    onnx.save(model, path)
    out = folder / "results.safetensors"
    save_file(inputs, tensors)
    expected = on_onnxruntime(path, inputs)
    for arguments in (["run", path, "--inputs", tensors, "-o", out], ["convert", path, "-o", converted]):
        if subprocess.run([dodiff, *map(str, arguments)], check=False, stdout=subprocess.DEVNULL).returncode != 0:
            print(f"FAILED {name}")
            return False
    results = load_file(out)["y"], on_onnxruntime(converted, inputs)
    errors = [float(abs(result - expected).max() / abs(expected).max()) for result in results]
    is_close = all(error <= tolerance for error in errors)
    ops = sorted({each.op_type for each in model.graph.node if each.domain})
    print("ok" if is_close else "FAILED", f"{errors[0]:.0e} {errors[1]:.0e}", name, *ops)
    return is_close


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    command = sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "draft.onnx")
        cases = itertools.chain(weight_only_cases(), written_cases(), dynamic_cases(draft), static_cases(draft))
        verdicts = [agrees(command, Path(scratch), case) for case in cases]
    sys.exit(0 if all(verdicts) else 1)
