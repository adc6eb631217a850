#include "ops/support/rules.hpp"

#include <algorithm>

#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/numbers.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff::ops {

namespace {

// Whether the variables among the operands have one half type, which would round one of the plain numbers.
bool would_round_a_number(std::initializer_list<Operand> operands, DType dtype) {
  if (!is_half(dtype)) return false;
  Variables variables;
  bool rounds = false;
  for (const Operand& operand : operands) {
    if (const std::optional<double> number = number_of(operand)) {
      rounds = rounds || Tensor::full(dtype, {}, *number).item<double>() != *number;
    } else {
      variables.push_back(operand.variable());
    }
  }
  return rounds && half_type(variables).has_value();
}

}  // namespace

void require_floating(const InferContext& op, std::size_t input) {
  if (!is_floating(op.dtype(input))) fail("{} must have a floating type", op.describe(input));
}

void require_integer(const InferContext& op, std::size_t input) {
  if (!is_integer(op.dtype(input))) fail("{} must have an integer type", op.describe(input));
}

void require_numeric(const InferContext& op, std::size_t input) {
  if (op.dtype(input) == boolean) fail("{} must hold numbers, not bool", op.describe(input));
}

void require_dtype(const InferContext& op, std::size_t input, DType dtype) {
  if (op.dtype(input) != dtype) fail("{} must have the type {}", op.describe(input), dtype);
}

void require_same_dtype(const InferContext& op, std::size_t a, std::size_t b) {
  if (op.dtype(a) != op.dtype(b)) {
    fail("{} and {} must have the same type; cast one of them", op.describe(a), op.describe(b));
  }
}

void require_shape(const InferContext& op, std::size_t input, const Shape& shape) {
  if (provably_different(op.shape(input), shape)) fail("{} must have the shape {}", op.describe(input), shape);
}

void require_axis(const Shape& shape, std::int64_t axis) {
  if (shape.has_rank()) {
    normalize_axis(axis, shape.rank());
  } else if (axis < -kMaxRank || axis >= kMaxRank) {
    fail("axis {} is out of range for any rank", axis);
  }
}

Shape broadcast_inputs(const InferContext& op) {
  Shape shape = op.shape(0);
  for (std::size_t input = 1; input < op.input_count(); ++input) {
    if (op.shape(input) != shape) shape = broadcast(shape, op.shape(input));
  }
  return shape;
}

std::optional<double> number_of(const Operand& operand) {
  if (operand.variable().defined()) return std::nullopt;
  return as_double(*number_in(operand.variable_or_literal()));
}

Variable apply_operands(std::string_view op, std::initializer_list<Operand> operands, const Attributes& attributes) {
  // A condition gives its type to the numbers only if no other operand is a variable.
  const Variable* like = nullptr;
  for (const Operand& operand : operands) {
    const Variable& variable = operand.variable();
    if (variable.defined() && (like == nullptr || like->dtype() == boolean)) like = &variable;
  }
  Variables inputs;
  inputs.reserve(operands.size());
  if (like == nullptr) {
    for (const Operand& operand : operands) inputs.push_back(operand.variable_or_literal());
    return apply_op(op, inputs, attributes);
  }
  Transaction numbers(Access::graph_of(*like));
  const bool in_float32 = would_round_a_number(operands, like->dtype());
  const Variable model = in_float32 ? widened(*like) : *like;
  for (const Operand& operand : operands) {
    const Variable input = &operand.variable() == like ? model : operand.beside(model);
    inputs.push_back(in_float32 ? widened(input) : input);
  }
  Variable result = apply_op(op, inputs, attributes);
  if (in_float32 && result.dtype() == float32) result = cast(result, like->dtype());
  numbers.commit();
  return result;
}

Variable scalar_like(const Variable& like, double value) {
  return like.graph().constant(Tensor::full(like.dtype(), {}, value));
}

Variable as_scalar(const Variable& x) {
  return x.shape() == Shape() ? x : apply_op("reshape", {x}, {{"shape", Sizes{}}});
}

Integers sizes_of(const Variable& x) {
  const Shape shape = x.shape();
  return shape.is_static() ? Integers(shape.sizes()) : Integers(shape_of(x));
}

std::optional<Sizes> literal(const Attribute& attribute) {
  if (attribute.kind() == AttributeKind::integers) return attribute.as<Sizes>();
  if (attribute.kind() == AttributeKind::integer) return Sizes{attribute.as<std::int64_t>()};
  return std::nullopt;
}

Variable as_variable(const Graph& graph, const Integers& integers) {
  if (const std::optional<Sizes> known = literal(integers)) return graph.constant(Tensor({std::ssize(*known)}, *known));
  if (integers.kind() == AttributeKind::dims) {
    // The graph turns names into nodes when a node takes them as an attribute.
    return add_node(graph, "integers", {}, {{"values", integers}}).front();
  }
  Variable result = integers.as<Variable>();
  if (!is_integer(result.dtype())) fail("{} must have an integer type", result);
  if (result.dtype() != int64) result = apply_op("cast", {result}, {{"dtype", int64}});
  return result.shape().has_rank() && result.rank() == 1 ? result : reshape(result, -1);
}

Attributes with(Attributes attributes, const Attributes& changes) {
  for (const auto& [name, value] : changes) attributes.insert_or_assign(name, value);
  return attributes;
}

Sizes behind_batch(Sizes axes) {
  for (std::int64_t& axis : axes) axis = behind_batch(axis);
  return axes;
}

Variable aligned_input(const BatchContext& op, std::size_t index, int rank) {
  const Variable& input = op.input(index);
  if (!op.batched(index)) return input;
  const int missing = rank + 1 - input.rank();
  return missing > 0 ? expand_dims(input, behind_batch(iota(missing))) : input;
}

}  // namespace dodiff::ops
