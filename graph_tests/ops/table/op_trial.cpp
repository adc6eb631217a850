#include "ops/table/op_trial.hpp"

#include <algorithm>
#include <cmath>

#include "base/message.hpp"
#include "dodiff/grad.hpp"

namespace dodiff::testing {

Tensors converted(Tensors tensors, DType from, DType to) {
  for (Tensor& tensor : tensors) {
    if (tensor.dtype() == from) tensor = tensor.cast(to);
  }
  return tensors;
}

bool fits(const Row& row, DType dtype) {
  return std::ranges::all_of(row.inputs, [dtype](const Tensor& input) {
    if (input.dtype() != float64 || dtype == float64) return true;
    const Tensor rounded = input.cast(dtype).cast(float64);
    const double* before = input.data<double>();
    const double* after = rounded.data<double>();
    for (std::int64_t index = input.element_count(); index-- > 0;) {
      const bool lost = std::isinf(after[index]) || (after[index] == 0 && std::abs(before[index]) < 1e-12);
      if (lost && after[index] != before[index]) return false;
    }
    return true;
  });
}

bool is_small(const Row& row) {
  return std::ranges::all_of(row.inputs, [](const Tensor& input) { return input.element_count() <= 4096; });
}

bool is_narrow(const Variable& variable) { return is_floating(variable.dtype()) && variable.dtype() != float64; }

int order_of(const Row& row) { return op_named(row.op).has(Trait::not_differentiable) ? 0 : row.order; }

Variables apply_row(const Row& row, const Graph& graph, const Variables& arguments) {
  return row.build ? row.build(arguments) : add_node(graph, row.op, arguments, row.attributes);
}

std::vector<Attribute> declared_attributes(const Row& row) {
  const Attributes all = Trial(row).outputs.front().node().attributes();
  std::vector<Attribute> attributes;
  for (const AttributeDef& declared : op_named(row.op).attributes) attributes.push_back(all.at(declared.name));
  return attributes;
}

Trial::Trial(const Row& row, const TrialOptions& options) : order_(order_of(row)) {
  Variables arguments;
  for (const Tensor& value : converted(row.inputs, float64, options.dtype)) {
    arguments.push_back(options.argument ? options.argument(*this, value) : feed(value));
  }
  outputs = options.apply ? options.apply(*this, arguments) : apply_row(row, graph, arguments);
}

Variable Trial::feed(const Tensor& value, const Shape& shape) {
  inputs.push_back(graph.placeholder(message("input{}", inputs.size()), value.dtype(), shape));
  values.push_back(value);
  return inputs.back();
}

Trial::Derivatives Trial::differentiate() {
  const auto is_real = [](const Variable& variable) { return is_floating(variable.dtype()); };
  Derivatives result;
  std::ranges::copy_if(inputs, std::back_inserter(result.xs), is_real);
  std::copy_if(outputs.begin() + static_cast<std::ptrdiff_t>(latest_), outputs.end(), std::back_inserter(result.ys),
               is_real);
  latest_ = outputs.size();
  if (result.xs.empty() || result.ys.empty()) return {};
  for (const Variable& y : result.ys) {
    const bool is_static = y.shape().is_static();
    const Sizes sizes = is_static ? y.shape().sizes() : eval(y, feeds(), {.threads = 1}).shape();
    // Drawn in float32, so that trials in both types have the same cotangents.
    const Tensor value = Tensor::uniform(float32, sizes, ++seed_, -1.5, 1.5).cast(y.dtype());
    result.cotangents.push_back(feed(value, is_static ? y.shape() : Shape(Dims(sizes.size(), Dim::unknown()))));
  }
  result.gradients = vjp(result.ys, result.xs, result.cotangents);
  outputs.insert(outputs.end(), result.gradients.begin(), result.gradients.end());
  return result;
}

Trial& Trial::with_gradients(int order) {
  for (int done = 0; done < std::min(order, order_); ++done) differentiate();
  return *this;
}

Feeds Trial::feeds() const {
  Feeds all;
  for (std::size_t index = 0; index < inputs.size(); ++index) all.push_back({inputs[index], values[index]});
  return all;
}

const Tensor& Trial::value_of(const Variable& input) const {
  return values.at(static_cast<std::size_t>(std::ranges::find(inputs, input.id(), &Variable::id) - inputs.begin()));
}

}  // namespace dodiff::testing
