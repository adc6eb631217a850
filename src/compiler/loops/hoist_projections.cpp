#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/loops/loops.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/creation.hpp"
#include "graph/traversal.hpp"
#include "transforms/batch.hpp"

namespace dodiff::compiler {
namespace {

using ops::chained;
using ops::Mask;

// The values of a body that are better computed for all steps at once: small products of what follows from the slices
// alone, and the elementwise work that is done on those.
Ids find_projections(const ops::Scan& loop) {
  const SubgraphData& body = Access::data(loop.body);
  const GraphData& graph = *body.graph;
  Mask carries = chained({false}, Mask(loop.carries.size(), true));
  carries.resize(body.inputs.size());
  Mask stays = ops::reached_from(body, carries, ops::Flow::anything);
  const Mask varies = body_of(loop).varying();
  Mask projected(graph.variables.size());
  Ids projections;
  for (const Id id : body.order) {
    const NodeData& node = graph.nodes[id];
    if (!is_plain(graph, node) || node.op->has(Trait::random) ||
        std::ranges::any_of(node.inputs, [&](Id input) -> bool { return stays[input]; })) {
      for (const Id output : node.outputs()) stays[output] = true;
      continue;
    }
    const auto extends = [&](Id input) {
      return projected[input] && graph.type(input) == graph.type(node.first_output);
    };
    if (is_small_projection(graph, node, varies) || (node.op->loop && std::ranges::any_of(node.inputs, extends))) {
      projected[node.first_output] = true;
      projections.push_back(node.first_output);
    }
  }
  return projections;
}

// What computing these for every step takes.
std::uint64_t stacked_bytes(const ops::Scan& loop, const Ids& values) {
  const GraphData& graph = *Access::data(loop.body).graph;
  std::uint64_t bytes = 0;
  for (const Id id : nodes_needed(graph, values)) {
    // An elementwise op is fused, or written over its input.
    const NodeData& node = graph.nodes[id];
    for (const Id output : node.outputs()) bytes += node.op->loop ? 0 : typical_bytes(graph.type(output));
  }
  return bytes * static_cast<std::uint64_t>(steps_of(loop));
}

Variables hoist_projections_from(const ops::Scan& loop) {
  const Ids projections = find_projections(loop);
  if (steps_of(loop) == 1 || projections.empty() || stacked_bytes(loop, projections) > tuning::kMostStackedBytes)
    return {};
  const std::size_t carries = loop.carries.size();
  const std::size_t sequences = loop.sequences.size();

  const Variables inputs = chained({arange(loop.graph, length_of(loop))}, loop.sequences);
  const auto project = [&](const Variables& sample) {
    const Variables varying = chained(chained({sample.front()}, Variables(carries)), ops::rest_of(sample, 1));
    return BodyCopy(loop.body, loop.graph, chained(varying, loop.invariants)).build(projections);
  };
  const Batch steps(inputs.front());
  ops::Scan fed = loop;
  for (const Batched& value : steps.map(project, {inputs.begin(), inputs.end()}))
    fed.sequences.push_back(steps.spread(value));

  const Ids& outputs = Access::data(loop.body).outputs;
  const auto step = [&](const Variables& current, const Variables& slices, const Variable& index) {
    const Variables varying = chained(chained({index}, current), ops::range_of(slices, 0, sequences));
    BodyCopy copy(loop.body, loop.graph, chained(varying, loop.invariants));
    copy.bind(projections, ops::rest_of(slices, sequences));
    return ops::split_results(copy.build(outputs), carries);
  };
  return ops::all_of(fed.with_body(step).add());
}

}  // namespace

bool hoist_projections(SubgraphData& function) { return rewrite_scans(function, hoist_projections_from); }

}  // namespace dodiff::compiler
