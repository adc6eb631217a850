#pragma once

#include "formats/onnx/call.hpp"

// Gradients through quantised tensors. Integers have none, so a quantised Value has a surrogate beside it, and whatever
// turns the integers into reals again sends its gradient there: the straight-through estimator.
namespace dodiff::onnx {

// The value's elements in a floating type. Their gradient goes to its surrogate, if it has one.
Variable as_reals(const Value& value, DType dtype);

// Cast, which keeps the way to a surrogate open.
Value cast_value(const Value& value, DType dtype);

// Converts a node, and gives surrogates to the integers that it computes from quantised ones, as Reshape and MaxPool
// do. Where the op has no counterpart on reals, computing a gradient through it is an error.
Values convert_passing_gradients(const Call& call, const Conversion& convert);

// To be called with the results of a subgraph.
void note_enclosed(Context& context, const Values& results);

}  // namespace dodiff::onnx
