#pragma once

#include "ops/support/rules.hpp"

#include <functional>
#include "ops/support/half_precision.hpp"

// What the ops that reduce along axes share.
namespace dodiff::ops {

// The attributes "axes" and "keep_dims".
std::vector<AttributeDef> reduction_attributes();
// The first input's shape once it is reduced as they say.
Shape reduced_shape(const InferContext& op);
// The reduced axes, counted from the front.
Sizes reduced_axes(const InferContext& op);
std::vector<Batched> batch_reduction(const BatchContext& op);
std::optional<Attributes> permute_reduction(const InferContext& op, const Sizes& axes);

// Throws if the attribute "axis" is provably not one of the first input's.
void check_axis(const InferContext& op);

// A value in the shape of the op's result, made to broadcast against its input.
Variable with_reduced_axes(const OpContext& op, const Variable& result);

// How many elements of x went into each of `result`, as a float64 scalar. It reads only their shapes.
Variable terms_of(const Variable& x, const Variable& result);
// x over a count, which may be too large for x's own type.
Variable divide_by_count(const Variable& x, const Variable& count);

// The exact means of the integers x, rounded towards zero, and 0 over no elements. `total` sums a tensor in x's shape.
// `counts` has the number of terms of each sum, and `counts_at_x` has the same for the sum that each element is in.
Variable integer_mean(const Variable& x, const std::function<Variable(const Variable&)>& total, const Variable& counts,
                      const Variable& counts_at_x);

// Where x equals the maximum or minimum that it went into, or is a NaN that made it one.
Variable is_extreme(const Variable& x, const Variable& extreme);

// x less its mean along `axes`. Equal elements give exactly zero, however large they are.
Variable centered(const Variable& x, const Integers& axes);

// 1 / sqrt(mean(x²) + epsilon), with the reduced axes kept. It is right where the squares overflow or underflow.
Variable inverse_root_mean_square(const Variable& x, const Integers& axes, double epsilon);

// log(sum(exp(x))) in parts that neither overflow nor cancel. The reduced axes are kept.
struct ShiftedExponentials {
  Variable largest;  // a constant to the differentiator
  Variable shifted;  // x less `largest`, where that is finite
  Variable terms;    // exp(shifted)
  Variable total;    // their sum, or 1 where every x is -inf
};
ShiftedExponentials shifted_exponentials(const Variable& x, const Integers& axes);

}  // namespace dodiff::ops
