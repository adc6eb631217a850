#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"

// Convolutions work on channels-last images, so one on channels-first images stands between two transposes. An op
// that reads a transpose is done before it instead, and the transpose then meets the next convolution's.
namespace dodiff::compiler {
namespace {

std::int64_t element_total(const Variable& x) { return typical_count(x.shape()); }

// Whether a value is a matrix product, perhaps with a bias and an activation. Its layout is not an image's.
bool follows_product(const Variable& x) {
  constexpr int kMostSteps = 3;
  const GraphData& graph = Access::graph_of(x);
  const NodeData* node = graph.producer(x.id());
  for (int step = 0; step < kMostSteps && node != nullptr && node->op->has(Trait::elementwise); ++step) {
    const auto elements = [&](Id input) { return typical_count(graph.type(input).shape); };
    node = graph.producer(std::ranges::max(node->inputs, {}, elements));
  }
  return node != nullptr && node->is(builtin::matmul);
}

// The transposition that undoes the one which makes the largest operand, if that is worth doing to all of them.
std::optional<Sizes> better_order(const Variables& operands, int rank) {
  const Variable* largest = nullptr;
  for (const Variable& operand : operands) {
    if (computed_by(operand, builtin::transpose) == nullptr || operand.rank() != rank) continue;
    if (largest == nullptr || element_total(operand) > element_total(*largest)) largest = &operand;
  }
  if (largest == nullptr) return std::nullopt;
  const Sizes axes = transposed_axes(*computed_by(*largest, builtin::transpose), rank);
  std::int64_t saved = 0;
  std::int64_t added = 0;
  for (const Variable& operand : operands) {
    const NodeData* node = computed_by(operand, builtin::transpose);
    const bool cancels = node != nullptr && operand.rank() == rank && transposed_axes(*node, rank) == axes;
    (cancels ? saved : added) += element_total(operand);
  }
  // An image's layout is shared with the layers around it, so a tie goes to it. But the patches of a vision transformer
  // are no longer an image where a product is added to them.
  const bool is_image = rank > 2 && std::ranges::none_of(operands, follows_product);
  if (added >= saved * (is_image ? tuning::kImageLayoutBias : 1)) return std::nullopt;
  return inverse_permutation(axes);
}

Variables run_in_better_order(Rewriter& rewriter, const NodeData& node, const Variables& operands) {
  const GraphData& source = rewriter.source();
  if (node.is(builtin::transpose)) return {transposed(operands[0], transposed_axes(node, operands[0].rank()))};
  const bool elementwise = node.op->has(Trait::elementwise);
  if (!elementwise && !node.op->permute) return {};
  const int rank = source.type(node.first_output).shape.rank();
  const auto has_rank = [&](Id variable) { return source.type(variable).shape.rank() == rank; };
  if (!std::ranges::all_of(node.outputs(), has_rank) || (!elementwise && !std::ranges::all_of(node.inputs, has_rank))) {
    return {};
  }
  const std::optional<Sizes> order = better_order(operands, rank);
  if (!order) return {};

  std::vector<Attribute> attributes = node.attributes;
  if (!elementwise) {
    const std::optional<Attributes> changed = node.op->permute(NodeView(source, node).context(), *order);
    if (!changed) return {};
    attributes = complete_attributes(*node.op, *changed);
  }
  Variables inputs;
  for (const Variable& operand : operands) {
    Dims sizes = operand.shape().dims();
    sizes.insert(sizes.begin(), static_cast<std::size_t>(rank) - sizes.size(), 1);
    inputs.push_back(transposed(reshaped(operand, sizes), *order));
  }
  Variables results = build_outputs(rewriter.target(), *node.op, inputs, std::move(attributes));
  for (Variable& result : results) result = transposed(result, inverse_permutation(*order));
  return results;
}

}  // namespace

bool choose_layouts(SubgraphData& function) {
  const auto is_transpose = [&](Id node) { return function.graph->nodes[node].is(builtin::transpose); };
  return std::ranges::any_of(function.order, is_transpose) && rewrite(function, run_in_better_order);
}

}  // namespace dodiff::compiler
