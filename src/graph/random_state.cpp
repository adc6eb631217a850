#include "graph/random_state.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/reserved_names.hpp"

namespace dodiff {
namespace {

Tensor initial_state(std::uint64_t seed) { return {{2}, Sizes{static_cast<std::int64_t>(seed), 0}}; }

Variable random_state(GraphData& root) {
  if (const auto found = root.names.find(kRandomStateName); found != root.names.end()) {
    return Access::variable(root, found->second);
  }
  return add_stored(root, VariableKind::state, initial_state(0), std::string(kRandomStateName));
}

}  // namespace

RandomSource next_random_source(const Graph& graph) {
  GraphData& root = Access::data(graph).outermost();
  Variable key = random_state(root);
  for (const auto& index : root.loop_indices) key = apply_op("random_fold", {key, index()});
  for (const GraphData* open = root.open_child; open != nullptr; open = open->open_child) {
    root.next_stream = std::max(root.next_stream, open->next_stream);
  }
  return {.key = key, .stream = root.next_stream++};
}

LoopIndexScope::LoopIndexScope(const Graph& graph, std::function<Variable()> index)
    : root_(Access::data(graph).outermost().shared_from_this()) {
  root_->loop_indices.push_back(std::move(index));
}

LoopIndexScope::~LoopIndexScope() { root_->loop_indices.pop_back(); }

void Graph::set_seed(std::uint64_t seed) const {
  random_state(data_->outermost()).set_value(initial_state(seed));
  // `fit` derives the order of the rows from this count.
  data_->outermost().metadata.erase("epochs_trained");
}

}  // namespace dodiff
