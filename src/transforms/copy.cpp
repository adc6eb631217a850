#include "base/message.hpp"
#include "dodiff/edit.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/original_names.hpp"
#include "graph/random_state.hpp"
#include "graph/reserved_names.hpp"
#include "transforms/copier.hpp"
#include "transforms/region.hpp"

// The edits that copy nodes from one graph to another.
namespace dodiff {
namespace {

Graph copy_of(const Graph& graph, std::optional<DType> floating_type) {
  GraphData& source = Access::data(graph);
  Graph result;
  GraphData& target = Access::data(result);
  Copier copier(source, target, floating_type);
  copier.copy(ids_in(source, graph.variables()));
  target.outputs = ids_in(target, copier.copy(source.outputs));
  target.outputs_were_set = source.outputs_were_set;
  target.next_stream = source.next_stream;
  target.metadata = source.metadata;
  return result;
}

// A key for the draws of a spliced graph, whose streams the target may use too. No loop's index is negative.
Variable fresh_key(const Graph& graph) {
  const auto [key, stream] = next_random_source(graph);
  return apply_op("random_fold", {key, graph.constant(Tensor::scalar(-1 - stream))});
}

}  // namespace

Graph copy(const Graph& graph) { return copy_of(graph, {}); }

Graph with_floating_type(const Graph& graph, DType dtype) {
  if (!is_floating(dtype)) fail("with_floating_type: {} is not a floating type", dtype);
  return copy_of(graph, dtype);
}

Graph extract(const Variables& inputs, const Variables& outputs) try {
  if (outputs.empty()) fail("there must be at least one output");
  GraphData& source = Access::graph_of(outputs.front());
  Graph result;
  Copier copier(source, Access::data(result));
  for (const Id input : ids_in(source, inputs)) copier.cut_at(input);
  result.set_outputs(copier.copy(ids_in(source, outputs)));
  add_original_names(result, original_names(Access::graph(source)));
  return result;
} catch (const Error&) {
  rethrow_within("extract");
}

Variables splice(const Graph& target, const Graph& source, const std::map<std::string, Variable>& inputs) try {
  GraphData& into = Access::data(target);
  const Ids outputs = ids_in(Access::data(source), source.outputs());
  Transaction transaction(into);
  Copier copier(Access::data(source), into);
  for (const auto& [name, input] : inputs) {
    const Variable original = source[name];
    require_readable(into, {input});
    if (input.dtype() != original.dtype() || provably_different(input.shape(), original.shape())) {
      fail("{} cannot stand in for {}", input, original);
    }
    copier.bind(original.id(), input);
  }
  if (source.contains(kRandomStateName) && !copier.is_bound(source[kRandomStateName].id())) {
    copier.bind(source[kRandomStateName].id(), fresh_key(target));
  }
  Variables copies = copier.copy(outputs);
  transaction.keep(copies);
  add_original_names(target, original_names(source), into.scope);
  return copies;
} catch (const Error&) {
  rethrow_within("splice");
}

}  // namespace dodiff
