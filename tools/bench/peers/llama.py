"""Tokens a second of a Llama-like model, on dodiff, ONNX Runtime and llama.cpp. Each result is one JSON line.

    llama.py export FOLDER                       the model's files
    llama.py time FOLDER BENCH [FORMAT...]       all three, where BENCH is the program dodiff_token_bench
    llama.py onnxruntime MODEL LOGITS            one file on ONNX Runtime, as BENCH does it

Each engine reads a prompt of 128 tokens at once, and then three runs of 64 tokens one at a time. "limit" is the rate at
which this machine's memory can deliver the weights that a token reads. llama.cpp is timed if it is on the PATH.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

PROMPT, TOKENS, ROUNDS = 128, 64, 3
# For each format: llama.cpp's nearest type, and the bits that a weight takes with its share of a scale.
FORMATS = {"float32": ("F32", 32), "bfloat16": ("BF16", 16), "int8": ("Q8_0", 8), "int4": ("Q4_0", 5)}
FORMATS["int4_level4"] = FORMATS["int4"]
WEIGHTS_FOR_A_TOKEN = 118_947_840  # all but the embedding table


def output(*command: object) -> Any:
    return json.loads(subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout)


def on_onnxruntime(path: str, logits_path: str) -> dict[str, float]:
    import onnxruntime

    session = onnxruntime.InferenceSession(path)
    caches = session.get_inputs()[3:]
    names = [cache.name for cache in caches]
    past: list[Any] = []
    logits = np.zeros(0)

    def read(begin: int, end: int) -> float:
        nonlocal logits, past
        start = time.perf_counter()
        if begin == 0:
            past = [np.zeros((1, cache.shape[1], 0, cache.shape[3]), np.float32) for cache in caches]
        positions = np.arange(begin, end)[None]
        inputs = {"input_ids": positions * 7919 % 32000, "attention_mask": np.ones((1, end), np.int64)}
        logits, *past = session.run(None, inputs | {"position_ids": positions} | dict(zip(names, past, strict=True)))
        return time.perf_counter() - start

    prompts = [PROMPT / read(0, PROMPT) for _ in range(ROUNDS)]
    firsts = range(PROMPT, PROMPT + ROUNDS * TOKENS, TOKENS)
    steps = [TOKENS / sum(read(i, i + 1) for i in range(first, first + TOKENS)) for first in firsts]
    np.save(logits_path, logits)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return {"tokens": statistics.median(steps), "prompt": max(prompts), "peak_mb": peak * 1024 / 1e6}


def on_llama_cpp(folder: Path, kind: str) -> dict[str, float]:
    path = folder / ("float32.gguf" if kind == "F32" else f"{kind}.gguf")
    if not path.exists():
        subprocess.run(
            ["llama-quantize", "--pure", folder / "float32.gguf", path, kind], check=True, capture_output=True
        )
    common = ("llama-bench", "-m", path, "-t", len(os.sched_getaffinity(0)), "-r", ROUNDS, "-o", "json")
    tokens = output(*common, "-p", 0, "-n", TOKENS, "-d", PROMPT + TOKENS)[0]["samples_ts"]
    return {"tokens": statistics.median(tokens), "prompt": max(output(*common, "-p", PROMPT, "-n", 0)[0]["samples_ts"])}


def compare(folder: Path, bench: str, name: str, bandwidth: float) -> dict[str, Any]:
    kind, bits = FORMATS[name]
    result: dict[str, Any] = {"format": name, "limit": bandwidth * 8 / bits / WEIGHTS_FOR_A_TOKEN}
    if (path := folder / f"{name}.onnx").exists():
        with tempfile.TemporaryDirectory() as scratch:
            ours, theirs = Path(scratch, "ours.npy"), Path(scratch, "theirs.npy")
            result["file_mb"] = path.stat().st_size / 1e6
            result["onnxruntime"] = output(sys.executable, __file__, "onnxruntime", path, theirs)
            result["dodiff"] = output(bench, "onnx", path, ours)
            result["difference"] = float(abs(np.load(ours) - np.load(theirs)).max() / abs(np.load(theirs)).max())
    result["dodiff_built"] = output(bench, "built", name)
    if shutil.which("llama-bench"):
        result["llama.cpp"] = on_llama_cpp(folder, kind)
    return result


if __name__ == "__main__":
    command, first, *rest = sys.argv[1:] if len(sys.argv) > 2 else sys.exit(__doc__)
    if command == "export":
        from llama_model import export

        export(Path(first))
    elif command == "onnxruntime":
        print(json.dumps(on_onnxruntime(first, rest[0])))
    else:
        bytes_a_second = output(rest[0], "bandwidth")["bytes_a_second"]
        for each in rest[1:] or FORMATS:
            print(json.dumps(compare(Path(first), rest[0], each, bytes_a_second)), flush=True)
