// Finds the regions whose tensors are so small that starting a kernel costs more than their arithmetic.
#include <algorithm>
#include <numeric>

#include "base/elements.hpp"
#include "compiler/passes/overwritten.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/regions.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/symbolic.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "compiler/unroll/region_ops.hpp"
#include "compiler/unroll/unroller.hpp"
#include "graph/builder.hpp"
#include "kernels/elementwise/program.hpp"

namespace dodiff::compiler {
namespace {

// The number of elements, or -1 for a tensor that no program takes.
std::int64_t unrolled_count(const GraphData& graph, Id variable) {
  const TensorType& type = graph.type(variable);
  return type.shape.is_static() && !is_half(type.dtype) ? type.shape.element_count().size() : -1;
}

bool is_tiny(const GraphData& graph, Id variable) {
  const std::int64_t count = unrolled_count(graph, variable);
  return count > 0 && count <= tuning::kMostUnrolledElements;
}

// For each variable, whether some step may write over its buffer. A region that read such a table might have to wait
// for that step, and so force a copy.
std::vector<bool> overwritten_tables(const SubgraphData& function) {
  std::vector<bool> marks = find_overwritten(function);
  for (const Id id : function.order) {
    const NodeData& node = function.graph->nodes[id];
    if (node.op->view && marks[node.inputs[0]]) marks[node.first_output] = true;
  }
  return marks;
}

bool joins_scalars(const GraphData& graph, const NodeData& node, const std::vector<bool>& is_overwritten) {
  const OpDef& op = *node.op;
  const auto tiny = [&](Id variable) { return is_tiny(graph, variable); };
  if (node.has_variable_attributes() || symbols_in(node.attributes) != 0 || node.is(builtin::after) ||
      op.has(Trait::has_effect))
    return false;
  if (node.is(builtin::concatenate))
    return std::ranges::all_of(node.inputs, tiny) &&
           unrolled_count(graph, node.first_output) <=
               std::max<std::int64_t>(tuning::kMostUnrolledElements, 4 * std::ssize(node.inputs));
  if (!std::ranges::all_of(node.outputs(), tiny)) return false;
  if (op.loop) {
    return unrolled_count(graph, node.first_output) <= tuning::kMostInlineElements &&
           std::ranges::all_of(node.inputs, tiny) && node.inputs.size() < kernels::Program::kMostOperands;
  }
  // An optimiser's kernel stays a step of its own, which can update its parameter in place.
  if (op.has(Trait::in_place) && !op.unroll && !is_scatter(node) && !is_control(node)) return false;
  const bool may_read_table =
      (op.view || is_gather(node)) && unrolled_count(graph, node.inputs[0]) > 0 && !is_overwritten[node.inputs[0]];
  return std::ranges::all_of(std::span(node.inputs).subspan(may_read_table ? 1 : 0), tiny);
}

// The region as a function of its inputs, in a graph of its own.
SubgraphData cut_out(GraphData& source, const Ids& nodes, const RegionEdge& edge) {
  const Graph graph = anonymous_graph();
  GraphData& target = Access::data(graph);
  Replay replay(source, target);
  Ids inputs;
  inputs.reserve(edge.inputs.size());
  for (const Id input : edge.inputs) {
    const Variable placeholder = add_placeholder(target, source.type(input), source.variables[input].name);
    replay.bind(input, placeholder);
    inputs.push_back(placeholder.id());
  }
  for (const Id node : nodes) replay.copy_node(node);
  return {target.shared_from_this(), std::move(inputs), ids_in(target, replay[edge.outputs])};
}

// The edge of a region that is one node. Its operands keep their places, even if they are equal.
RegionEdge own_edge(const GraphData& graph, const NodeData& node) {
  RegionEdge edge{.outputs = {node.outputs().begin(), node.outputs().end()}};
  for (const Id input : node.inputs) {
    if (!graph.variables[input].facts.value.defined() && std::ranges::count(edge.inputs, input) == 0)
      edge.inputs.push_back(input);
  }
  return edge;
}

// Whether a subgraph computes a tensor of symbolic size, rather than only indexing it.
bool computes_symbolic_tensors(const Attribute& attribute) {
  if (attribute.kind() != AttributeKind::subgraph) return false;
  const SubgraphData& body = Access::data(attribute.as<Subgraph>());
  return std::ranges::any_of(body.order, [&](Id id) {
    const NodeData& node = body.graph->nodes[id];
    return !node.op->view && !is_scatter(node) && !is_control(node) &&
           symbols_in(body.graph->type(node.first_output).shape) != 0;
  });
}

bool can_unroll_typically(const SubgraphData& region) {
  return can_unroll(symbols_in(region) == 0 ? region : substituted(region, SymbolScope::current().typical_symbols()));
}

// The length of a region that is one scan, if no other size is symbolic and every stacked result is an output. Else 0.
Dim open_length(const SubgraphData& region) {
  const GraphData& graph = *region.graph;
  const NodeData& node = graph.nodes[region.order.front()];
  if (region.order.size() > 1 || !node.is(builtin::scan) ||
      symbols_in(Access::data(node.context().attribute<Subgraph>("body"))) != 0)
    return 0;
  const auto carries = static_cast<Id>(node.context().attribute<std::int64_t>("carries"));
  const auto is_output = [&](Id output) { return std::ranges::count(region.outputs, output) == 1; };
  if (!std::ranges::all_of(node.outputs() | std::views::drop(carries), is_output)) return 0;
  const Dim length = node.context().attribute<std::int64_t>("sequences") > 0
                         ? graph.type(node.inputs[carries]).shape[0]
                         : NodeView(graph, node).context().dims("length").front();
  return assume_at_least(length, kLeastSymbolicSize) ? length : 0;
}

std::vector<Attribute> program_attributes(SubgraphData region) {
  if (symbols_in(region) == 0) return {Access::subgraph(std::move(region)), Sizes{}, 0};
  Dims symbols = SymbolScope::current().typical_symbols();
  for (std::size_t i = 0; i < symbols.size(); ++i) symbols[i] = size_symbol(i);
  const Dim length = open_length(region);
  return {Access::subgraph(std::move(region)), symbols, length == 0 ? Attribute(0) : Attribute(Dims{length})};
}

bool is_unrollable_control(GraphData& graph, Id id) {
  const NodeData& node = graph.nodes[id];
  const auto is_known = [&](Id variable) {
    return is_plannable(graph.type(variable).shape) && !is_half(graph.type(variable).dtype);
  };
  // A branch that gives a table stays a step, which can hand the table on in place.
  const auto tiny = [&](Id variable) { return is_tiny(graph, variable); };
  if (node.is(builtin::cond) && !std::ranges::all_of(node.outputs(), tiny)) return false;
  return is_control(node) && !node.has_variable_attributes() && std::ranges::all_of(node.inputs, is_known) &&
         std::ranges::all_of(node.outputs(), is_known) &&
         std::ranges::none_of(node.attributes, computes_symbolic_tensors) &&
         can_unroll_typically(cut_out(graph, {id}, own_edge(graph, node)));
}

std::vector<Ids> find_scalar_regions(const SubgraphData& function) {
  GraphData& graph = *function.graph;
  const std::vector<bool> is_overwritten = overwritten_tables(function);
  Ids kinds(graph.nodes.size(), kNoId);
  std::vector<Ids> alone;  // the loops and branches that have large operands
  std::vector<bool> is_wanted(graph.variables.size());
  for (const Id output : function.outputs) is_wanted[output] = true;
  for (const Id id : std::views::reverse(function.order)) {
    const NodeData& node = graph.nodes[id];
    if (node.has_subgraph() && !is_unrollable_control(graph, id)) continue;
    // A view that only other steps read costs nothing where it is.
    if (!joins_scalars(graph, node, is_overwritten) || (node.op->view && !is_wanted[node.first_output])) {
      if (node.has_subgraph()) alone.push_back({id});
      continue;
    }
    kinds[id] = 0;
    for (const Id input : node.inputs) is_wanted[input] = true;
  }
  if (std::ranges::count(kinds, Id{0}) == 0) return alone;
  std::vector<Ids> regions = group_by_kind(function, kinds);
  std::erase_if(regions, [&](const Ids& nodes) {
    const auto gain = [&](Id id) {
      const NodeData& node = graph.nodes[id];
      if (node.has_subgraph()) return tuning::kFewestUnrolledNodes;
      return node.op->unroll || is_gather(node) || is_scatter(node) ? 1 : 0;
    };
    return std::transform_reduce(nodes.begin(), nodes.end(), 0, std::plus(), gain) < tuning::kFewestUnrolledNodes;
  });
  regions.insert(regions.end(), alone.begin(), alone.end());
  return regions;
}

}  // namespace

bool unroll_scalars(SubgraphData& function) {
  const std::vector<Ids> regions = find_scalar_regions(function);
  if (regions.empty()) return false;
  std::vector<RegionEdge> edges = edges_of(function, regions);
  const SubgraphData& source = function;
  replace_regions(function, regions, [&](Rewriter& rewriter, std::size_t number) {
    const RegionEdge& edge = edges[number];
    // A region that is the whole function needs no copy.
    SubgraphData body = regions[number].size() == source.order.size()
                            ? SubgraphData(source.graph, edge.inputs, edge.outputs)
                            : cut_out(*source.graph, regions[number], edge);
    const bool is_infallible = std::ranges::all_of(regions[number], [&](Id id) {
      const NodeData& node = source.graph->nodes[id];
      const bool is_real = is_floating(source.graph->type(node.first_output).dtype);
      return node.op->view || node.op->has(Trait::infallible) ||
             (is_real && node.is_any_of(builtin::divide, builtin::pow));
    });
    rewriter.bind(edge.outputs, build_outputs(rewriter.target(), scalar_program_op(is_infallible),
                                              rewriter[edge.inputs], program_attributes(std::move(body))));
  });
  return true;
}

}  // namespace dodiff::compiler
