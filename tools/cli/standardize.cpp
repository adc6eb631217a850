#include "standardize.hpp"

#include <algorithm>
#include <cmath>
#include <dodiff/edit.hpp>
#include <dodiff/eval.hpp>
#include <dodiff/ops/arithmetic.hpp>
#include <dodiff/ops/logic.hpp>
#include <dodiff/ops/math.hpp>
#include <dodiff/ops/reductions.hpp>
#include <limits>
#include <map>
#include <set>

namespace dodiff::tools {
namespace {

std::string scope_for(const Variable& input) { return "standardize/" + input.name(); }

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
  const Variable deviation = where(varies, standard_deviation(values, 0), 1);
  const std::vector<Tensor> statistics = eval({mean(values, 0), deviation});
  // A type loses a column if it rounds a value by more than this share of the deviation. Half precision is coarse by
  // its user's choice.
  const auto loses_column = [&](DType type) {
    const double share = type == float32 ? 1e-3 : 0.1;
    const Variable error = max(abs(cast(cast(values, type), float64) - values), 0);
    const Variable is_lost = logical_or(logical_and(varies, error > share * deviation), is_inf(error));
    return std::ranges::count(eval(is_lost).to_vector<double>(), 1) > 0;
  };
  while (dtype != float64 && loses_column(dtype)) dtype = dtype == float32 ? float64 : float32;
  return {.mean = statistics[0].cast(dtype), .deviation = statistics[1].cast(dtype), .dtype = dtype};
}

// Removes the first variable of each pair, which nothing reads any more, and gives its name to the second.
void hand_over_names(const Graph& model, const std::vector<std::pair<Variable, Variable>>& pairs) {
  if (pairs.empty()) return;
  std::set<std::uint32_t> leaving;
  std::vector<std::string> names;
  for (const auto& [earlier, later] : pairs) {
    leaving.insert(earlier.id());
    names.push_back(earlier.name());
  }
  Variables staying = model.variables();
  std::erase_if(staying, [&](const Variable& variable) { return leaving.contains(variable.id()); });
  prune(model, staying);
  for (std::size_t index = 0; index < pairs.size(); ++index) rename(pairs[index].second, names[index]);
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

Variables standardize(const Variables& inputs, const std::vector<Tensor>& rows) {
  const Graph model = inputs[0].graph();
  restore_state(inputs);
  std::map<std::uint32_t, Scaling> scalings;
  std::vector<std::string> names;
  bool widens = false;
  for (const Variable& input : inputs) {
    const Tensor& values = rows[names.size()];
    names.push_back(input.name());
    if (!is_floating(input.dtype()) || is_standardized(input)) continue;
    scalings[input.id()] = scaling_of(values, input.dtype());
    widens = widens || scalings[input.id()].dtype != input.dtype();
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
      const Variable centred = value - model.state("mean", found->second.mean);
      value = cast(centred / model.state("deviation", found->second.deviation), input.dtype());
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
