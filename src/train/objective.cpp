#include <algorithm>
#include <optional>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/lbfgs.hpp"
#include "graph/random_state.hpp"
#include "train/checks.hpp"
#include "train/scaffold.hpp"

namespace dodiff {

struct Objective::Implementation {
  Variables parameters;
  std::size_t size = 0;
  // From the parameters, the feeds and any random state, to the loss and the gradients.
  std::optional<Function> function;
  std::vector<Tensor> arguments;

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

  const train::Scaffold scaffold(graph);
  Variables outputs = grad(loss, made->parameters);
  outputs.insert(outputs.begin(), loss);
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
    parameters()[index].set_value(implementation_->arguments[index]);
  }
}

double Objective::operator()(std::span<const double> point, std::span<double> gradient) const {
  implementation_->require_size("gradient", gradient.size());
  implementation_->unpack(point);
  const Results results = (*implementation_->function)(implementation_->arguments);
  for (std::size_t index = 1; index < results.size(); ++index) {
    const Tensor part = results[index];
    convert_elements(part.dtype(), part.bytes(), float64, gradient.data(), part.element_count());
    gradient = gradient.subspan(part.element_count());
  }
  return results[0].item<double>();
}

}  // namespace dodiff
