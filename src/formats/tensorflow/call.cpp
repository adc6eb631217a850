#include "formats/tensorflow/call.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"

namespace dodiff::tensorflow {

const Variable& Call::input(std::size_t index) const {
  if (index >= inputs.size()) fail("it has only {} inputs", inputs.size());
  return inputs[index];
}

Variable Call::scalar(std::size_t index) const {
  const Variable& x = input(index);
  return x.shape() == Shape() ? x : reshape(x, {});
}

std::optional<Sizes> Call::literal(const Variable& variable) const {
  if (!is_integer(variable.dtype())) fail("{} must have an integer type", variable);
  const Tensor value = variable.shape() == Shape{0} ? Tensor::empty(int64, {0}) : known(variable);
  return value.defined() ? std::optional(value.to_vector<std::int64_t>()) : std::nullopt;
}

Integers Call::as_integers(const Variable& variable) const {
  if (const std::optional<Sizes> values = literal(variable)) return *values;
  const Shape shape = variable.shape();
  return cast(shape.has_rank() && shape.rank() == 1 ? variable : reshape(variable, -1), int64);
}

Attribute Call::integer(std::size_t index) const {
  const Variable number = scalar(index);
  const std::optional<Sizes> value = literal(number);
  return value ? Attribute(value->front()) : Attribute(cast(number, int64));
}

Integers Call::margins(std::size_t index) const {
  if (provably_different(input(index).shape(), {Dim::unknown(), 2})) fail("{} must have two columns", input(index));
  return as_integers(reshape(transpose(input(index)), -1));
}

Variable Call::constant(const Sizes& values) const { return graph.constant(Tensor({std::ssize(values)}, values)); }
Variable Call::constant(DType dtype, double value) const { return graph.constant(Tensor::full(dtype, {}, value)); }

Converter::Converter(std::string_view op, Variable (*convert)(const Call&)) : op_(op), one_(convert) {}
Converter::Converter(std::string_view op, Variables (*convert)(const Call&)) : op_(op), several_(convert) {}
Converter::Converter(std::string_view op, const char* ours) : op_(op), ours_(ours) {}

Variables Converter::operator()(const Call& call) const {
  if (ours_ != nullptr) return add_node(call.graph, ours_, call.inputs);
  return one_ != nullptr ? Variables{one_(call)} : several_(call);
}

const Converters& all_converters() {
  static const Converters kAll = [] {
    Converters all;
    for (const auto family : {elementwise_converters, indexing_converters, layer_converters, matrix_converters,
                              reduction_converters, shape_converters, slice_converters, window_converters}) {
      std::ranges::copy(family(), std::back_inserter(all));
    }
    return all;
  }();
  return kAll;
}

const Converter* converter_for(std::string_view op) {
  const auto found = std::ranges::find(all_converters(), op, &Converter::op);
  return found == all_converters().end() ? user_converter_for(op) : &*found;
}

}  // namespace dodiff::tensorflow
