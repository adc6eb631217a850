#include "compiler/parallel/row_wise.hpp"

#include <algorithm>
#include <utility>

#include "base/size_symbols.hpp"
#include "compiler/loops/loops.hpp"
#include "compiler/parallel/shard_rules.hpp"

namespace dodiff::compiler {

RowWise::RowWise(const SubgraphData& body, std::size_t carries) : graph_(*body.graph), uses_(graph_.variables.size()) {
  const auto is_simple = [&](Id node) { return is_plain(graph_, graph_.nodes[node]); };
  if (carries == 0 || !std::ranges::all_of(body.order, is_simple)) return;
  const Shape& first = graph_.type(body.outputs.front()).shape;
  if (!is_plannable(first) || first.rank() == 0) return;
  rows_ = first[0];
  const auto split = [&](Id variable) { return use(variable, true); };
  const bool holds =
      std::ranges::all_of(ops::chained(body.outputs, ops::range_of(body.inputs, 1, carries)), split) &&
      std::ranges::all_of(std::views::reverse(body.order), [&](Id node) { return pass_through(graph_.nodes[node]); });
  if (!holds) rows_ = 0;
}

bool RowWise::has_rows(Id variable) const {
  const Shape& shape = graph_.type(variable).shape;
  return is_plannable(shape) && shape.rank() > 0 && shape[0] == rows_ && shape.element_count() != 0;
}

// Notes how a variable is read. False if it cannot be read so.
bool RowWise::use(Id variable, bool split) {
  if (split && (!has_rows(variable) || graph_.variables[variable].facts.value.defined())) return false;
  const Use wanted = split ? Use::split : Use::shared;
  const Use earlier = std::exchange(uses_[variable], wanted);
  return earlier == Use::none || earlier == wanted;
}

bool RowWise::pass_through(const NodeData& node) {
  const auto use_all = [&](bool split) {
    return std::ranges::all_of(node.inputs, [&](Id input) { return use(input, split); });
  };
  if (std::ranges::none_of(node.outputs(), [&](Id output) { return is_split(output); })) return use_all(false);
  const auto is_first = [](std::int64_t axis) { return axis == 0; };
  for (std::size_t input = 0; input < node.inputs.size(); ++input) {
    const std::optional<AxisMap> cut =
        has_rows(node.inputs[input]) ? axis_map_of(graph_, node, input, 0) : std::nullopt;
    if (!cut || !std::ranges::all_of(cut->outputs, is_first) || std::ranges::max(cut->inputs) > 0) continue;
    maps_.emplace(node.first_output, *cut);
    return std::ranges::all_of(node.outputs(), [&](Id output) { return use(output, true); }) &&
           std::ranges::equal(node.inputs, cut->inputs,
                              [&](Id variable, std::int64_t axis) { return use(variable, is_first(axis)); });
  }
  return false;
}

SubgraphData RowWise::resized(const SubgraphData& body, Dim rows) const {
  const auto resized_shape = [&](Id variable) {
    Dims sizes = graph_.type(variable).shape.dims();
    if (is_split(variable)) sizes.front() = rows;
    return sizes;
  };
  std::vector<Facts> inputs;
  for (const Id input : body.inputs)
    inputs.push_back({.type = {.dtype = graph_.type(input).dtype, .shape = resized_shape(input)}});
  Rewriter rewriter(body, inputs);
  for (const Id id : body.order) {
    const NodeData& node = graph_.nodes[id];
    rewriter.copy_node(id, rewriter[node.operands()],
                       is_split(node.first_output)
                           ? part_attributes(node, maps_.at(node.first_output), resized_shape(node.first_output))
                           : node.attributes);
  }
  return rewriter.finish();
}

}  // namespace dodiff::compiler
