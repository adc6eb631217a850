#include "transforms/idioms/term.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/sizes.hpp"

namespace dodiff::idioms {
namespace {

// What a variable is cast from, if that has the type `dtype`, or else kNoId.
Id cast_source(const GraphData& graph, Id variable, DType dtype) {
  const NodeData* node = graph.producer(variable);
  return node != nullptr && node->is(builtin::cast) && graph.type(node->inputs[0]).dtype == dtype ? node->inputs[0]
                                                                                                  : kNoId;
}

}  // namespace

Term::Term(const GraphData& graph, Id id) : graph_(&graph), id_(id), node_(graph.producer(id)) {
  const DType dtype = type().dtype;
  const Id wide = is_half(dtype) ? cast_source(graph, id, float32) : kNoId;
  const NodeData* inner = wide == kNoId ? nullptr : graph.producer(wide);
  if (inner == nullptr || inner->inputs.size() != 2 || !inner->op->has(Trait::elementwise)) return;
  for (const std::size_t side : {0, 1}) {
    const Tensor& number = graph.variables[inner->inputs[side]].facts.value;
    if (!number.defined() || number.rank() != 0 || cast_source(graph, inner->inputs[1 - side], dtype) == kNoId)
      continue;
    node_ = inner;
    hides_casts_ = true;
  }
}

Term Term::operator[](std::size_t operand) const {
  const Id input = node_->inputs[operand];
  const Id narrow = hides_casts_ ? cast_source(*graph_, input, type().dtype) : kNoId;
  return {*graph_, narrow == kNoId ? input : narrow};
}

std::optional<Sizes> reduced_axes(const Term& term, const BuiltinOp& op, const Term& of) {
  if (!term.is(op) || term[0] != of || !term.attribute<bool>("keep_dims") || !of.shape().has_rank())
    return std::nullopt;
  const int rank = of.shape().rank();
  const auto& given = term.attribute<Sizes>("axes");
  Sizes axes = given.empty() ? iota(rank) : normalize_axes(given, rank);
  if (axes.empty()) return std::nullopt;
  for (std::int64_t& axis : axes) axis -= rank;
  std::ranges::sort(axes);
  return axes;
}

}  // namespace dodiff::idioms
