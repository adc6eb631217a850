#include <algorithm>
#include <map>

#include "base/sizes.hpp"
#include "compiler/parallel/shard_regions.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/plan_ops.hpp"
#include "compiler/passes/regions.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "graph/builder.hpp"

namespace dodiff::compiler {
namespace {

// The transposition that brings an axis to the front.
Sizes axis_first(std::int64_t axis, std::size_t rank) {
  Sizes axes = iota(static_cast<std::int64_t>(rank));
  std::rotate(axes.begin(), axes.begin() + axis, axes.begin() + axis + 1);
  return axes;
}

// An operand that is cut crosses the region's edge with that axis in front, so that a shard's part is contiguous.
Variable to_edge(const Variable& x, std::int64_t axis) {
  return axis < 0 ? x : transposed(x, axis_first(axis, static_cast<std::size_t>(x.rank())));
}

Variable from_edge(const Variable& x, const Dims& sizes, std::int64_t axis) {
  const Sizes axes = axis_first(axis, sizes.size());
  return transposed(reshaped(x, permuted(sizes, axes)), inverse_permutation(axes));
}

// The region's nodes for a shard of so many units.
Subgraph region_body(GraphData& source, const Region& region, Dim units) {
  const Graph graph = anonymous_graph();
  GraphData& body = Access::data(graph);
  const auto shard_sizes = [&](Id variable, std::int64_t axis) {
    Dims sizes = source.type(variable).shape.dims();
    if (axis >= 0) sizes[axis] = floor_divide(sizes[axis], region.units) * units;
    return sizes;
  };
  // A symbolic number of units is the first axis of what is cut.
  const auto by_unit = [&](const Shape& shape) { return Dims{units, floor_divide(shape.element_count(), units)}; };
  std::map<Region::Operand, Variable> values;
  Ids inputs;
  for (const Region::Operand& input : region.inputs) {
    const Dims sizes = shard_sizes(input.variable, input.axis);
    const Dims flat = units.is_static() ? Dims{Shape(sizes).element_count()} : by_unit(sizes);
    body.label = source.variables[input.variable].name;
    const Variable placeholder =
        add_placeholder(body, {source.type(input.variable).dtype, input.is_cut() ? flat : sizes});
    inputs.push_back(placeholder.id());
    values.emplace(input, input.is_cut() ? from_edge(placeholder, sizes, input.axis) : placeholder);
  }
  for (std::size_t i = 0; i < region.nodes.size(); ++i) {
    const NodeData& node = source.nodes[region.nodes[i]];
    const AxisMap& sharding = region.shardings[i];
    Variables operands;
    for (const Id input : node.inputs) operands.push_back(values.at({input, sharding.inputs[operands.size()]}));
    body.label = source.variables[node.first_output].name;
    const Variables results = build_outputs(
        body, *node.op, operands, part_attributes(node, sharding, shard_sizes(node.first_output, sharding.outputs[0])));
    for (Id output = 0; output < node.output_count; ++output)
      values.emplace(Region::Operand{node.first_output + output, sharding.outputs[output]}, results[output]);
  }
  Ids outputs;
  for (const Region::Operand& output : region.outputs) {
    const Variable result = to_edge(values.at(output), output.axis);
    outputs.push_back(
        (output.is_cut() && !units.is_static() ? reshaped(result, by_unit(result.shape())) : result).id());
  }
  return Access::subgraph({body.shared_from_this(), std::move(inputs), std::move(outputs)});
}

// A region of symbolic sizes gets its number of shards when it is bound.
constexpr std::int64_t kOpenShardCount = 0;

bool has_symbolic_sizes(const GraphData& graph, const Region& region) {
  const auto is_open = [&](Id node) { return symbols_in(graph.type(graph.nodes[node].first_output).shape) != 0; };
  const auto is_open_input = [&](const Region::Operand& input) {
    return symbols_in(graph.type(input.variable).shape) != 0;
  };
  return std::ranges::any_of(region.nodes, is_open) || std::ranges::any_of(region.inputs, is_open_input);
}

std::optional<std::int64_t> shard_count(const GraphData& graph, const Region& region) {
  const ShardCosts costs = costs_of(graph, region);
  if (!has_symbolic_sizes(graph, region)) return costs.best_shard_count(region.units.size());
  // A region that gains only at the largest sizes of a class does not repay binding its body for each size.
  const std::int64_t units =
      region.units.is_static() ? region.units.size() : round_up(typical(region.units), tuning::kUsualShards);
  return costs.best_shard_count(units) ? std::optional(kOpenShardCount) : std::nullopt;
}

Variables add_shards(Rewriter& rewriter, const Region& region, std::int64_t shards, const Variables& inputs) {
  GraphData& source = rewriter.source();
  const auto cut_inputs = std::ranges::count_if(region.inputs, &Region::Operand::is_cut);
  const auto cut_outputs = std::ranges::count_if(region.outputs, &Region::Operand::is_cut);
  if (shards == kOpenShardCount) {
    const Subgraph body = region_body(source, region, SymbolScope::current().spare_symbol());
    const Attribute units = region.units.is_static() ? Attribute(region.units.size()) : Integers(region.units);
    const ShardCosts costs =
        costs_of(source, region).scaled(1 / static_cast<double>(typical_count(inputs.front().shape())));
    return build_outputs(rewriter.target(), open_shard_op(), inputs,
                         {body, units, costs.as_list(), cut_inputs, cut_outputs});
  }
  const std::int64_t units = region.units.size();
  const Subgraph smaller = region_body(source, region, units / shards);
  const Subgraph larger = units % shards == 0 ? smaller : region_body(source, region, (units / shards) + 1);
  return build_outputs(rewriter.target(), shard_op(), inputs,
                       {smaller, larger, units, shards, cut_inputs, cut_outputs});
}

void add_region(Rewriter& rewriter, const Region& region, std::int64_t shards) {
  GraphData& source = rewriter.source();
  Variables inputs;
  for (const Region::Operand& input : region.inputs) inputs.push_back(to_edge(rewriter[input.variable], input.axis));
  const Variables results = add_shards(rewriter, region, shards, inputs);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const auto [variable, axis] = region.outputs[i];
    rewriter.target().label = source.variables[variable].name;
    Variable result = results[i];
    if (axis >= 0) {
      result = from_edge(result, source.type(variable).shape.dims(), axis);
    } else if (shards != kOpenShardCount) {
      result = apply_op(builtin::sum.name(), {result}, {{"axes", 0}});
    }
    rewriter.bind(variable, result);
  }
}

}  // namespace

bool shard(SubgraphData& function) {
  std::vector<std::pair<Region, std::int64_t>> chosen;
  for (Region& region : find_regions(function)) {
    if (const std::optional<std::int64_t> shards = shard_count(*function.graph, region))
      chosen.emplace_back(std::move(region), *shards);
  }
  if (chosen.empty()) return false;
  std::vector<Ids> nodes;
  nodes.reserve(chosen.size());
  for (const auto& [region, shards] : chosen) nodes.push_back(region.nodes);
  replace_regions(function, nodes, [&](Rewriter& rewriter, std::size_t number) {
    add_region(rewriter, chosen[number].first, chosen[number].second);
  });
  return true;
}

}  // namespace dodiff::compiler
