#include "graph/random_state.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "graph/keyed_streams.hpp"
#include "graph/name_index.hpp"
#include "graph/reserved_names.hpp"

namespace dodiff {
namespace {

Tensor initial_state(std::uint64_t seed) { return {{2}, Sizes{static_cast<std::int64_t>(seed), 0}}; }

Variable random_state(GraphData& root) {
  if (const Id found = find_variable(root, kRandomStateName); found != kNoId) return Access::variable(root, found);
  return add_stored(root, VariableKind::state, initial_state(0), std::string(kRandomStateName));
}

// A KeyScope's entry among the loops' indices, which keeps the two in order.
struct GivenKey {
  Variable operator()() const { return key; }

  Variable key;
  std::int64_t next_stream = kFirstKeyedStream;
};

}  // namespace

RandomSource next_random_source(const Graph& graph) {
  GraphData& root = Access::data(graph).outermost();
  GivenKey* given = nullptr;
  auto index = root.loop_indices.end();
  while (index != root.loop_indices.begin() && (given = std::prev(index)->target<GivenKey>()) == nullptr) --index;
  Variable key = given != nullptr ? given->key : random_state(root);
  for (; index != root.loop_indices.end(); ++index) key = apply_op("random_fold", {key, (*index)()});
  if (given != nullptr) return {.key = key, .stream = given->next_stream++};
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

KeyScope::KeyScope(const Variable& key) : entry_(key.graph(), GivenKey{.key = key}) {}

void Graph::set_seed(std::uint64_t seed) const {
  random_state(data_->outermost()).set_value(initial_state(seed));
  // `fit` derives the order of the rows from this count.
  data_->outermost().metadata.erase("epochs_trained");
}

}  // namespace dodiff
