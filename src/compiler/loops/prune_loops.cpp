#include <algorithm>

#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"
#include "dodiff/ops/creation.hpp"
#include "graph/nested_nodes.hpp"

namespace dodiff::compiler {
namespace {

const Subgraph& subgraph_of(const NodeData& node, std::string_view name) {
  return node.context().attribute<Subgraph>(name);
}

// The inputs of a loop's subgraph, after the index, that these of its results need.
ops::Mask operands_needed(const Subgraph& subgraph, const ops::Mask& results) {
  const SubgraphData& body = Access::data(subgraph);
  return ops::marks_of(ops::leading_to(body, results, ops::Flow::anything), ops::rest_of(body.inputs, 1));
}

// The results that a node must compute if `read` are read, and the operands that they need.
struct Needs {
  ops::Mask results;
  ops::Mask operands;
};

Needs needs_of_scan(const NodeData& node, const ops::Mask& read) {
  const Subgraph& body = subgraph_of(node, "body");
  const auto carries = static_cast<std::size_t>(node.context().attribute<std::int64_t>("carries"));
  Needs needs{.results = ops::widened_results(body, carries, read, ops::Flow::anything), .operands = {}};
  needs.operands = operands_needed(body, needs.results);
  ops::widen(needs.operands, ops::range_of(needs.results, 0, carries));
  return needs;
}

Needs needs_of_while(const NodeData& node, const ops::Mask& read) {
  const Subgraph& body = subgraph_of(node, "body");
  const std::size_t carries = ops::output_count(body);
  const ops::Mask tested = operands_needed(subgraph_of(node, "condition"), {true});
  ops::Mask results = ops::range_of(read, 0, carries);
  ops::widen(results, tested);
  results = ops::widened_results(body, carries, results, ops::Flow::anything);
  ops::Mask operands = ops::chained(operands_needed(body, results), ops::rest_of(tested, carries));
  ops::widen(operands, results);
  return {.results = results, .operands = operands};
}

// For each node that is needed, by its first output.
std::vector<Needs> find_needs(const SubgraphData& function) {
  const GraphData& graph = *function.graph;
  std::vector<Needs> all(graph.variables.size());
  ops::Mask read(graph.variables.size());
  for (const Id output : function.outputs) read[output] = true;
  for (const Id id : std::views::reverse(function.order)) {
    const NodeData& node = graph.nodes[id];
    ops::Mask results = ops::range_of(read, node.first_output, node.output_count);
    if (ops::count_of(results) == 0) continue;
    if (has_effect(node)) results.assign(results.size(), true);
    Needs& needs = all[node.first_output];
    needs = {.results = results, .operands = ops::Mask(node.inputs.size(), true)};
    if (node.is(builtin::scan)) needs = needs_of_scan(node, results);
    if (node.is(builtin::while_loop)) needs = needs_of_while(node, results);
    for (const Id input : ops::chosen(Ids(node.inputs), needs.operands)) read[input] = true;
  }
  return all;
}

// A carry that the body hands on unchanged is an invariant.
ops::Mask changing_carries(const SubgraphData& body, std::size_t carries, const ops::Mask& needed) {
  ops::Mask changing;
  for (std::size_t i = 0; i < carries; ++i) changing.push_back(needed[i] && body.outputs[i] != body.inputs[1 + i]);
  return changing;
}

// `current` in the places of the changing carries, and their first values in the others.
Variables all_carries(const Variables& initial, const Variables& current, const ops::Mask& changing) {
  Variables carries = ops::spread(current, changing);
  for (std::size_t i = 0; i < carries.size(); ++i) {
    if (!changing[i]) carries[i] = initial[i];
  }
  return carries;
}

std::size_t place_of(const Ids& ids, Id id) {
  return static_cast<std::size_t>(std::ranges::find(ids, id) - ids.begin());
}

Variables prune_scan(const ops::Scan& loop, const Needs& needs) {
  const SubgraphData& body = Access::data(loop.body);
  const std::size_t carries = loop.carries.size();
  const ops::Mask changing = changing_carries(body, carries, needs.results);
  const ops::Mask sliced = ops::range_of(needs.operands, carries, loop.sequences.size());
  // A value is stacked once, and a slice not at all.
  const Ids slices = ops::range_of(body.inputs, 1 + carries, loop.sequences.size());
  Ids stackable = slices;
  for (const Id output : ops::chosen(ops::rest_of(body.outputs, carries), ops::rest_of(needs.results, carries))) {
    if (place_of(stackable, output) == stackable.size()) stackable.push_back(output);
  }
  const ops::Scan pruned{.graph = loop.graph,
                         .carries = ops::chosen(loop.carries, changing),
                         .sequences = ops::chosen(loop.sequences, sliced),
                         .length = length_of(loop),
                         .reverse = loop.reverse};
  const auto step = [&](const Variables& current, const Variables& given, const Variable& index) {
    const Variables varying = ops::chained(all_carries(loop.carries, current, changing), ops::spread(given, sliced));
    BodyCopy copy(loop.body, loop.graph, ops::chained(ops::chained({index}, varying), loop.invariants));
    return ScanResult{.carries = copy.build(ops::chosen(ops::range_of(body.outputs, 0, carries), changing)),
                      .outputs = copy.build(ops::rest_of(stackable, slices.size()))};
  };
  const ScanResult result = pruned.with_body(step).add();
  Variables stacks = ops::chained(loop.sequences, result.outputs);
  stacks.emplace_back();
  Variables results = all_carries(loop.carries, result.carries, changing);
  for (const Id output : ops::rest_of(body.outputs, carries)) results.push_back(stacks[place_of(stackable, output)]);
  return results;
}

Variables prune_while(const ops::While& loop, const Needs& needs) {
  const ops::Mask changing = changing_carries(Access::data(loop.body), loop.carries.size(), needs.results);
  const auto part_of = [&](const Subgraph& subgraph, const Variables& invariants, const ops::Mask& results) {
    return [&, results](const Variables& current, const Variable& index) {
      const Variables varying = ops::chained({index}, all_carries(loop.carries, current, changing));
      return BodyCopy(subgraph, loop.graph, ops::chained(varying, invariants))
          .build(ops::chosen(Access::data(subgraph).outputs, results));
    };
  };
  const ops::While pruned{.graph = loop.graph, .carries = ops::chosen(loop.carries, changing)};
  const Variables results = pruned
                                .with_functions(part_of(loop.condition, loop.condition_invariants, {true}),
                                                part_of(loop.body, loop.body_invariants, changing))
                                .add();
  return ops::chained(all_carries(loop.carries, results, changing), {results.back()});
}

// For an op whose results are those of any of its subgraphs.
Variables prune_block(const BuildContext& op, const Needs& needs) {
  if (ops::count_of(needs.results) == needs.results.size()) return {};
  Attributes attributes = op.attributes();
  for (auto& [name, value] : attributes) {
    const Subgraph subgraph = value.as<Subgraph>();
    value = ops::with_outputs(subgraph, ops::chosen(Access::data(subgraph).outputs, needs.results));
  }
  return ops::spread(add_node(op.graph(), op.op().name, op.inputs(), attributes), needs.results);
}

}  // namespace

bool prune_loops(SubgraphData& function) {
  const std::shared_ptr<const GraphData> graph = function.graph;
  if (std::ranges::none_of(function.order, [&](Id node) { return graph->nodes[node].has_subgraph(); })) return false;
  const std::vector<Needs> all = find_needs(function);
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) {
    const Needs& needs = all[node.first_output];
    const BuildContext op(node.context(), rewriter.graph(), operands);
    Variables results;
    if (needs.results.empty()) return results;
    if (node.is(builtin::scan)) results = prune_scan(ops::Scan::of(op), needs);
    if (node.is(builtin::while_loop)) results = prune_while(ops::While::of(op), needs);
    if (node.is(builtin::cond) || node.is(builtin::counted_block)) results = prune_block(op, needs);
    // Only nodes that are dropped read these.
    for (std::size_t i = 0; i < results.size(); ++i) {
      const TensorType& type = graph->type(node.first_output + static_cast<Id>(i));
      if (!results[i].defined()) results[i] = full(op.graph(), type.dtype, type.shape, 0);
    }
    return results;
  });
}

}  // namespace dodiff::compiler
