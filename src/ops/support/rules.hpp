#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/op.hpp"

// What the op families share.
namespace dodiff::ops {

using OpDefs = std::vector<OpDef>;

// Checks for shape rules. Each throws a message that names the input.
void require_floating(const InferContext& op, std::size_t input);
void require_integer(const InferContext& op, std::size_t input);
void require_numeric(const InferContext& op, std::size_t input);  // not bool
void require_dtype(const InferContext& op, std::size_t input, DType dtype);
void require_same_dtype(const InferContext& op, std::size_t a, std::size_t b);
// Throws if the input's shape provably differs from `shape`.
void require_shape(const InferContext& op, std::size_t input, const Shape& shape);
// Throws if the shape has no such axis, whatever its rank may turn out to be.
void require_axis(const Shape& shape, std::int64_t axis);

// The dtypes rule of an op whose one result is int64.
inline std::vector<DType> gives_int64(const InferContext& /*op*/) { return {int64}; }
// The shape to which all inputs broadcast.
Shape broadcast_inputs(const InferContext& op);

// The operand's value, unless it is a variable.
std::optional<double> number_of(const Operand& operand);
// Adds a node whose plain numbers take the type of the first variable among the operands. If that is a half type that
// would round one of them, the node computes in float32, between casts.
Variable apply_operands(std::string_view op, std::initializer_list<Operand> operands,
                        const Attributes& attributes = {});

// A scalar constant with the graph and type of `like`.
Variable scalar_like(const Variable& like, double value);
// x, which has one element, with no axes.
Variable as_scalar(const Variable& x);
// x's shape as an attribute: literal where it is static, and shape_of(x) where it is not.
Integers sizes_of(const Variable& x);
// An attribute's integers, unless they come from a variable or hold names.
std::optional<Sizes> literal(const Attribute& attribute);
// Integers as an int64 variable of rank 1.
Variable as_variable(const Graph& graph, const Integers& integers);

Attributes with(Attributes attributes, const Attributes& changes);

// For batching rules: the same axes once the batch axis stands in front.
constexpr std::int64_t behind_batch(std::int64_t axis) { return axis < 0 || axis > kMaxRank ? axis : axis + 1; }
Sizes behind_batch(Sizes axes);
// input(index), with axes of size 1 after its batch axis, if it has one, so that it broadcasts as `rank` axes did.
Variable aligned_input(const BatchContext& op, std::size_t index, int rank);
}  // namespace dodiff::ops
