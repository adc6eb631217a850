"""Time ONNX Runtime's inference, as `dodiff_bench --models FOLDER` does ours.

on_onnxruntime.py FOLDER [MODEL...]    one JSON line for each FOLDER/<model>/model.onnx
"""

import json
import sys
from pathlib import Path

import onnx
import onnxruntime
from safetensors.numpy import load_file

from peers import measure


def time_model(folder: Path) -> dict[str, object]:
    model = onnx.load(folder / "model.onnx")
    inputs = load_file(folder / "inputs.safetensors")
    # A model may declare another batch size than its inputs have.
    for value in model.graph.input:
        dims = value.type.tensor_type.shape.dim
        if value.name in inputs and dims[0].dim_value not in (0, len(inputs[value.name])):
            dims[0].dim_value = len(inputs[value.name])
            del model.graph.value_info[:]
            for output in model.graph.output:
                output.type.tensor_type.ClearField("shape")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    # Bound operands leave little of Python's cost in a step.
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    for output in session.get_outputs():
        binding.bind_output(output.name)

    def step() -> float:
        session.run_with_iobinding(binding)
        return 0.0

    return {"step_ms": measure(step)["step_ms"]}


if __name__ == "__main__":
    root, *names = sys.argv[1:] or sys.exit(__doc__)
    for name in names or sorted(path.parent.name for path in Path(root).glob("*/model.onnx")):
        try:
            result = time_model(Path(root, name))
        except Exception as error:  # ONNX Runtime's errors share no other base
            result = {"error": str(error).splitlines()[0]}
        print(json.dumps({"peer": "onnxruntime", "workload": name, **result}), flush=True)
