#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/lbfgs.hpp"
#include "graph/cell.hpp"
#include "graph/graph_data.hpp"
#include "graph/reserved_names.hpp"
#include "train/checks.hpp"
#include "train/scaffold.hpp"
#include "transforms/copier.hpp"

namespace dodiff {

namespace {

bool has_dtype(const Variables& variables, DType dtype) {
  return std::ranges::count(variables, dtype, &Variable::dtype) > 0;
}

}  // namespace

struct Objective::Implementation {
  Variables parameters;
  std::size_t size = 0;
  // From the parameters, the feeds and any random state, to the loss and the gradients.
  std::optional<Function> function;
  std::vector<Tensor> arguments;
  // If the function is of a wider copy of the graph: its floating type, and the other stored values that it reads,
  // which are its last inputs.
  std::optional<DType> wide;
  std::vector<std::shared_ptr<Cell>> others;

  void require_size(std::string_view what, std::size_t given) const {
    if (given != size) fail("the parameters have {} elements, but the {} has {}", size, what, given);
  }

  // The first arguments take the point.
  void unpack(std::span<const double> point) const {
    require_size("point", point.size());
    for (const Tensor& value : std::span(arguments).first(parameters.size())) {
      convert_elements(float64, point.data(), value.dtype(), value.bytes(), value.element_count());
      point = point.subspan(value.element_count());
    }
  }

  Results call() const {
    if (!wide) return (*function)(arguments);
    std::vector<Tensor> all = arguments;
    for (const std::shared_ptr<Cell>& cell : others) all.push_back(cell->read());
    for (Tensor& value : all) {
      if (is_floating(value.dtype()) && value.dtype() != *wide) value = value.cast(*wide);
    }
    return (*function)(all);
  }

  // Whether the parameters could not store the point that the arguments hold.
  bool overflows() const {
    constexpr double kGreatestFloat16 = 65504;
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      if (parameters[index].dtype() != float16) continue;
      const auto is_too_large = [](double x) { return std::abs(x) > kGreatestFloat16; };
      if (std::ranges::any_of(arguments[index].to_vector<double>(), is_too_large)) return true;
    }
    return false;
  }

  // In half precision the loss is a staircase, on which no line search works. This replaces the loss and the inputs by
  // their copies in a wider graph.
  void widen(Variable& loss, Variables& inputs) {
    const Variables needed = dependencies({loss});
    wide = has_dtype(needed, float64) || has_dtype(inputs, float64) ? float64 : float32;

    GraphData& source = Access::graph_of(loss);
    const Graph copy;
    Copier copier(source, Access::data(copy), wide);
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      inputs[index] = copier.cut_at(ids_in(source, {inputs[index]}).front());
      if (index < parameters.size()) arguments[index] = arguments[index].cast(*wide);
    }
    for (const Variable& variable : needed) {
      const std::shared_ptr<Cell>& cell = Access::data(variable).cell;
      if (!cell || copier.is_bound(variable.id())) continue;
      inputs.push_back(copier.cut_at(variable.id()));
      others.push_back(cell);
    }
    loss = copier.copy(ids_in(source, {loss})).front();
  }
};

Objective::Objective(const Variable& loss, const Feeds& feeds, const Variables& parameters,
                     const CompileOptions& options) {
  train::check_loss(loss);
  const auto made = std::make_shared<Implementation>();
  made->parameters = train::trained_parameters(loss, parameters);
  Variables inputs;
  const auto add_input = [&](const Variable& variable, const Tensor& value) {
    inputs.push_back(variable);
    made->arguments.push_back(value);
  };
  for (const Variable& parameter : made->parameters) {
    add_input(parameter, parameter.value());
    made->size += made->arguments.back().element_count();
  }
  for (const Feed& feed : feeds) add_input(feed.variable, feed.value);
  const Graph graph = loss.graph();
  if (graph.contains(kRandomStateName) && !contains(inputs, graph[kRandomStateName])) {
    add_input(graph[kRandomStateName], graph[kRandomStateName].value());
  }
  Variable computed = loss;
  if (std::ranges::any_of(made->parameters, is_half, &Variable::dtype)) made->widen(computed, inputs);

  const train::Scaffold scaffold(computed.graph());
  Variables outputs = grad(computed, Variables(inputs.begin(), inputs.begin() + std::ssize(made->parameters)));
  outputs.insert(outputs.begin(), computed);
  made->function = compile(inputs, outputs, {}, options);
  implementation_ = made;
}

const Variables& Objective::parameters() const { return implementation_->parameters; }

std::size_t Objective::element_count() const { return implementation_->size; }

std::vector<double> Objective::point() const {
  std::vector<double> all;
  for (const Variable& parameter : parameters()) {
    const std::vector<double> values = parameter.value().to_vector<double>();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

void Objective::set_point(std::span<const double> point) const {
  implementation_->unpack(point);
  for (std::size_t index = 0; index < parameters().size(); ++index) {
    parameters()[index].set_value(implementation_->arguments[index].cast(parameters()[index].dtype()));
  }
}

double Objective::operator()(std::span<const double> point, std::span<double> gradient) const {
  implementation_->require_size("gradient", gradient.size());
  implementation_->unpack(point);
  if (implementation_->overflows()) return std::numeric_limits<double>::infinity();
  const Results results = implementation_->call();
  for (std::size_t index = 1; index < results.size(); ++index) {
    const Tensor& part = results[index];
    convert_elements(part.dtype(), part.bytes(), float64, gradient.data(), part.element_count());
    gradient = gradient.subspan(part.element_count());
  }
  return results[0].item<double>();
}

}  // namespace dodiff
