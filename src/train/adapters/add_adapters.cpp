#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "dodiff/adapters.hpp"
#include "dodiff/edit.hpp"
#include "formats/weights/weight_names.hpp"
#include "graph/builder.hpp"
#include "graph/rewire.hpp"
#include "solvers/support/checks.hpp"
#include "train/adapters/linear_layers.hpp"
#include "train/layers/initial_seed.hpp"
#include "transforms/transplant.hpp"

namespace dodiff {
namespace train {
namespace {

// "q_proj" for "q_proj.weight", for "q_proj.weight/codes" and for "q_proj/weights".
std::string layer_of_weight(std::string name) {
  for (const std::string_view part : {"/narrow", "/codes"}) {
    if (name.ends_with(part)) name.resize(name.size() - part.size());
  }
  if (const std::size_t at = name.rfind(".weight/"); at != std::string::npos) return name.substr(0, at);
  for (const std::string_view part : {".weight", "/weights", "/weight"}) {
    if (name.ends_with(part)) return name.substr(0, name.size() - part.size());
  }
  return name;
}

struct ChosenLayer {
  LinearLayer layer;
  std::string name;
};

// A layer is named after the first variable that matches on the way from the stored tensor. So an output layer that is
// tied to an embedding can be chosen by either name.
std::vector<ChosenLayer> choose_layers(const Graph& graph, const std::vector<std::string>& patterns) {
  if (patterns.empty()) fail("there must be at least one pattern");
  const WeightNames names(graph);
  std::vector<ChosenLayer> chosen;
  Variables all_stored;
  std::set<std::string_view> used;
  for (const LinearLayer& layer : linear_layers(graph)) {
    all_stored.push_back(layer.matrix_sources.back());
    std::string name;
    for (const Variable& source : std::views::reverse(layer.matrix_sources)) {
      for (const std::string& pattern : patterns) {
        if (!names.matches(source, pattern)) continue;
        used.insert(pattern);
        if (name.empty()) name = layer_of_weight(names[source].name);
      }
    }
    if (!name.empty()) chosen.push_back({.layer = layer, .name = name});
  }
  for (const std::string& pattern : patterns) {
    if (!used.contains(pattern)) names.reject(pattern, "weight of a linear layer", all_stored);
  }
  for (const AdaptedLayer& adapted : adapted_layers(graph)) {
    for (const auto& [layer, name] : chosen) {
      if (layer.result.is_same(adapted.layer.result)) fail("the layer \"{}\" already has an adapter", name);
    }
  }
  return chosen;
}

// Makes the matrices of the adapters. The layers of a module that is called several times share one adapter.
class AdapterMatrices {
 public:
  AdapterMatrices(Graph graph, std::int64_t rank) : graph_(std::move(graph)), rank_(rank) {}

  // It starts as the weight of a linear layer in PyTorch does.
  Variable down(const ChosenLayer& chosen) {
    const double bound = 1 / std::sqrt(static_cast<double>(std::max<std::int64_t>(chosen.layer.inputs(), 1)));
    const std::string name = chosen.name + std::string(kAdapterDown);
    const DType dtype = computing_type(chosen.layer.result.dtype());
    return parameter(name,
                     Tensor::uniform(dtype, {rank_, chosen.layer.inputs()}, initial_seed(graph_, name), -bound, bound));
  }
  Variable up(const ChosenLayer& chosen) {
    const DType dtype = computing_type(chosen.layer.result.dtype());
    return parameter(chosen.name + std::string(kAdapterUp), Tensor::zeros(dtype, {chosen.layer.outputs(), rank_}));
  }
  const Variables& made() const { return made_; }

 private:
  Variable parameter(const std::string& name, Tensor value) {
    if (graph_.contains(name) && contains(made_, graph_[name]) && graph_[name].type() == value.type())
      return graph_[name];
    if (graph_.contains(name)) fail("another layer's adapter has the name \"{}\"", name);
    return made_.emplace_back(add_stored(Access::data(graph_), VariableKind::parameter, std::move(value), name));
  }

  Graph graph_;
  std::int64_t rank_;
  Variables made_;
};

void freeze_all_but_adapters(const Graph& graph) {
  for (const Variable& parameter : graph.parameters()) {
    if (!parameter.name().ends_with(kAdapterDown) && !parameter.name().ends_with(kAdapterUp)) freeze(parameter);
  }
}

}  // namespace
}  // namespace train

Variables add_adapters(const Graph& graph, const std::vector<std::string>& patterns,
                       const AdapterOptions& options) try {
  check_count("rank", options.rank);
  if (!std::isfinite(options.alpha)) fail("alpha must be finite, not {}", options.alpha);
  if (!(options.dropout >= 0 && options.dropout < 1)) fail("dropout must be in [0, 1), not {}", options.dropout);
  GraphData& data = Access::data(graph);
  require_editable(data);
  Transaction transaction(data);
  train::AdapterMatrices matrices(graph, options.rank);
  std::vector<Transplant> transplants;
  for (const train::ChosenLayer& chosen : train::choose_layers(graph, patterns)) {
    const Variable down = matrices.down(chosen);
    const Variable sum = with_adapter(chosen.layer, down, matrices.up(chosen),
                                      options.alpha / static_cast<double>(options.rank), options.dropout);
    transplants.push_back(transplant_for(data, chosen.layer.result, sum, transaction.first_variable()));
  }
  transaction.keep(perform_transplants(data, std::move(transplants)));
  if (options.freeze_base) train::freeze_all_but_adapters(graph);
  return matrices.made();
} catch (const Error&) {
  rethrow_within("add_adapters");
}

}  // namespace dodiff
