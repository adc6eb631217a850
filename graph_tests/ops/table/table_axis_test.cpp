#include <algorithm>

#include "dodiff/eval.hpp"
#include "ops/table/op_trial.hpp"
#include "ops/table/row_node.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"

namespace dodiff::testing {
namespace {

// The first or the second half of an axis, or all of the tensor if no axis is given.
Tensor half_of(const Tensor& tensor, std::int64_t axis, std::int64_t which) {
  if (axis < 0) return tensor;
  const std::int64_t size = tensor.shape()[axis] / 2;
  return run_op("slice", {tensor}, {{"starts", which * size}, {"stops", (which + 1) * size}, {"axes", axis}})[0];
}

bool can_be_halved(const Tensors& tensors, const Sizes& axes) {
  return std::ranges::equal(tensors, axes, [](const Tensor& tensor, std::int64_t axis) {
    return tensor.element_count() > 0 && (axis < 0 || (axis < tensor.rank() && tensor.shape()[axis] % 2 == 0));
  });
}

void check_halves(const Row& row, const Tensors& outputs, const AxisMap& map) {
  std::vector<Tensors> halves;
  for (const std::int64_t which : {0, 1}) {
    Tensors inputs;
    for (const Tensor& input : row.inputs) inputs.push_back(half_of(input, map.inputs[inputs.size()], which));
    Attributes attributes = row.attributes;
    if (!map.shape_attribute.empty()) {
      attributes.insert_or_assign(std::string(map.shape_attribute), half_of(outputs[0], map.outputs[0], which).shape());
    }
    halves.push_back(run_op(row.op, inputs, attributes));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensors parts{halves[0][i], halves[1][i]};
    const bool is_summed = map.outputs[i] == AxisMap::kSummed;
    CHECK(close(is_summed ? run_op("add", parts)[0] : run_op("concatenate", parts, {{"axis", map.outputs[i]}})[0],
                outputs[i]));
  }
}

}  // namespace

TEST_CASE("an op computed in the parts that its axis map names gives the whole result", "[table][axes]") {
  for_each_row([](const Row& row) {
    const OpDef& op = op_named(row.op);
    if (!op.map_axis || row.build || !is_small(row)) return;
    const Tensors outputs = run_op(row.op, row.inputs, row.attributes);
    TensorTypes types;
    for (const Tensor& output : outputs) types.push_back(output.type());
    const RowNode node(row);

    for (std::size_t input = 0; input < row.inputs.size(); ++input) {
      for (int axis = 0; axis < row.inputs[input].rank(); ++axis) {
        const std::optional<AxisMap> map = op.map_axis({node.context(), types, input, axis});
        if (!map || !can_be_halved(row.inputs, map->inputs) || !can_be_halved(outputs, map->outputs)) continue;
        CAPTURE(input, axis);
        if (map->inputs[input] == axis) check_halves(row, outputs, *map);
      }
    }
  });
}

}  // namespace dodiff::testing
