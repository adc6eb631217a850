"""Times sparse derivatives of a cart-pole problem in dodiff and in CasADi, checks that they agree, and prints a table.

beside_casadi.py build/dodiff_sparse_bench [FORM...] [--stages N] [--threads N]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import casadi
import numpy as np

INPUTS = ("unknowns", "scale", "multipliers")
STATES = 4
STAGE_SIZE = STATES + 1


def rates(x: Any, force: Any) -> Any:
    cart_mass, pole_mass, length, gravity = 1, 0.3, 0.5, 9.81
    s, c = casadi.sin(x[1]), casadi.cos(x[1])
    pull = force + pole_mass * length * x[3] * x[3] * s
    mass = cart_mass + pole_mass * s * s
    return casadi.vertcat(
        x[2],
        x[3],
        (pull + pole_mass * gravity * s * c) / mass,
        (pull * c + (cart_mass + pole_mass) * gravity * s) / (-length * mass),
    )


def stage_function() -> Any:
    """The next states and the cost, from a stage's unknowns."""
    step = 0.01
    here = casadi.SX.sym("here", STAGE_SIZE)
    x, force = here[:STATES], here[STATES]
    k1 = rates(x, force)
    k2 = rates(x + step / 2 * k1, force)
    k3 = rates(x + step / 2 * k2, force)
    k4 = rates(x + step * k3, force)
    cost = step * (force * force + x[0] * x[0] + casadi.cos(x[1]))
    return casadi.Function("stage", [here], [x + step / 6 * (k1 + 2 * (k2 + k3) + k4), cost])


@dataclass
class Measurement:
    step_ms: float
    setup_ms: float
    sparsity: Any
    values: np.ndarray


def measure(function: Any, setup_seconds: float, inputs: list[np.ndarray]) -> Measurement:
    """Calls the function through a buffer, so that Python converts and allocates nothing."""
    buffer, call = function.buffer()
    values = np.zeros(function.nnz_out(0))
    for index, value in enumerate(inputs):
        buffer.set_arg(index, value.data)
    buffer.set_res(0, values.data)
    times: list[float] = []
    while len(times) < 15 or sum(times) < 0.15:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return Measurement(1e3 * statistics.median(times), 1e3 * setup_seconds, function.sparsity_out(0), values)


def on_casadi(symbols: Any, inputs: list[np.ndarray]) -> dict[str, Measurement]:
    """With SX, the whole problem is scalar instructions. With MX, it is a map of the SX stage."""
    stages = inputs[0].size // STAGE_SIZE
    unknowns, scale, multipliers = (symbols.sym(name, value.size) for name, value in zip(INPUTS, inputs, strict=True))
    columns = casadi.reshape(casadi.vertcat(unknowns, 0), STAGE_SIZE, stages + 1)
    ends, costs = stage_function().map(stages)(columns[:, :stages])
    defects = casadi.vec(columns[:STATES, 1:] - ends)
    lagrangian = scale * casadi.sum2(costs) + casadi.dot(multipliers, defects)
    results = {
        "constraints": lambda: defects,
        "jacobian": lambda: casadi.jacobian(defects, unknowns),
        "hessian": lambda: casadi.tril(casadi.hessian(lagrangian, unknowns)[0]),
    }
    measurements = {}
    for name, build in results.items():
        start = time.perf_counter()
        function = casadi.Function(name, [unknowns, scale, multipliers], [build()])
        measurements[name] = measure(function, time.perf_counter() - start, inputs)
    return measurements


def check(ours: Any, name: str, theirs: Measurement) -> None:
    if name != "constraints":
        np.testing.assert_array_equal(ours[f"{name}_starts"], theirs.sparsity.colind(), f"{name}: the pattern")
        np.testing.assert_array_equal(ours[f"{name}_rows"], theirs.sparsity.row(), f"{name}: the pattern")
    np.testing.assert_allclose(ours[name], theirs.values, rtol=1e-10, atol=1e-13, err_msg=name)


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        output = subprocess.check_output([*sys.argv[1:], "--folder", folder], text=True)
        rows = [json.loads(line) for line in output.splitlines()]
        saved = {row["form"]: dict(np.load(Path(folder) / f"{row['form']}.npz")) for row in rows}
    inputs = [saved[rows[0]["form"]][name].reshape(-1) for name in INPUTS]
    peers = [on_casadi(symbols, inputs) for symbols in (casadi.SX, casadi.MX)]
    print("| Form | Function | Colours | Call, ms | CasADi SX | Its map | Speed-up | Setup, ms | CasADi SX | Its map |")
    print("|---|---|" + "--:|" * 8)
    for row in rows:
        theirs = [peer[row["function"]] for peer in peers]
        for each in theirs:
            check(saved[row["form"]], row["function"], each)
        cells = [row["form"], row["function"], row["colors"] or ""]
        cells += [f"{ms:.3f}" for ms in (row["step_ms"], *(each.step_ms for each in theirs))]
        cells += [f"{min(each.step_ms for each in theirs) / row['step_ms']:.1f}"]
        cells += [f"{ms:.0f}" for ms in (row["build_ms"] + row["first_step_ms"], *(each.setup_ms for each in theirs))]
        print("| " + " | ".join(map(str, cells)) + " |")


if __name__ == "__main__":
    main()
