#include "standardize.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <dodiff/edit.hpp>
#include <dodiff/error.hpp>
#include <dodiff/eval.hpp>
#include <dodiff/ops/arithmetic.hpp>
#include <dodiff/ops/logic.hpp>
#include <dodiff/ops/math.hpp>
#include <dodiff/ops/reductions.hpp>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "precision.hpp"

namespace dodiff::tools {
namespace {

std::string scope_for(const Variable& input) { return "standardize/" + input.name(); }

// The statistics are float64.
struct Scaling {
  Tensor mean;
  Tensor deviation;
  // The type in which the model must receive the values.
  DType dtype = float32;
};

Scaling scaling_of(const Tensor& rows, DType dtype) {
  const Variable values = Graph().constant(rows.cast(float64));
  // A column that varies only in float64's last bits is constant.
  const Variable varies =
      max(values, 0) - min(values, 0) > 4 * std::numeric_limits<double>::epsilon() * max(abs(values), 0);
  const std::vector<Tensor> statistics = eval({mean(values, 0), where(varies, standard_deviation(values, 0), 1)});
  // Half precision is coarse by its user's choice.
  while (lost_column(rows, dtype, {.share = dtype == float32 ? 1e-3 : 0.1}).has_value()) {
    dtype = dtype == float32 ? float64 : float32;
  }
  return {.mean = statistics[0], .deviation = statistics[1], .dtype = dtype};
}

// Nothing else may read them.
void remove_variables(const Graph& model, const Variables& variables) {
  std::set<std::uint32_t> leaving;
  for (const Variable& variable : variables) leaving.insert(variable.id());
  Variables staying = model.variables();
  std::erase_if(staying, [&](const Variable& variable) { return leaving.contains(variable.id()); });
  prune(model, staying);
}

// Removes the first variable of each pair, which nothing reads any more, and gives its name to the second.
void hand_over_names(const Graph& model, const std::vector<std::pair<Variable, Variable>>& pairs) {
  if (pairs.empty()) return;
  Variables leaving;
  std::vector<std::string> names;
  for (const auto& [earlier, later] : pairs) {
    leaving.push_back(earlier);
    names.push_back(earlier.name());
  }
  remove_variables(model, leaving);
  for (std::size_t index = 0; index < pairs.size(); ++index) rename(pairs[index].second, names[index]);
}

// Takes an input's standardisation out of the model. Its statistics go to `scaling`, except for the new columns.
void take_over_scaling(const Variable& input, const std::set<std::int64_t>& new_columns, Scaling& scaling) {
  const Graph model = input.graph();
  const Variable mean = model[scope_for(input) + "/mean"];
  const Variable deviation = model[scope_for(input) + "/deviation"];
  const auto result_of = [&](const Variables& operands) {
    for (const Variable& variable : model.variables(VariableKind::result)) {
      if (are_same(variable.node().inputs(), operands)) return variable;
    }
    throw Error(
        fmt::format("the standardisation of {} has been edited, so it cannot take other columns", to_string(input)));
  };
  const Variable centred = result_of({input, mean});
  const Variable scaled = result_of({centred, deviation});
  const auto keep = [&](const Variable& earlier, Tensor& statistic) {
    const std::vector<double> kept = earlier.value().to_vector<double>();
    std::vector<double> values = statistic.to_vector<double>();
    for (std::size_t column = 0; column < std::min(kept.size(), values.size()); ++column) {
      if (!new_columns.contains(static_cast<std::int64_t>(column))) values[column] = kept[column];
    }
    statistic = Tensor(statistic.shape(), values);
  };
  keep(mean, scaling.mean);
  keep(deviation, scaling.deviation);
  replace_all_uses(scaled, input);
  remove_variables(model, {scaled, centred, mean, deviation});
}

// The statistics are state, so that a checkpoint holds them too. ONNX has no state, so they come back as constants.
void restore_state(const Variables& inputs) {
  const Graph model = inputs[0].graph();
  std::vector<std::pair<Variable, Variable>> replaced;
  for (const Variable& input : inputs) {
    for (const std::string& name : {scope_for(input) + "/mean", scope_for(input) + "/deviation"}) {
      if (!model.contains(name) || model[name].kind() != VariableKind::constant) continue;
      replaced.emplace_back(model[name], model.state("", model[name].value()));
      replace_all_uses(replaced.back().first, replaced.back().second);
    }
  }
  hand_over_names(model, replaced);
}

}  // namespace

bool is_standardized(const Variable& input) { return input.graph().contains(scope_for(input) + "/mean"); }

Variables standardize(const Variables& inputs, const std::vector<Tensor>& rows, const Standardizing& choice) {
  const Graph model = inputs[0].graph();
  restore_state(inputs);
  std::map<std::uint32_t, Scaling> scalings;
  std::vector<std::string> names;
  bool widens = false;
  std::int64_t end = 0;
  for (const Variable& input : inputs) {
    const Tensor& values = rows[names.size()];
    names.push_back(input.name());
    const std::int64_t begin = std::exchange(end, end + values.element_count() / values.shape()[0]);
    std::set<std::int64_t> new_columns;
    for (std::int64_t column = begin; column < end; ++column) {
      if (choice.new_columns.contains(column)) new_columns.insert(column - begin);
    }
    const bool was_scaled = is_standardized(input);
    if (!is_floating(input.dtype()) || (was_scaled ? new_columns.empty() : !choice.scales_all)) continue;
    Scaling& scaling = scalings[input.id()] = scaling_of(values, input.dtype());
    if (was_scaled) take_over_scaling(input, new_columns, scaling);
    widens = widens || scaling.dtype != input.dtype();
  }

  // A placeholder cannot change its type. All are made anew if one must be, so that they keep their order.
  std::vector<std::pair<Variable, Variable>> replaced;
  for (const Variable& input : model.placeholders()) {
    const auto found = scalings.find(input.id());
    const bool is_scaled = found != scalings.end();
    Variable value = input;
    if (widens) {
      value = model.placeholder("", is_scaled ? found->second.dtype : input.dtype(), input.shape());
      replaced.emplace_back(input, value);
    }
    if (is_scaled) {
      const NameScope scope(model, scope_for(input));
      const Variable centred = value - model.state("mean", found->second.mean.cast(value.dtype()));
      value = cast(centred / model.state("deviation", found->second.deviation.cast(value.dtype())), input.dtype());
    }
    if (!value.is_same(input)) replace_all_uses(input, value);
  }
  hand_over_names(model, replaced);

  Variables result;
  result.reserve(names.size());
  for (const std::string& name : names) result.push_back(model[name]);
  return result;
}

}  // namespace dodiff::tools
