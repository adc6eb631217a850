#include "formats/onnx/call.hpp"

#include <algorithm>

#include "formats/onnx/element_types.hpp"
#include "formats/onnx/scope.hpp"

namespace dodiff::onnx {

Value Value::sequence_of(Variables elements) {
  Value value;
  value.sequence = std::move(elements);
  return value;
}

Values values_of(const Variables& tensors) { return {tensors.begin(), tensors.end()}; }

Variables tensors_of(const Values& values) {
  Variables tensors;
  for (const Value& value : values) {
    if (!value.tensor.defined())
      fail(ErrorKind::unsupported, "a tensor is needed where there is {}", value.sequence ? "a sequence" : "nothing");
    tensors.push_back(value.tensor);
  }
  return tensors;
}

const Graph& Call::graph() const { return scope_->context().graph; }

BatchLift& Call::batch() const { return scope_->context().batch; }

Context& Call::context() const { return scope_->context(); }

Variable Call::input(std::size_t index) const {
  if (!has_input(index)) fail("input {} is missing, or is not a tensor", index);
  return inputs_[index].tensor;
}

Variables Call::sequence(std::size_t index) const {
  std::optional<Variables> elements = value(index).sequence;
  if (!elements) fail("input {} is missing, or is not a sequence", index);
  return std::move(*elements);
}

const AttributeProto& Call::attribute(std::string_view name) const {
  const auto found = node_->attributes.find(name);
  if (found == node_->attributes.end()) fail("attribute \"{}\" is required", name);
  return found->second;
}

std::int64_t Call::integer(std::string_view name) const {
  const Sizes& integers = attribute(name).integers;
  if (integers.size() != 1) fail("attribute \"{}\" must be an integer", name);
  return integers.front();
}

std::int64_t Call::integer(std::string_view name, std::int64_t otherwise) const {
  return has(name) ? integer(name) : otherwise;
}

double Call::real(std::string_view name, double otherwise) const {
  if (!has(name)) return otherwise;
  const AttributeProto& given = attribute(name);
  if (given.integers.size() == 1) return static_cast<double>(given.integers.front());
  if (given.reals.size() != 1) fail("attribute \"{}\" must be a number", name);
  return given.reals.front();
}

std::string Call::text(std::string_view name, std::string_view otherwise) const {
  if (!has(name)) return std::string(otherwise);
  if (attribute(name).texts.size() != 1) fail("attribute \"{}\" must be a string", name);
  return attribute(name).texts.front();
}

std::size_t Call::choice(std::string_view name, std::initializer_list<std::string_view> allowed) const {
  const std::string given = text(name, "");
  const auto* const found = given.empty() ? allowed.begin() : std::ranges::find(allowed, given);
  if (found == allowed.end()) {
    fail(R"(attribute "{}" is "{}", and must be one of {})", name, given, join(Names(allowed.begin(), allowed.end())));
  }
  return static_cast<std::size_t>(found - allowed.begin());
}

DType Call::dtype(std::string_view name, DType otherwise) const {
  return integer(name, 0) == 0 ? otherwise : dtype_of_code(integer(name));
}

Sizes Call::integers(std::string_view name, Sizes otherwise) const {
  if (!has(name)) return otherwise;
  const AttributeProto& given = attribute(name);
  if (!given.reals.empty() || !given.texts.empty()) fail("attribute \"{}\" must be a list of integers", name);
  return given.integers.empty() ? otherwise : given.integers;
}

Integers Call::integers_or_input(std::string_view name, std::size_t input) const {
  return has_input(input) ? as_integers(inputs_[input].tensor) : integers(name);
}

Integers Call::as_integers(const Variable& variable) const {
  if (variable.shape() == Shape{0}) return {};
  const Tensor value = is_integer(variable.dtype()) ? known(variable) : Tensor();
  return value.defined() ? Integers(value.to_vector<std::int64_t>()) : Integers(variable);
}

Tensor Call::known(const Variable& variable) const { return scope_->context().known(variable); }

Sizes Call::known_integers(const Variable& variable) const {
  const Tensor value = known(variable);
  if (!value.defined())
    fail(ErrorKind::unsupported, "{} must follow from the model's constants, but is known only when it runs", variable);
  return value.to_vector<std::int64_t>();
}

Variable Call::constant(const Sizes& integers) const { return graph().constant({{std::ssize(integers)}, integers}); }

Variable Call::scalar(DType dtype, double number) const { return graph().constant(Tensor::full(dtype, {}, number)); }

const GraphProto& Call::body(std::string_view name) const {
  const std::optional<GraphProto>& graph = attribute(name).graph;
  if (!graph) fail("attribute \"{}\" must be a graph", name);
  return *graph;
}

Value Call::captured(const std::string& name) const {
  return std::ranges::count(node_->captures, name) > 0 ? (*scope_)[name] : Value();
}

Values Call::run(const GraphProto& body, const Values& arguments) const { return scope_->run(body, arguments); }

}  // namespace dodiff::onnx
