"""Puts exported models through ONNX's checker and ONNX Runtime.

    DODIFF_EXPORTS=FOLDER build/graph_tests/ops_tests "[onnx]"
    python tools/dev/check_onnx_export.py FOLDER

The first line leaves NAME.onnx for each row of the op table, with its inputs and dodiff's own results in
NAME.inputs.safetensors and NAME.expected.safetensors. It needs onnx, onnxruntime and safetensors.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file

TOLERANCES = {"float16": 1e-2, "float32": 1e-4, "float64": 1e-8}


def difference(path: Path) -> str:
    # The checker wants a rank for each output, which gather_nd has not if its number of coordinates is named.
    if not path.stem.startswith("gather_nd-named"):
        onnx.checker.check_model(path, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options)
    inputs = load_file(path.with_suffix(".inputs.safetensors"))
    expected = load_file(path.with_suffix(".expected.safetensors"))
    results = session.run(list(expected), {port.name: inputs[port.name] for port in session.get_inputs()})
    # A model that draws random numbers has no expected results, and only has to run.
    for (name, wanted), actual in zip(expected.items(), results, strict=False):
        if (actual.dtype, actual.shape) != (wanted.dtype, wanted.shape):
            return f"{name} is {actual.dtype}{actual.shape}, not {wanted.dtype}{wanted.shape}"
        agrees = actual == wanted
        if tolerance := TOLERANCES.get(wanted.dtype.name):
            if path.stem.startswith("resize"):  # ONNX's Resize takes its scales as float32.
                tolerance = max(tolerance, TOLERANCES["float32"])
            finite = np.abs(wanted[np.isfinite(wanted)])
            scale = max(1, np.median(finite)) if finite.size else 1
            agrees = np.isclose(actual, wanted, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
        if not np.all(agrees):
            return f"{name} has {actual[~agrees][:4]} for {wanted[~agrees][:4]}"
    return ""


def main() -> int:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    paths = sorted(Path(sys.argv[1]).glob("*.onnx"))
    failed = 0
    for path in paths:
        try:
            problem = difference(path)
        except Exception as error:  # Both libraries have many error classes, with no common base.
            problem = " ".join(str(error).split())[-300:]
        if problem:
            failed += 1
            print(f"{path.stem}: {problem}", flush=True)
    print(f"{len(paths) - failed} of {len(paths)} models pass the checker and match in ONNX Runtime")
    return 1 if failed or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
