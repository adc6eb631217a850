#pragma once

#include <cstdint>
#include <numbers>
#include <string>
#include <vector>

#include "ops/support/rules.hpp"

// What the families of elementwise ops share.
namespace dodiff::ops {

struct OpNames {
  const char* name;
  const char* summary;
  const char* onnx = "";
  const char* tensorflow = "";
  std::initializer_list<const char*> samediff{};
};

// Adds `record`, with these names, and returns it for any further fields.
OpDef& add_named(OpDefs& all, const OpNames& names, OpDef record);

// The element types that an op takes. All its inputs have the same one.
enum class Takes : std::uint8_t { reals, numbers, booleans, anything };

// Throws unless the first input has such a type.
void require_taken(const InferContext& op, Takes takes);

using DiffRule = Gradients (*)(const DiffContext& op);
// The gradient at x, given the result y and the gradient g at y.
using Slope = Variable (*)(const Variable& x, const Variable& y, const Variable& g);

// Adds the record of an op that runs the loop of its name in kernels/elementwise/elementwise.hpp, and returns it for
// any further fields. If it is given a real attribute, that is the loop's parameter, and may not be NaN.
OpDef& add_elementwise(OpDefs& all, const OpNames& names, Takes takes, Arity inputs, DiffRule rule);
OpDef& add_unary(OpDefs& all, const OpNames& names, Takes takes, Slope slope);
// The same for an op whose gradients are zero.
OpDef& add_stepped(OpDefs& all, const OpNames& names, Takes takes, Arity inputs);

// The slope of erf at zero.
inline constexpr double kErfSlope = 2 * std::numbers::inv_sqrtpi;

// The `chain` of two or three factors, times a constant that is finite and not zero, in one node.
Variable scaled_chain(const Variables& factors, double scale = 1);
// scale * chain(a, 1 / b), in one node and without rounding the reciprocal.
Variable chain_divide(const Variable& a, const Variable& b, double scale = 1);

}  // namespace dodiff::ops
