#pragma once

#include <optional>

#include "dodiff/op.hpp"
#include "dodiff/ops/quantization.hpp"
#include "kernels/narrow/narrow_matrix.hpp"

// Finds the stored form of a float32 matrix, so that plans and exported models can read that instead.
namespace dodiff::ops {

struct NarrowWeights {
  // Codes, or a floating-point matrix.
  Variable stored{};
  // Codes always have scales.
  Variable scales{};
  Variable zero_points{};
  // Its `columns` is never 0.
  Quantization layout{};
  // Whether the variable was the transpose of the stored matrix.
  bool transposed = false;

  bool has_codes() const { return scales.defined(); }
  // Those of the three variables that there are.
  Variables inputs() const;
  // These add the nodes that compute the variable again, and some rows of the stored matrix.
  Variable widened() const;
  Variable rows(const Variable& indices) const;
};

// It knows these matrices of static shape, and their transposes:
// - one that no node computes, or a view of one, cast from a half-precision type or as it is;
// - a result of dequantize, or (cast(bytes) - zero points) * scales with settings for each row or column.
// It may add nodes that shape the settings.
std::optional<NarrowWeights> narrow_weights_of(const Variable& matrix);

// The argument of round_to_int8, if `x` is its result and the blocks are those that the transposed weights sum over.
Variable before_rounding(const Variable& x, const NarrowWeights& weights);

// The attributes of an op that takes such inputs.
std::vector<AttributeDef> layout_attributes();
Attributes attributes_of(const Quantization& layout);
Quantization layout_of(const OpContext& op);
// The matrix in the op's inputs from `first` on.
kernels::NarrowMatrix stored_matrix(const KernelContext& op, std::size_t first);

}  // namespace dodiff::ops
