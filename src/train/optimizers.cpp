#include "dodiff/optimizers.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"

namespace dodiff {
namespace {

// Everything is checked before the first node is added, so that a mistake leaves the graph as it was.
void check_parameters(std::string_view optimizer, const Variables& parameters) {
  if (parameters.empty()) fail("{}: there are no parameters to train", optimizer);
  std::unordered_set<std::uint32_t> seen;
  for (const Variable& parameter : parameters) {
    if (!parameter) fail("{}: a parameter is missing", optimizer);
    if (parameter.kind() != VariableKind::parameter && parameter.kind() != VariableKind::state) {
      fail("{}: {} is a {}, which cannot be trained", optimizer, parameter, parameter.kind());
    }
    if (!is_floating(parameter.dtype())) fail("{}: {} must have a floating type", optimizer, parameter);
    if (parameter.graph() != parameters[0].graph()) fail("{}: {} belongs to another graph", optimizer, parameter);
    if (!seen.insert(parameter.id()).second) fail("{}: {} is listed twice", optimizer, parameter);
  }
}

void check_gradients_fit(std::string_view optimizer, const Variables& parameters, const Variables& gradients) {
  if (parameters.size() != gradients.size()) {
    fail("{}: {} parameters were given {} gradients", optimizer, parameters.size(), gradients.size());
  }
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const Variable& parameter = parameters[index];
    const Variable& gradient = gradients[index];
    if (!gradient) fail("{}: the gradient of {} is missing", optimizer, parameter);
    if (gradient.graph() != parameter.graph()) fail("{}: {} belongs to another graph", optimizer, gradient);
    if (gradient.dtype() != parameter.dtype() || provably_different(gradient.shape(), parameter.shape())) {
      fail("{}: the gradient {} must have the type and shape of {}", optimizer, gradient, parameter);
    }
  }
}

void check_setting(std::string_view optimizer, std::string_view name, double value) {
  if (!std::isfinite(value) || value < 0)
    fail("{}: {} must be finite and not negative, but is {}", optimizer, name, value);
}

double number_of(const Operand& operand) {
  return operand.beside(Graph().constant(Tensor::scalar(0.0))).value().item<double>();
}

void check_rate(std::string_view optimizer, const Operand& rate, const Graph& graph) {
  const Variable& variable = rate.variable();
  if (!variable) {
    check_setting(optimizer, "lr", number_of(rate));
  } else if (variable.graph() != graph) {
    fail("{}: the rate {} belongs to another graph", optimizer, variable);
  } else if (!is_floating(variable.dtype()) || provably_different(variable.shape(), Shape())) {
    fail("{}: the rate {} must be a floating scalar", optimizer, variable);
  }
}

void check(const SGD& sgd, const Variables& parameters) {
  check_parameters("SGD", parameters);
  check_rate("SGD", sgd.lr, parameters[0].graph());
  check_setting("SGD", "momentum", sgd.momentum);
  if (sgd.nesterov && sgd.momentum == 0) fail("SGD: nesterov needs a momentum");
}

void check(const Adam& adam, const Variables& parameters) {
  check_parameters("Adam", parameters);
  check_rate("Adam", adam.lr, parameters[0].graph());
  check_setting("Adam", "beta1", adam.beta1);
  check_setting("Adam", "beta2", adam.beta2);
  check_setting("Adam", "epsilon", adam.epsilon);
  if (adam.beta1 >= 1 || adam.beta2 >= 1)
    fail("Adam: beta1 and beta2 must be below 1, but are {} and {}", adam.beta1, adam.beta2);
}

template <class Optimizer>
Updates minimize_with(const Optimizer& optimizer, const Variable& loss, Variables parameters) {
  if (parameters.empty()) {
    parameters = dependencies({loss});
    std::erase_if(parameters, [](const Variable& variable) {
      return variable.kind() != VariableKind::parameter || !is_floating(variable.dtype());
    });
    if (parameters.empty()) fail("minimize: {} depends on no floating parameter", loss);
  }
  check(optimizer, parameters);
  return optimizer.apply(parameters, grad(loss, parameters));
}

// The first of "adam", "adam_2", "adam_3" and so on that starts no name in the graph.
std::string unused_scope(const Graph& graph, const std::string& stem) {
  std::vector<std::string> names;
  for (const Variable& variable : graph.variables()) {
    if (const std::string name = "/" + variable.name(); name.find(stem) != std::string::npos) names.push_back(name);
  }
  for (int number = 1;; ++number) {
    const std::string scope = number == 1 ? stem : message("{}_{}", stem, number);
    const std::string part = "/" + scope + "/";
    if (std::ranges::all_of(names, [&](const std::string& name) { return name.find(part) == std::string::npos; }))
      return scope;
  }
}

// Half-precision parameters are updated, and have their state, in float32: squares of gradients would underflow.
DType working_type(const Variable& parameter) { return is_half(parameter.dtype()) ? float32 : parameter.dtype(); }

Variable zero_state(const Variable& parameter, std::string_view role) {
  return parameter.graph().state(message("{}/{}", parameter.name(), role),
                                 Tensor::zeros(working_type(parameter), parameter.shape().sizes()));
}

// A scalar that all parameters share, cast at most once.
class SharedScalar {
 public:
  explicit SharedScalar(Variable wide) : wide_(std::move(wide)) {}

  const Variable& as(DType dtype) {
    if (dtype == float64) return wide_;
    if (!narrow_) narrow_ = cast(wide_, float32);
    return narrow_;
  }

 private:
  Variable wide_;
  Variable narrow_;
};

// A shape that is known only when the graph runs must not be broadcast to the parameter's.
Variable with_shape(const Variable& x, const Shape& shape) { return x.shape() == shape ? x : reshape(x, shape); }

Variable wide_rate(const Graph& graph, const Operand& rate) {
  return rate.variable() ? cast(with_shape(rate.variable(), {}), float64)
                         : graph.constant(Tensor::scalar(number_of(rate)));
}

}  // namespace

Updates SGD::apply(const Variables& parameters, const Variables& gradients) const {
  check(*this, parameters);
  check_gradients_fit("SGD", parameters, gradients);
  const Graph graph = parameters[0].graph();
  const NameScope scope(graph, unused_scope(graph, "sgd"));
  SharedScalar rate(wide_rate(graph, lr));
  Updates updates;
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const Variable& parameter = parameters[index];
    const DType dtype = working_type(parameter);
    Variable direction = cast(with_shape(gradients[index], parameter.shape()), dtype);
    if (momentum != 0) {
      const Variable velocity = zero_state(parameter, "velocity");
      const Variable next = (momentum * velocity) + direction;
      updates.push_back({.target = velocity, .value = next});
      direction = nesterov ? direction + (momentum * next) : next;
    }
    updates.push_back(
        {.target = parameter, .value = cast(cast(parameter, dtype) - (rate.as(dtype) * direction), parameter.dtype())});
  }
  return updates;
}

Updates SGD::minimize(const Variable& loss, const Variables& parameters) const {
  return minimize_with(*this, loss, parameters);
}

Updates Adam::apply(const Variables& parameters, const Variables& gradients) const {
  check(*this, parameters);
  check_gradients_fit("Adam", parameters, gradients);
  const Graph graph = parameters[0].graph();
  const NameScope scope(graph, unused_scope(graph, "adam"));
  const Variable steps = graph.state("step", Tensor::scalar<std::int64_t>(0));
  Updates updates{{.target = steps, .value = steps + 1}};

  // 1 - beta^step, in float64 and without cancellation.
  const Variable step = cast(updates[0].value, float64);
  const auto weight = [&](double beta) {
    return beta == 0 ? graph.constant(Tensor::scalar(1.0)) : -expm1(step * std::log(beta));
  };
  SharedScalar step_size(wide_rate(graph, lr) / weight(beta1));
  SharedScalar correction(rsqrt(weight(beta2)));

  const Attributes settings{{"beta1", beta1}, {"beta2", beta2}, {"epsilon", epsilon}};
  for (std::size_t index = 0; index < parameters.size(); ++index) {
    const Variable& parameter = parameters[index];
    const DType dtype = working_type(parameter);
    const Variable first = zero_state(parameter, "m");
    const Variable second = zero_state(parameter, "v");
    const Variables next = add_node(graph, "adam_update",
                                    {cast(parameter, dtype), first, second, cast(gradients[index], dtype),
                                     step_size.as(dtype), correction.as(dtype)},
                                    settings);
    updates.push_back({.target = parameter, .value = cast(next[0], parameter.dtype())});
    updates.push_back({.target = first, .value = next[1]});
    updates.push_back({.target = second, .value = next[2]});
  }
  return updates;
}

Updates Adam::minimize(const Variable& loss, const Variables& parameters) const {
  return minimize_with(*this, loss, parameters);
}

}  // namespace dodiff
