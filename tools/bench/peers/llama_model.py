"""A Llama-like model of 143M parameters with random weights, and its files for ONNX Runtime and llama.cpp.

The ONNX files have the inputs and outputs that Hugging Face's exporter gives a decoder with a cache.
"""

import struct
from pathlib import Path

import torch
from torch import Tensor, nn

VOCABULARY, WIDTH, HIDDEN, LAYERS, HEADS, KEY_HEADS, FEATURES = 32000, 768, 2048, 15, 12, 4, 64


class RmsNorm(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(1 + 0.1 * torch.randn(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5))


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + torch.cat((-x[..., FEATURES // 2 :], x[..., : FEATURES // 2]), -1) * sin


def repeat_heads(x: Tensor) -> Tensor:
    batch, _, length, _ = x.shape
    return (
        x[:, :, None]
        .expand(batch, KEY_HEADS, HEADS // KEY_HEADS, length, FEATURES)
        .reshape(batch, HEADS, length, FEATURES)
    )


class Layer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.attn_norm, self.ffn_norm = RmsNorm(), RmsNorm()
        self.attn_q, self.attn_output = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2))
        self.attn_k, self.attn_v = (nn.Linear(WIDTH, KEY_HEADS * FEATURES, bias=False) for _ in range(2))
        self.ffn_gate, self.ffn_up = (nn.Linear(WIDTH, HIDDEN, bias=False) for _ in range(2))
        self.ffn_down = nn.Linear(HIDDEN, WIDTH, bias=False)

    def forward(self, x: Tensor, cos: Tensor, sin: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        batch, length, _ = x.shape
        h = self.attn_norm(x)
        query, key, value = (
            project(h).view(batch, length, -1, FEATURES).transpose(1, 2)
            for project in (self.attn_q, self.attn_k, self.attn_v)
        )
        key, value = torch.cat((past[0], rotate(key, cos, sin)), 2), torch.cat((past[1], value), 2)
        scores = rotate(query, cos, sin) @ repeat_heads(key).transpose(2, 3) * FEATURES**-0.5 + mask
        heads = scores.softmax(-1) @ repeat_heads(value)
        x = x + self.attn_output(heads.transpose(1, 2).reshape(batch, length, WIDTH))
        h = self.ffn_norm(x)
        return x + self.ffn_down(nn.functional.silu(self.ffn_gate(h)) * self.ffn_up(h)), key, value


class Llama(nn.Module):
    """Its parameters have llama.cpp's names."""

    def __init__(self) -> None:
        super().__init__()
        self.token_embd = nn.Embedding(VOCABULARY, WIDTH)
        self.blk = nn.ModuleList(Layer() for _ in range(LAYERS))
        self.output_norm = RmsNorm()
        self.output = nn.Linear(WIDTH, VOCABULARY, bias=False)

    def forward(self, tokens: Tensor, attention_mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        angles = positions[:, None, :, None].float() * 1e4 ** (-torch.arange(0, FEATURES, 2) / FEATURES)
        angles = torch.cat((angles, angles), -1)
        is_later = torch.arange(attention_mask.shape[1]) > positions[:, None, :, None]
        mask = torch.where(is_later | (attention_mask[:, None, None] == 0), torch.finfo(torch.float32).min, 0.0)
        x, cos, sin, present = self.token_embd(tokens), angles.cos(), angles.sin(), []
        for i, layer in enumerate(self.blk):
            x, *cache = layer(x, cos, sin, mask, *past[2 * i : 2 * i + 2])
            present += cache
        return self.output(self.output_norm(x)), *present


def write_onnx(model: Llama, path: Path) -> None:
    parts = [f"{i}.{part}" for i in range(LAYERS) for part in ("key", "value")]
    inputs = {"input_ids": {1: "sequence"}, "attention_mask": {1: "total"}, "position_ids": {1: "sequence"}}
    inputs |= {f"past_key_values.{part}": {2: "past"} for part in parts}
    outputs = {"logits": {1: "sequence"}} | {f"present.{part}": {2: "total"} for part in parts}
    tokens = torch.tensor([[2, 3]])
    past = [torch.zeros(1, KEY_HEADS, 2, FEATURES) for _ in parts]
    torch.onnx.export(
        model,
        (tokens, torch.ones(1, 4, dtype=torch.int64), tokens.clone(), *past),
        path,
        input_names=list(inputs),
        output_names=list(outputs),
        dynamic_axes={name: {0: "batch"} | axes for name, axes in (inputs | outputs).items()},
        opset_version=17,
        dynamo=False,
    )


def write_quantized(folder: Path) -> None:
    """What ONNX Runtime's quantisers make of float32.onnx. At accuracy level 4, products round their inputs to int8."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantize_dynamic(folder / "float32.onnx", folder / "int8.onnx", weight_type=QuantType.QInt8)
    quantizer = MatMulNBitsQuantizer(str(folder / "float32.onnx"), block_size=32, is_symmetric=True, accuracy_level=4)
    quantizer.process()
    model = quantizer.model.model
    onnx.save(model, folder / "int4_level4.onnx")
    for attribute in (a for node in model.graph.node for a in node.attribute if a.name == "accuracy_level"):
        attribute.i = 0
    onnx.save(model, folder / "int4.onnx")


def write_gguf(model: Llama, path: Path) -> None:
    """Version 3 of GGUF, in float32 and with no tokenizer."""

    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    def encoded(value: str | float) -> bytes:
        if isinstance(value, str):
            return struct.pack("<I", 8) + text(value)
        return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)

    settings: dict[str, str | float] = {
        "general.architecture": "llama",
        "tokenizer.ggml.model": "none",
        "llama.vocab_size": VOCABULARY,
        "llama.context_length": 2048,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": HIDDEN,
        "llama.block_count": LAYERS,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KEY_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
    }
    tensors = model.state_dict()
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(settings))
    head += b"".join(text(key) + encoded(value) for key, value in settings.items())
    offset = 0
    for name, tensor in tensors.items():
        head += text(name) + struct.pack(f"<I{tensor.dim()}QIQ", tensor.dim(), *reversed(tensor.shape), 0, offset)
        offset += tensor.nbytes  # a multiple of the alignment
    with path.open("wb") as file:
        file.write(head + bytes(-len(head) % 32))
        for tensor in tensors.values():
            tensor.numpy().tofile(file)


def export(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = Llama().eval()
    write_onnx(model, folder / "float32.onnx")
    write_gguf(model, folder / "float32.gguf")
    write_quantized(folder)
