#include "compiler/row_wise.hpp"

#include <algorithm>
#include <utility>

#include "base/sizes.hpp"
#include "compiler/loops.hpp"
#include "compiler/shapes.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {
namespace {

bool has_attribute(const NodeData& node, std::string_view name) {
  return std::ranges::count(node.op->attributes, name, &AttributeDef::name) > 0;
}

// Whether the node does the same to every position of its operands' first axis, if they all have it.
bool spares_first_axis(const NodeData& node, int rank) {
  const OpContext op = node.context();
  if (node.is("reshape")) return true;
  if (node.is("transpose")) return transposed_axes(node, rank).front() == 0;
  if (node.is("concatenate") || node.is("softmax") || node.is("softmax_bp")) {
    return normalize_axis(op.attribute<std::int64_t>("axis"), rank) != 0;
  }
  if (!node.is("slice") && !node.is("slice_bp") && !node.is("sum") && !node.is("mean") && !node.is("max")) return false;
  const Sizes axes = normalize_axes(op.attribute<Sizes>("axes"), rank);
  return !axes.empty() && std::ranges::count(axes, 0) == 0;
}

}  // namespace

RowWise::RowWise(const SubgraphData& body, std::size_t carries) : graph_(*body.graph), uses_(graph_.variables.size()) {
  const auto is_simple = [&](Id node) { return is_plain(graph_, graph_.nodes[node]); };
  if (carries == 0 || !std::ranges::all_of(body.order, is_simple)) return;
  const Shape& first = graph_.type(body.outputs.front()).shape;
  if (!first.is_static() || first.rank() == 0) return;
  rows_ = first[0].size();
  const auto split = [&](Id variable) { return use(variable, true); };
  const bool holds =
      std::ranges::all_of(ops::chained(body.outputs, ops::range_of(body.inputs, 1, carries)), split) &&
      std::ranges::all_of(std::views::reverse(body.order), [&](Id node) { return pass_through(graph_.nodes[node]); });
  if (!holds) rows_ = 0;
}

bool RowWise::has_rows(Id variable) const {
  const Shape& shape = graph_.type(variable).shape;
  return shape.is_static() && shape.rank() > 0 && shape[0] == rows_ && shape.element_count() != 0;
}

// Notes how a variable is read. False if it cannot be read so.
bool RowWise::use(Id variable, bool split) {
  if (split && (!has_rows(variable) || graph_.variables[variable].facts.value)) return false;
  const Use wanted = split ? Use::split : Use::shared;
  const Use earlier = std::exchange(uses_[variable], wanted);
  return earlier == Use::none || earlier == wanted;
}

bool RowWise::pass_through(const NodeData& node) {
  const auto use_all = [&](bool split) {
    return std::ranges::all_of(node.inputs, [&](Id input) { return use(input, split); });
  };
  if (std::ranges::none_of(node.outputs(), [&](Id output) { return is_split(output); })) return use_all(false);
  if (node.output_count != 1 || node.inputs.empty()) return false;
  const auto rank_of = [&](Id variable) { return graph_.type(variable).shape.rank(); };
  const int rank = rank_of(node.first_output);
  const bool is_batched_product =
      node.is("matmul") && rank > 2 && rank_of(node.inputs[0]) > 1 && rank_of(node.inputs[1]) > 1;
  if (node.op->loop || node.is("broadcast_to") || is_batched_product) {
    return std::ranges::all_of(node.inputs,
                               [&](Id input) { return use(input, rank_of(input) == rank && has_rows(input)); });
  }
  if (is_product(node)) {
    return rank_of(node.inputs[0]) > 1 && rank_of(node.inputs[1]) <= 2 &&
           !node.context().attribute<bool>("transpose_a") && use(node.inputs[0], true) && use(node.inputs[1], false);
  }
  return has_rows(node.inputs[0]) && spares_first_axis(node, rank_of(node.inputs[0])) && use_all(true);
}

Subgraph RowWise::resized(const SubgraphData& body, std::int64_t rows) const {
  const auto resized_shape = [&](Id variable) {
    Sizes sizes = graph_.type(variable).shape.sizes();
    if (is_split(variable)) sizes.front() = rows;
    return sizes;
  };
  std::vector<Facts> inputs;
  for (const Id input : body.inputs)
    inputs.push_back({.type = {.dtype = graph_.type(input).dtype, .shape = resized_shape(input)}});
  Rewriter rewriter(body, inputs);
  for (const Id id : body.order) {
    const NodeData& node = graph_.nodes[id];
    std::vector<Attribute> attributes = node.attributes;
    if (is_split(node.first_output) && has_attribute(node, "shape")) {
      attributes[attribute_index(*node.op, "shape")] = resized_shape(node.first_output);
    }
    rewriter.copy_node(id, rewriter[node.operands()], std::move(attributes));
  }
  return Access::subgraph(rewriter.finish());
}

}  // namespace dodiff::compiler
