#include <algorithm>
#include <map>
#include <ranges>

#include "base/message.hpp"
#include "dodiff/adapters.hpp"
#include "dodiff/edit.hpp"
#include "dodiff/eval.hpp"
#include "formats/import/names.hpp"
#include "formats/weights/weight_names.hpp"
#include "graph/builder.hpp"
#include "graph/cell.hpp"
#include "graph/rewire.hpp"
#include "graph/traversal.hpp"
#include "train/adapters/linear_layers.hpp"
#include "transforms/accumulators.hpp"
#include "transforms/transplant.hpp"

namespace dodiff {
namespace train {
namespace {

// Merges one adapter into the layers that share it.
class AdapterMerge {
 public:
  explicit AdapterMerge(std::vector<AdaptedLayer> uses)
      : uses_(std::move(uses)), graph_(uses_.front().result.graph()), data_(Access::data(graph_)), names_(graph_) {}

  void run() {
    // The merged matrix takes the place of the earliest source that only these layers read, in the same type. One
    // that has the layer's name is preferred.
    const LinearLayer& layer = uses_.front().layer;
    Variable holder;
    bool holds_transpose = false;
    bool is_transposed = layer.is_transposed;
    for (const Variable& source : layer.matrix_sources) {
      if (is_read_only_here(source) && (!holder.defined() || is_findable(source) || !is_findable(holder))) {
        holder = source;
        holds_transpose = is_transposed;
      }
      const NodeData* node = data_.producer(source.id());
      if (node == nullptr || !node->is_any_of(builtin::identity, builtin::transpose)) break;
      if (node->is(builtin::transpose) && swaps_axes(*node)) is_transposed = !is_transposed;
    }
    const auto reads_holder = [&](const AdaptedLayer& use) { return contains(use.layer.matrix_sources, holder); };
    if (holder.defined() && std::ranges::all_of(uses_, reads_holder)) {
      replace_matrix(holder, merged(holder, holds_transpose));
      for (const AdaptedLayer& use : uses_) restore(use, use.layer.result.node().inputs()[1]);
      return;
    }
    for (const AdaptedLayer& use : uses_) {
      const Variable& shared = use.layer.matrix();
      restore(use, store(merged(shared, use.layer.is_transposed), shared, free_name(data_, own_name())));
    }
  }

 private:
  static bool swaps_axes(const NodeData& transpose) {
    const Sizes order = transpose.attributes.front().as<Sizes>();
    return order.empty() || order.front() == 1 || order.front() == -1;
  }

  std::string layer_name() const {
    const std::string down = uses_.front().down.name();
    return down.substr(0, down.size() - kAdapterDown.size());
  }
  std::string own_name() const { return layer_name() + ".weight"; }
  // A name that was made up for a decoded matrix would hide the layer from patterns.
  bool is_findable(const Variable& matrix) const { return names_[matrix].name.starts_with(layer_name()); }

  // Derivative nodes do not count: they are of the model before the merge.
  bool is_read_only_here(const Variable& source) const {
    std::vector<bool> is_ours(data_.variables.size());
    std::vector<bool> follows(data_.variables.size());
    for (const AdaptedLayer& use : uses_) {
      is_ours[use.layer.result.id()] = true;
      for (const Variable& step : use.layer.matrix_sources) {
        follows[step.id()] = is_ours[step.id()] = contains(use.layer.matrix_sources, source);
        if (step.is_same(source)) break;
      }
    }
    const auto is_behind_source = [&](Id variable) { return follows[variable]; };
    if (data_.outputs_were_set && std::ranges::any_of(data_.outputs, is_behind_source)) return false;
    return std::ranges::none_of(all_nodes(data_), [&](Id id) {
      const NodeData& node = data_.nodes[id];
      return node.origin == kNoId && !is_ours[node.first_output] && std::ranges::any_of(node.inputs, is_behind_source);
    });
  }

  Tensor merged(const Variable& matrix, bool is_transposed) const {
    const AdaptedLayer& adapter = uses_.front();
    const Tensor down = adapter.down.value();
    const Tensor up = run_op("multiply", {adapter.up.value(), adapter.scale.value()}).front();
    const Tensor change = is_transposed
                              ? run_op("matmul", {up, down}).front()
                              : run_op("matmul", {down, up}, {{"transpose_a", true}, {"transpose_b", true}}).front();
    const Tensor sum = run_op("add", {eval(matrix).cast(change.dtype()), change}).front();
    return sum.dtype() == matrix.dtype() ? sum : sum.cast(matrix.dtype());
  }

  // It is a parameter if the matrix that it stands for could be trained.
  Variable store(const Tensor& value, const Variable& matrix, const std::string& name) const {
    if (std::ranges::count(dependencies({matrix}), VariableKind::parameter, &Variable::kind) == 0)
      return add_constant(data_, value, name);
    Variable parameter = add_stored(data_, VariableKind::parameter, value, name);
    Access::data(parameter).cell->is_trained = true;
    return parameter;
  }

  void replace_matrix(const Variable& matrix, Tensor value) const {
    if (matrix.kind() != VariableKind::result) {
      const bool is_frozen = matrix.kind() == VariableKind::constant;
      if (is_frozen) thaw(matrix);
      Access::data(matrix).cell->write(std::move(value));
      Access::data(matrix).cell->is_trained = true;
      if (is_frozen) freeze(matrix);
      return;
    }
    const std::string name = is_findable(matrix) ? matrix.name() : own_name();
    std::vector<bool> old(data_.variables.size());
    for (const Variable& source : dependencies({matrix})) old[source.id()] = true;
    const Variable stored = store(value, matrix, {});
    replace_all_uses(matrix, stored);
    erase_unread(data_, old);
    rename(stored, free_name(data_, name));
  }

  // The sum becomes the plain layer again.
  void restore(const AdaptedLayer& use, const Variable& matrix) const {
    Transaction transaction(data_);
    const Variable plain = use.layer.with_matrix(matrix);
    transaction.keep(
        perform_transplants(data_, {transplant_for(data_, use.result, plain, transaction.first_variable())}));
  }

  std::vector<AdaptedLayer> uses_;
  Graph graph_;
  GraphData& data_;
  WeightNames names_;
};

// Marks the optimisers' state for the marked parameters, and all state of an optimiser that has no other parameters.
void mark_optimizer_state(const Graph& graph, std::vector<bool>& marked) {
  const Variables states = graph.variables(VariableKind::state);
  std::map<std::string, bool> has_others;
  for (const Variable& state : states) {
    const std::string name = state.name();
    const std::string scope(optimizer_scope(Access::data(graph), name));
    if (scope.empty()) continue;
    marked[state.id()] = marked[graph[name.substr(scope.size(), name.rfind('/') - scope.size())].id()];
    has_others[scope] = has_others[scope] || !marked[state.id()];
  }
  for (const Variable& state : states) {
    const auto scope = has_others.find(state.name().substr(0, state.name().rfind('/') + 1));
    if (scope != has_others.end() && !scope->second) marked[state.id()] = true;
  }
}

// Erases the adapters and all that is computed from them, such as their gradients and updates, except what the graph's
// chosen outputs need.
void erase_adapters(const Graph& graph, const std::vector<AdaptedLayer>& adapted, std::vector<bool> leftovers) {
  GraphData& data = Access::data(graph);
  leftovers.resize(data.variables.size());
  std::vector<bool> doomed(data.variables.size());
  for (const AdaptedLayer& use : adapted) doomed[use.down.id()] = doomed[use.up.id()] = true;
  mark_optimizer_state(graph, doomed);
  if (data.outputs_were_set) {
    for (const Variable& needed : dependencies(graph.outputs())) doomed[needed.id()] = false;
  }
  for (const Id id : all_nodes(data)) {
    const NodeData& node = data.nodes[id];
    if (std::ranges::none_of(node.inputs, [&](Id input) { return doomed[input]; })) continue;
    for (const Id output : node.outputs()) doomed[output] = true;
    erase_node(data, id);
  }
  for (Id id = 0; id < doomed.size(); ++id) {
    if (doomed[id]) erase_variable(data, id);
  }
  std::erase_if(data.optimizer_calls, [&](const OptimizerCall& call) {
    return std::ranges::any_of(call.targets, [&](Id target) { return doomed[target]; });
  });
  erase_unread(data, leftovers);
}

// The variables between the layers' inputs and their sums, other than the adapters' matrices.
std::vector<bool> inside_adapters(const GraphData& graph, const std::vector<AdaptedLayer>& adapted) {
  std::vector<bool> inside(graph.variables.size());
  for (const AdaptedLayer& use : adapted) {
    inside[use.layer.result.id()] = inside[use.scale.id()] = true;
    for (Variable step = use.result.node().inputs()[1];
         !step.is_same(use.layer.input) && step.kind() == VariableKind::result;) {
      inside[step.id()] = true;
      step = step.node().inputs()[0];
    }
  }
  return inside;
}

}  // namespace
}  // namespace train

std::size_t merge_adapters(const Graph& graph) try {
  require_editable(Access::data(graph));
  const std::vector<train::AdaptedLayer> adapted = train::adapted_layers(graph);
  std::vector<bool> inside = train::inside_adapters(Access::data(graph), adapted);
  std::map<Id, std::vector<train::AdaptedLayer>> by_adapter;
  for (const train::AdaptedLayer& use : adapted) by_adapter[use.down.id()].push_back(use);
  for (auto& [down, uses] : by_adapter) train::AdapterMerge(std::move(uses)).run();
  train::erase_adapters(graph, adapted, std::move(inside));
  return by_adapter.size();
} catch (const Error&) {
  rethrow_within("merge_adapters");
}

}  // namespace dodiff
