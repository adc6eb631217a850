#include "solvers/minimize/flat_problem.hpp"

#include <algorithm>
#include <cmath>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "graph/graph_data.hpp"
#include "graph/reserved_names.hpp"
#include "graph/scaffold.hpp"
#include "solvers/support/checks.hpp"
#include "transforms/copier.hpp"

namespace dodiff::solvers {
namespace {

bool has_dtype(const Variables& variables, DType dtype) {
  return std::ranges::count(variables, dtype, &Variable::dtype) > 0;
}

// Fills the tensor from the start of the point, and returns the rest.
std::span<const double> unpack(std::span<const double> point, const Tensor& value) {
  convert_elements(float64, point.data(), value.dtype(), value.bytes(), value.element_count());
  return point.subspan(value.element_count());
}

}  // namespace

std::vector<double> flat_values(const Variables& parameters) {
  std::vector<double> all;
  for (const Variable& parameter : parameters) {
    const std::vector<double> values = parameter.value().to_vector<double>();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

void set_flat_values(const Variables& parameters, std::span<const double> point) {
  for (const Variable& parameter : parameters) {
    const Tensor value = Tensor::empty(parameter.dtype(), parameter.shape().sizes());
    point = unpack(point, value);
    parameter.set_value(value);
    Access::data(parameter).cell->is_trained = true;
  }
}

FlatProblem::FlatProblem(const Variables& outputs, const Feeds& feeds, const Variables& parameters)
    : parameters_(trained_parameters(outputs, parameters)), outputs_(outputs) {
  const auto add_input = [&](const Variable& variable, const Tensor& value) {
    inputs_.push_back(variable);
    arguments_.push_back(value);
  };
  for (const Variable& parameter : parameters_) {
    add_input(parameter, parameter.value());
    size_ += arguments_.back().element_count();
  }
  for (const Feed& feed : feeds) add_input(feed.variable, feed.value);
  const Graph graph = outputs.front().graph();
  if (graph.contains(kRandomStateName) && !contains(inputs_, graph[kRandomStateName])) {
    add_input(graph[kRandomStateName], graph[kRandomStateName].value());
  }
  if (std::ranges::any_of(parameters_, is_half, &Variable::dtype)) widen();
}

// In half precision a loss is a staircase, on which no search works. This replaces the outputs and the inputs by their
// copies in a wider graph.
void FlatProblem::widen() {
  const Variables needed = dependencies(outputs_);
  wide_ = has_dtype(needed, float64) || has_dtype(inputs_, float64) ? float64 : float32;

  GraphData& source = Access::graph_of(outputs_.front());
  const Graph copy;
  Copier copier(source, Access::data(copy), wide_);
  for (std::size_t index = 0; index < inputs_.size(); ++index) {
    inputs_[index] = copier.cut_at(ids_in(source, {inputs_[index]}).front());
    if (index < parameters_.size()) arguments_[index] = arguments_[index].cast(*wide_);
  }
  for (const Variable& variable : needed) {
    const std::shared_ptr<Cell>& cell = Access::data(variable).cell;
    if (!cell || copier.is_bound(variable.id())) continue;
    inputs_.push_back(copier.cut_at(variable.id()));
    others_.push_back(cell);
  }
  outputs_ = copier.copy(ids_in(source, outputs_));
}

void FlatProblem::require_size(std::string_view what, std::size_t given) const {
  if (given != size_) fail("the parameters have {} elements, but the {} has {}", size_, what, given);
}

Function FlatProblem::compile(const std::function<Variables(const Variables&, const Variables&)>& build,
                              const CompileOptions& options) const {
  const Scaffold scaffold(outputs_.front().graph());
  const Variables unknowns(inputs_.begin(), inputs_.begin() + std::ssize(parameters_));
  return dodiff::compile(inputs_, build(outputs_, unknowns), {}, options);
}

// Whether the parameters could not store the point that the arguments hold.
bool FlatProblem::overflows() const {
  constexpr double kGreatestFloat16 = 65504;
  for (std::size_t index = 0; index < parameters_.size(); ++index) {
    if (parameters_[index].dtype() != float16) continue;
    const auto is_too_large = [](double x) { return std::abs(x) > kGreatestFloat16; };
    if (std::ranges::any_of(arguments_[index].to_vector<double>(), is_too_large)) return true;
  }
  return false;
}

std::optional<Results> FlatProblem::call(const Function& function, std::span<const double> point) const {
  require_size("point", point.size());
  for (const Tensor& value : std::span(arguments_).first(parameters_.size())) point = unpack(point, value);
  if (overflows()) return std::nullopt;
  if (!wide_) return function(arguments_);
  std::vector<Tensor> all = arguments_;
  all.reserve(inputs_.size());
  for (const std::shared_ptr<Cell>& cell : others_) all.push_back(cell->read());
  for (Tensor& value : all) {
    if (is_floating(value.dtype()) && value.dtype() != *wide_) value = value.cast(*wide_);
  }
  return function(all);
}

}  // namespace dodiff::solvers
