#include "compiler/passes/repeated_rows.hpp"

#include "base/lasting.hpp"
#include "base/sizes.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "kernels/index/groups.hpp"
#include "ops/index/indexing_rules.hpp"

namespace dodiff::compiler {
namespace {

const OpDef& group_indices_op() {
  static const OpDef& op = *lasting(OpDef{
      .name = "group_indices",
      .outputs = 3,
      .attributes = {{"rows", AttributeKind::integer}},
      .traits = Trait::checks_indices,
      .infer = [](const InferContext& node) -> TensorTypes {
        const Dim rows = ops::size_attribute(node, "rows");
        return {{int64, {rows + 1}}, {int64, node.shape(0)}, {boolean, {rows, 1}}};
      },
      .kernel =
          [](const KernelContext& node) {
            return kernels::group_indices(node.dtype(0), product(node.sizes(0)), node.attribute<std::int64_t>("rows"));
          },
  });
  return op;
}

}  // namespace

std::int64_t row_width(const Shape& shape) {
  const Dim width = Shape(Dims(shape.dims().begin() + 1, shape.dims().end())).element_count();
  return width.is_static() ? width.size() : 0;
}

bool repeats_rows(const GraphData& graph, const NodeData& node) {
  if (!node.is_any_of(builtin::gather, builtin::scatter_add)) return false;
  const TensorType& table = graph.type(node.inputs[0]);
  const std::int64_t picked =
      typical_count(graph.type(node.is(builtin::gather) ? node.first_output : node.inputs[2]).shape);
  return (table.dtype == float32 || table.dtype == float64) && picked >= tuning::kFewestRepeatedElements &&
         row_width(table.shape) > 0 && table.shape[0] != 0 &&
         picked / tuning::kFewestRepeats >= typical_count(table.shape) &&
         normalize_axis(node.context().attribute<std::int64_t>("axis"), table.shape.rank()) == 0 &&
         node.context().attribute<std::int64_t>("batch_axes") == 0;
}

bool is_repeated_rows(const Variable& variable) {
  const NodeData* const node = computed_by(variable, builtin::gather);
  return node != nullptr && repeats_rows(Access::graph_of(variable), *node);
}

Groups group_indices(const Variable& indices, Dim rows) {
  const Attribute count = rows.is_static() ? Attribute(rows.size()) : Attribute(Dims{rows});
  const Variables lists = build_outputs(Access::graph_of(indices), group_indices_op(), {indices}, {count});
  return {.order = lists[1], .starts = lists[0], .is_picked = lists[2]};
}

}  // namespace dodiff::compiler
