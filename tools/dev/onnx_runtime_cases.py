"""Write one model with ONNX Runtime's own ops, its inputs, and the results that ONNX Runtime gives for them.

    onnx_runtime_cases.py graph_tests/formats/samples

The test graph_tests/formats/onnx/contrib_test.cpp reads the three files.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper
from safetensors.numpy import save_file

Array = NDArray[Any]
RANDOM = np.random.default_rng(0)


def reals(*shape: int) -> Array:
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def ints(values: object, dtype: type = np.int32) -> Array:
    return np.array(values, dtype)


class Cases:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: dict[str, Array] = {}

    def add(self, op: str, inputs: list[Array | None], outputs: tuple[int, ...] = (0,), **attributes: Any) -> None:
        case = f"{op}{len(self.nodes)}"
        names = ["" if value is None else f"{case}.in{i}" for i, value in enumerate(inputs)]
        self.inputs |= {name: value for name, value in zip(names, inputs, strict=True) if value is not None}
        results = [f"{case}.out{i}" if i in outputs else "" for i in range(max(outputs) + 1)]
        domain = "" if op == "SimplifiedLayerNormalization" else "com.microsoft"
        self.nodes.append(helper.make_node(op, names, results, domain=domain, **attributes))

    def model(self) -> onnx.ModelProto:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in self.inputs.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for node in self.nodes for name in node.output if name]
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph(self.nodes, "cases", inputs, outputs)
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def add_layers(cases: Cases) -> None:
    x, row = reals(2, 3, 4), reals(4)
    cases.add("Gelu", [x])
    cases.add("BiasGelu", [x, row])
    cases.add("FastGelu", [x])
    cases.add("FastGelu", [x, row])
    cases.add("QuickGelu", [x], alpha=1.702)
    cases.add("QuickGelu", [x], alpha=1.0)
    cases.add("SimplifiedLayerNormalization", [x, reals(3, 4)], (0, 1), axis=1, epsilon=0.1)
    cases.add("SkipLayerNormalization", [x, reals(2, 3, 4), row])
    cases.add("SkipLayerNormalization", [x, reals(3, 4), row, reals(4), reals(4)], (0, 3), epsilon=0.1)
    cases.add("SkipSimplifiedLayerNormalization", [x, reals(1, 3, 4), row, reals(4)], (0, 3), epsilon=0.1)
    tokens, flags = ints([[4, 0, 2], [1, 1, 3]]), ints([[1, 1, 1], [1, 0, 0]])
    tables = [reals(5, 4), reals(6, 4)]
    cases.add("EmbedLayerNormalization", [tokens, flags, *tables, reals(2, 4), row, reals(4), flags], (0, 1, 2))
    cases.add("EmbedLayerNormalization", [tokens, None, *tables, None, row, row, None, ints([[5, 3, 1]])], (0, 1))
    cases.add("FusedMatMul", [x, reals(2, 5, 3)], transA=1, transB=1, alpha=0.5)
    cases.add("FusedMatMul", [reals(3, 2, 4), reals(5, 2, 4)], transBatchA=1, transBatchB=1, transB=1)
    gemm = [reals(3, 4), reals(2, 4), reals(2)]
    cases.add("FusedGemm", [*gemm], transB=1, beta=0.5, activation="Relu")
    cases.add("FusedGemm", [*gemm], transB=1, activation="LeakyRelu", activation_alpha=0.3)
    cases.add("FusedGemm", [*gemm], transB=1, activation="Selu", activation_alpha=0.3, activation_gamma=2.0)
    conv = [reals(1, 2, 4, 4), reals(2, 2, 3, 3), reals(2)]
    cases.add("FusedConv", [*conv, reals(1, 2, 4, 4)], pads=[1, 1, 1, 1], activation="Relu")
    cases.add("FusedConv", [*conv], activation="Clip", activation_params=[-0.2, 0.4])
    cases.add("FusedConv", [*conv], activation="HardSigmoid", activation_params=[0.3, 0.4])


def add_attention(cases: Cases) -> None:
    x, tables = reals(2, 3, 8), [reals(9, 2), reals(9, 2)]
    places = ints([[4, 0, 2], [8, 1, 3]], np.int64)
    cases.add("RotaryEmbedding", [x, ints([2], np.int64), *tables])
    cases.add("RotaryEmbedding", [reals(2, 2, 3, 4), places, *tables], interleaved=1)
    cases.add("RotaryEmbedding", [reals(2, 3, 12), places, *tables], num_heads=2, rotary_embedding_dim=4)

    projection = [x, reals(8, 24), reals(24)]
    flags = ints([[1, 1, 0], [0, 1, 1]])
    for mask in (None, ints([3, 1]), ints([3, 2, 1, 0]), flags, ints([np.tri(3), np.eye(3)])):
        cases.add("Attention", [*projection, mask], num_heads=2)
    cases.add("Attention", [*projection, None, reals(2, 2, 2, 2, 4)], (0, 1), num_heads=2, unidirectional=1)
    cases.add(
        "Attention",
        [x, reals(8, 12), reals(12), flags, None, reals(1, 2, 3, 3)],
        num_heads=2,
        qkv_hidden_sizes=[2, 2, 8],
        scale=0.3,
        mask_filter_value=-2.0,
    )

    three = [x, reals(2, 3, 8), reals(2, 3, 8)]
    past = [reals(2, 2, 2, 4), reals(2, 2, 2, 4)]
    cases.add("MultiHeadAttention", [x, reals(2, 5, 8), reals(2, 5, 4), reals(20), ints([5, 2])], num_heads=2)
    cases.add("MultiHeadAttention", [*three, None, flags, reals(2, 2, 3, 3)], num_heads=2, scale=0.7)
    cases.add("MultiHeadAttention", [*three, reals(24), None, None, *past], (0, 1, 2), num_heads=2, unidirectional=1)
    cases.add("MultiHeadAttention", [x, *past, reals(24)], num_heads=2)


def add_group_query_attention(cases: Cases) -> None:
    def add(
        length: int, held: list[int], capacity: int, *extra: Array | None, packed: bool = False, **more: Any
    ) -> None:
        batch = len(held)
        past = [reals(batch, 2, capacity, 16) for _ in range(2)]
        for cache in past:
            for sample, count in enumerate(held):
                cache[sample, :, count:] = 0
        new: list[Array | None] = [reals(batch, length, 128), None, None]
        if not packed:
            new = [reals(batch, length, width) for width in (64, 32, 32)]
        lengths = [ints(held) + np.int32(length - 1), ints(max(held) + length)]
        inputs = [*new, *(past if capacity > 0 else [None, None]), *lengths, *extra]
        cases.add("GroupQueryAttention", inputs, (0, 1, 2), num_heads=4, kv_num_heads=2, **more)

    tables = [reals(8, 8), reals(8, 8)]
    add(3, [0], 0, *tables, do_rotary=1)
    add(4, [0], 5, packed=True, local_window_size=2)
    add(1, [3, 1], 3, *tables, packed=True, do_rotary=1, rotary_interleaved=1)
    add(1, [3], 5, scale=0.4, local_window_size=2)
    add(2, [2], 2, *tables, ints([[6, 1]], np.int64), reals(1, 1, 2, 4), do_rotary=1)
    add(1, [2], 2, None, None, None, None, reals(4), softcap=0.5)
    add(2, [0], 0, smooth_softmax=1)


def add_quantized(cases: Cases) -> None:
    def codes(*shape: int, dtype: type = np.uint8) -> Array:
        return RANDOM.integers(0, 120, shape).astype(dtype)

    def scales(*shape: int) -> Array:
        return RANDOM.uniform(0.005, 0.01, shape).astype(np.float32)

    projection = [codes(2, 3, 8), codes(8, 24, dtype=np.int8), reals(24), scales()]
    by_tensor = [scales(), ints([3, 2]), codes(), codes(dtype=np.int8)]
    cases.add("QAttention", [*projection, *by_tensor], num_heads=2)
    by_column = [scales(24), None, codes(), codes(24, dtype=np.int8), reals(2, 2, 2, 2, 4)]
    cases.add("QAttention", [*projection, *by_column], (0, 1), num_heads=2, unidirectional=1)

    tokens, flags = ints([[4, 0, 2], [1, 1, 3]]), ints([[1, 1, 1], [1, 0, 0]])
    tables = [codes(5, 4), codes(6, 4), codes(2, 4), codes(4), codes(4)]
    settings = [*(scales() for _ in tables), *(codes() for _ in tables)]
    cases.add("QEmbedLayerNormalization", [tokens, flags, *tables, flags, *settings], (0, 1), epsilon=1e-3)

    for kind, (rows, columns) in enumerate([(5, 7), (4, 16)]):
        count = rows * columns
        weights = [(np.arange((count + 1) // 2) * 31 % 256).astype(np.uint8), reals((count + 15) // 16)]
        cases.add("MatMulBnb4", [reals(2, 3, columns), *weights], N=rows, K=columns, block_size=16, quant_type=kind)


def main(folder: Path) -> None:
    cases = Cases()
    add_layers(cases)
    add_attention(cases)
    add_group_query_attention(cases)
    add_quantized(cases)
    model = cases.model()
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, cases.inputs)
    onnx.save(model, folder / "contrib_ops.onnx")
    save_file(cases.inputs, folder / "contrib_ops_inputs.safetensors")
    names = [output.name for output in model.graph.output]
    save_file(dict(zip(names, results, strict=True)), folder / "contrib_ops_results.safetensors")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
