#!/usr/bin/env python3
"""Writes docs/reference/ops.md and docs/guides/samediff.md from the op registry and the public headers."""

import argparse
import json
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "<!-- Written by tools/dev/op_reference.py from the op registry. Change the op's record, and run it again. -->"

OPS_INTRODUCTION = """\
This page lists every registered op, under the header that declares its C++ function. The headers document each function
in full.

- A graph file, `add_node`, `apply_op` and `run_op` take an op by its name, with the inputs and attributes listed here.
  An attribute without a default is required. An integer attribute may come from a variable.
- In the signatures, `Input` is a variable, `Operand` is a variable or a plain number, and `Integers` is one integer, a
  list of integers and named sizes, or an integer variable.
- By default, ops that compute along one axis, such as `softmax`, `sort` and `cumsum`, use the last axis. Ops that
  select, join or split, such as `gather`, `concatenate` and `split`, use the first axis. Reductions such as `sum` use
  all axes.
- An op can be differentiated at any order, unless its entry says "No gradient". Gradients through such an op are zero.
- For NumPy-style indexing, use `subscript` and `subscript_update` from
  [ops/subscripts.hpp](../../include/dodiff/ops/subscripts.hpp). They add slices, gathers and scatters.
"""

SAMEDIFF_INTRODUCTION = """\
As in SameDiff, you declare a graph, and each op's `doDiff` adds its derivative to it. Ops are free functions and
operators, with no namespaces such as `sd.math()`.

```cpp
const dd::Graph g;
auto input = g.placeholder("input", dd::float32, {"batch", 4});
auto label = g.placeholder("label", dd::int64, {"batch"});
auto w = g.parameter("w", dd::init::xavier_uniform()({.shape = {4, 3}}));
auto logits = matmul(input, w).named("logits");

const dd::Task task{.inputs = {input, label}, .loss = cross_entropy(logits, label)};
dd::fit(task, {xs, ys}, {.optimizer = dd::Adam{.lr = 0.1}, .epochs = 20});
const dd::Tensor output = dd::eval(softmax(g["logits"]), {{input, xs}});
```

| In SameDiff | Here |
|---|---|
| `SameDiff`, `SDVariable`, `INDArray` | `Graph`, `Variable`, `Tensor` |
| `placeHolder`, `var`, `constant`; a size of -1 | `placeholder`, `parameter`, `constant`; a named size |
| A name as an op's first argument; `withNameScope` | `.named(...)`; `g.scope(...)` |
| `eval`, `output` | `eval`, or `compile` for code that runs many times |
| `calculateGradients`, on a second graph | [`grad`](derivatives.md), in the same graph and at any order |
| `TrainingConfig`, `fit`, `evaluate`, listeners | [`FitOptions`](training.md), `fit`, `evaluate`, `on_epoch` |
| `ifCond`, `whileLoop` | [`cond`, `while_loop`](control-flow.md), which can be differentiated |
| `convertToConstant`, `convertToVariable` | [`freeze`, `thaw`](editing.md) |
| `save` and `load`, as FlatBuffers | `save` and `load`, as [JSON](../reference/file-format.md); SameDiff's files are not read |
| `importFrozenTF` | [`load`](importing.md), for ONNX too |

## Ops that differ

The tables that start at [SDBaseOps](#sdbaseops) give the equivalent of each SameDiff op.
[The op reference](../reference/ops.md) has the signatures.

| In SameDiff | Here |
|---|---|
| A `Condition` object | A mask such as `x > 0`, for `where`, `first_index` and `last_index` |
| `switchOp`, a branch, and `merge` | One `cond`, which runs only the branch taken |
| `batchMmul` takes lists of matrices | `stack` them, and `matmul` multiplies the batch |
| `stridedSlice` takes bit masks | `subscript` takes `Slice`, `ellipsis`, `new_axis` and plain positions |
| Sorted and unsorted segment ops | One op for ids in any order; an empty segment is a reduction over no elements |
| Masks such as `isMax` may be numbers | They are bool; `cast` converts them |
| A loss takes labels first, and weights | Predictions come first; `weighted_loss` applies weights to an unreduced loss |
| `cosineDistance` (the loss) needs unit vectors | `cosine_loss` normalises them |
| `hardSigmoid` has slope 0.2 | `hard_sigmoid(x, 0.2)`; the default is PyTorch's 1/6 |
| Each recurrent op has its own weight layout | One `RecurrentWeights`, with PyTorch's order of gates |
| `gelu` and `preciseGelu` both approximate | `quick_gelu(x)` and `gelu(x, {.approximate = true})`; `gelu` is exact |
| `relu` takes a cutoff | `maximum(x, cutoff)` |
| `log` may take a base | `log2`, `log10`, or `log(x) / std::log(base)` |
| `hammingDistance` is documented as a count, but returns a fraction | `hamming_distance` counts; divide by the number of elements |
| `variance` and `standardDeviation` take `biasCorrected` | `{.correction = 1}` |
| `oneHot` takes an axis and two values | `move_axis` and `where` of a bool `one_hot` |
| `dropout` may take the probability of keeping | It takes the probability of dropping, and scales the kept elements |
| `prelu` takes `sharedAxes` | The slope is broadcast, so give those axes size 1 |
| Attention has features before time | Time comes first: [..., time, features] |
| `maxPoolWithArgmax` | Its indices count positions within a channel |
| Image ops take channels last | Pass `channels_last`; colours take an `axis`, by default the last |
| `lu` packs both triangles in one matrix | They are two results |

## Calls that give other numbers

A direct translation of these calls compiles and runs, but gives different numbers. Change them as shown.

| In SameDiff | Here | For SameDiff's result |
|---|---|---|
| `slice(x, begin, size)` takes sizes | `slice` takes stops | Give `begin + size` as the stops |
| `argmax` and `argmin` with no axes search the whole array | They search the last axis | `argmax(reshape(x, {-1}))` |
| `dot` with no axes sums over the whole array | `vecdot` sums over the last axis | `sum(a * b)` |
| `round` rounds halves away from zero: 2.5 gives 3 | It rounds halves to even: 2.5 gives 2 | `where(abs(x - trunc(x)) == 0.5, x + sign(x) / 2, round(x))` |
| `batchNorm(x, mean, variance, gamma, beta, ...)` | `batch_norm(x, scale, bias, mean, variance)` | Move `gamma` and `beta` in front of `mean` |
| `pad` takes a pair (before, after) for each axis | It takes all the counts before, and then all those after | `[[a, b], [c, d]]` becomes `{a, c, b, d}` |
| `conv2d` takes weights [height, width, in, out] by default | `conv` takes [out, in, height, width] | `transpose(w, {3, 2, 0, 1})` |
| A weighted loss divides by the number of weights that are not 0 | `weighted_loss` divides by the sum of the weights | `WeightedReduction::mean_nonzero` |
| `sparseSoftmaxCrossEntropy` gives a loss for each example | `cross_entropy` gives their mean | `{.reduction = Reduction::none}` |
| `meanPairwiseSquaredError` gives twice the mean over the pairs | `pairwise_squared_error` gives the mean | `2 * pairwise_squared_error(...)`, for [batch, features] |
| `shannonEntropy` is -sum(x² ln(x²)) in older versions, and -sum(x log2(x)) in newer ones | `shannon_entropy` is -sum(x log2(x)), and an element 0 adds nothing | For the older versions, `entropy(square(x))` |

### The updaters' defaults

The optimisers here have PyTorch's defaults. `Adam` and `AMSGrad` have the same ones as SameDiff's, and the others differ:

| Updater | Defaults here | For SameDiff's defaults |
|---|---|---|
| `Sgd` | `lr` 0.01 | `SGD{.lr = 0.001}` |
| `Nesterovs` | `lr` 0.01, no momentum | `SGD{.lr = 0.1, .momentum = 0.9, .nesterov = true}` |
| `AdaGrad` | `lr` 0.01, `epsilon` 1e-10 | `AdaGrad{.lr = 0.1, .epsilon = 1e-6}` |
| `RmsProp` | `lr` 0.01, `alpha` 0.99 | `RMSProp{.lr = 0.1, .alpha = 0.95}` |
| `AdaDelta` | `rho` 0.9 | `AdaDelta{.rho = 0.95}` |
| `AdaMax` | `lr` 0.002 | `AdaMax{.lr = 0.001}` |
| `AdaBelief` | `epsilon` 1e-16 | `AdaBelief{.epsilon = 1e-14}` |
| `Nadam` | `lr` 0.002 | `Nadam{.lr = 0.001}` |

`Nadam` differs even with these settings. Here it has PyTorch's momentum schedule, and corrects the bias of both moments.
SameDiff's version has no schedule, and corrects only the first moment.
"""  # noqa: E501

Op = dict[str, Any]


def declarations() -> dict[str, list[tuple[str, str]]]:
    """For each public function that gives variables, the header and the text of each overload."""
    found = defaultdict(list)
    include = ROOT / "include" / "dodiff"
    for header in [*sorted(include.glob("ops/*.hpp")), include / "control_flow.hpp"]:
        text = header.read_text(encoding="utf-8")
        for match in re.finditer(r"^DODIFF_API (\w+)\s(\w+)\(([^;]*)\);", text, re.MULTILINE):
            parameters = re.sub(r",\s*SourceLocation where = .*", "", " ".join(match[3].split()))
            parameters = re.sub(r"const |&|std::", "", parameters)
            found[match[2]].append((header.relative_to(include).as_posix(), f"{match[1]} {match[2]}({parameters})"))
    return found


def prose(text: str) -> str:
    """The text, with whatever Markdown would act on escaped, but for its own `code`."""
    parts = text.split("`")
    parts[::2] = [re.sub(r"([*<|])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def entry(op: Op, overloads: list[tuple[str, str]]) -> list[str]:
    lines = [f"### {op['name']}", "", prose(op["summary"]), ""]
    if overloads:
        lines += ["```cpp", *(text for _, text in overloads), "```", ""]
    attributes = [
        f"`{each['name']} = {each['default']}`" if "default" in each else f"`{each['name']}` ({each['kind']})"
        for each in op["attributes"]
    ]
    facts = {
        "Inputs": op["inputs"],
        "Outputs": op["outputs"] if op["outputs"] != "1" else "",
        "Attributes": ", ".join(attributes),
        "ONNX": ", ".join([op["onnx"], *op["other_onnx"]]),
        "TensorFlow": ", ".join([op["tensorflow"], *op["other_tensorflow"]]),
    }
    sentences = [f"{name}: {value}." for name, value in facts.items() if value]
    return [*lines, " ".join(sentences + ([] if op["differentiable"] else ["No gradient."])), ""]


def reference(ops: list[Op], functions: dict[str, list[tuple[str, str]]]) -> str:
    by_name_only = "Ops that other functions and derivative rules add"
    sections = defaultdict(list)
    for op in ops:
        sections[functions[op["name"]][0][0] if op["name"] in functions else by_name_only].append(op)
    titles = sorted(sections, key=lambda title: (title == by_name_only, title))
    lines = ["# Ops", "", NOTICE, "", OPS_INTRODUCTION, "| Header | Ops |", "|---|---|"]
    for title in titles:
        header = title if title == by_name_only else f"[{title}](../../include/dodiff/{title})"
        lines.append(f"| {header} | " + ", ".join(f"[{op['name']}](#{op['name']})" for op in sections[title]) + " |")
    lines.append("")
    for title in titles:
        lines += [f"## {title}", ""]
        for op in sections[title]:
            lines += entry(op, functions.get(op["name"], []))
    return "\n".join(lines)


def samediff_table(ops: list[Op], functions: dict[str, list[tuple[str, str]]]) -> str:
    spaces: dict[str, dict[str, list[Op]]] = defaultdict(lambda: defaultdict(list))
    for op in ops:
        for name in op["samediff"]:
            space, method = name.split(".")
            spaces[space][method].append(op)
    lines = ["# From SameDiff", "", NOTICE, "", SAMEDIFF_INTRODUCTION]
    for space, methods in sorted(spaces.items()):
        lines += [f"## {space}", "", "| SameDiff | Call | Meaning |", "|---|---|---|"]
        for method in sorted(methods):
            for op in methods[method]:
                name = op["name"]
                call = name if name in functions else f'apply_op("{name}", ...)'
                lines.append(f"| `{method}` | [`{call}`](../reference/ops.md#{name}) | {prose(op['summary'])} |")
        lines.append("")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dodiff", type=Path, help="the built command")
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a page is stale")
    arguments = parser.parse_args()
    ops = json.loads(subprocess.check_output([arguments.dodiff.resolve(), "ops", "--json"]))
    functions = declarations()
    pages = {"reference/ops.md": reference(ops, functions), "guides/samediff.md": samediff_table(ops, functions)}
    for name, text in pages.items():
        page = ROOT / "docs" / name
        if not arguments.check:
            page.write_text(text, encoding="utf-8")
        elif not page.exists() or page.read_text(encoding="utf-8") != text:
            sys.exit(f"docs/{name} is stale; run tools/dev/op_reference.py {arguments.dodiff}")


if __name__ == "__main__":
    main()
