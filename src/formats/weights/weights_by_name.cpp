// Saving and loading weights under the names and in the shapes that other frameworks know them by.
#include <algorithm>
#include <map>
#include <utility>

#include "dodiff/edit.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/weights.hpp"
#include "formats/file/file.hpp"
#include "formats/weights/weight_names.hpp"
#include "graph/cell.hpp"
#include "graph/cell_reads.hpp"
#include "graph/rewire.hpp"

namespace dodiff {
namespace {

struct NamedWeight {
  Variable variable;
  bool is_transposed = false;

  // Turns the variable's value into the file's, or back.
  Tensor turned(const Tensor& value) const { return is_transposed ? run_op("transpose", {value}).front() : value; }
};
using WeightsByName = std::map<std::string, NamedWeight, std::less<>>;

WeightsByName weights_by_name(const Variables& weights) {
  if (weights.empty()) fail("there are no weights");
  const Graph graph = weights.front().graph();
  const WeightNames names(graph);
  WeightsByName named;
  for (const Variable& weight : weights) {
    if (weight.graph() != graph) fail("{} belongs to another graph", weight);
    if (weight.kind() == VariableKind::placeholder || weight.kind() == VariableKind::result)
      fail("{} is a {}, and stores no value", weight, weight.kind());
    const auto [name, is_transposed] = names[weight];
    const Variable holder =
        named.emplace(name, NamedWeight{weight, is_transposed && weight.rank() == 2}).first->second.variable;
    if (!holder.is_same(weight)) fail("both {} and {} go by the name \"{}\"; rename one", holder, weight, name);
  }
  return named;
}

// The first few, in quotes.
std::string listed_names(const std::vector<std::string>& names) {
  constexpr std::size_t kMostShown = 5;
  std::vector<std::string> shown;
  for (const std::string& name : std::span(names).first(std::min(names.size(), kMostShown)))
    shown.push_back(message("\"{}\"", name));
  return join(shown) + (names.size() > kMostShown ? message(" and {} more", names.size() - kMostShown) : "");
}

WeightsReport compare_names(const WeightsByName& weights, const NamedTensors& tensors,
                            const LoadWeightsOptions& options) {
  WeightsReport report;
  for (const auto& [name, weight] : weights) (tensors.contains(name) ? report.loaded : report.missing).push_back(name);
  for (const auto& [name, tensor] : tensors) {
    if (!weights.contains(name)) report.unexpected.push_back(name);
  }
  std::vector<std::string> complaints;
  if (!options.allow_missing && !report.missing.empty())
    complaints.push_back("missing weights (see allow_missing): " + listed_names(report.missing));
  if (!options.allow_unexpected && !report.unexpected.empty())
    complaints.push_back("unexpected tensors (see allow_unexpected): " + listed_names(report.unexpected));
  if (!complaints.empty()) fail("{}", join(complaints, "; "));
  return report;
}

// Converts a tensor, unless that would turn a finite number into an infinity.
Tensor converted_value(const std::string& name, const Tensor& given, DType dtype) {
  Tensor value = given.cast(dtype);
  const auto infinities = [](const Tensor& tensor) { return run_op("is_inf", {tensor}).front(); };
  const bool may_overflow = given.dtype() != dtype && size_of(given.dtype()) >= size_of(dtype);
  if (may_overflow && !identical(infinities(value), infinities(given)))
    fail("\"{}\" has an element that is too large for {}", name, dtype);
  return value;
}

// The result shares no elements with a tensor that somebody else holds.
Tensor fitted_value(const std::string& name, const NamedWeight& weight, const Tensor& given) {
  const DType dtype = weight.variable.dtype();
  Sizes shape = weight.variable.shape().sizes();
  if (weight.is_transposed) std::ranges::reverse(shape);
  if (!given.defined()) fail("\"{}\" is an undefined tensor", name);
  if (given.shape() != shape || (given.dtype() != dtype && !(is_floating(dtype) && is_floating(given.dtype())))) {
    fail("\"{}\" is {}, but the model needs {}", name, given.type(), TensorType{dtype, shape});
  }
  return weight.turned(given.dtype() == dtype && (weight.is_transposed || given.is_unique())
                           ? given
                           : converted_value(name, given, dtype));
}

// Gives each variable its new value, all or none. A constant is thawed for that, which tells the functions that have
// its value built in.
void assign_weights(std::vector<std::pair<Variable, Tensor>> values) {
  Variables constants;
  std::erase_if(values, [](const auto& entry) {
    const Tensor& constant = Access::data(entry.first).facts.value;
    return constant.defined() && identical(constant, entry.second);
  });
  const auto refreeze = [&] {
    for (const Variable& constant : constants) {
      if (constant.kind() != VariableKind::constant) freeze(constant);
    }
  };
  try {
    for (const auto& [variable, value] : values) {
      if (variable.kind() == VariableKind::constant) thaw(constants.emplace_back(variable));
    }
  } catch (...) {
    refreeze();
    throw;
  }
  for (auto& [variable, value] : values) {
    Cell& cell = *Access::data(variable).cell;
    cell.write(std::move(value));
    cell.is_trained = false;
  }
  refreeze();
}

WeightsReport load_by_name(const Variables& variables, NamedTensors tensors, const LoadWeightsOptions& options) {
  const WeightsByName weights = weights_by_name(variables);
  require_editable(Access::graph_of(variables.front()));
  WeightsReport report = compare_names(weights, tensors, options);
  std::vector<std::pair<Variable, Tensor>> values;
  values.reserve(report.loaded.size());
  for (const std::string& name : report.loaded) {
    values.emplace_back(weights.at(name).variable, fitted_value(name, weights.at(name), tensors.at(name)));
    tensors.erase(name);
  }
  assign_weights(std::move(values));
  return report;
}

}  // namespace

void save_weights(const Variables& weights, const FilePath& path) {
  NamedTensors tensors;
  try {
    const WeightsByName named = weights_by_name(weights);
    const std::unordered_map<Id, Tensor> stored = read_cells(Access::graph_of(weights.front()));
    for (const auto& [name, weight] : named) {
      const VariableData& data = Access::data(weight.variable);
      tensors[name] = weight.turned(data.cell ? stored.at(weight.variable.id()) : data.facts.value);
    }
  } catch (const Error&) {
    rethrow_within("save_weights");
  }
  save_safetensors(tensors, path);
}

void save_weights(const Graph& graph, const FilePath& path) { save_weights(WeightNames(graph).weights(), path); }

WeightsReport load_weights(const Variables& weights, const FilePath& path, const LoadWeightsOptions& options) {
  NamedTensors tensors = load_safetensors(path);
  return naming_file(path, [&] { return load_by_name(weights, std::move(tensors), options); });
}

WeightsReport load_weights(const Graph& graph, const FilePath& path, const LoadWeightsOptions& options) {
  return load_weights(WeightNames(graph).weights(), path, options);
}

WeightsReport load_weights(const Graph& graph, const NamedTensors& tensors, const LoadWeightsOptions& options) try {
  return load_by_name(WeightNames(graph).weights(), tensors, options);
} catch (const Error&) {
  rethrow_within("load_weights");
}

}  // namespace dodiff
