#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Weights that are stored in 16, 8 or 4 bits (see docs/guides/narrow-weights.md).
///
/// A compiled function never widens a large matrix for matmul() or gather(). If their operand is a result of
/// dequantize(), or a cast() from a half-precision type, they read the stored values. So do their gradients.

namespace dodiff {

/// Describes how a matrix is quantised. Each block of it has one scale, and perhaps a zero point.
struct Quantization {
  /// The size of one code: 4 or 8.
  std::int64_t bits = 4;
  /// The number of neighbouring elements of a row that are in one block.
  std::int64_t block_size = 32;
  /// The number of rows that are in one block.
  std::int64_t block_rows = 1;
  /// The number of columns, if the rows of the codes end in padding. 0 means that they do not.
  std::int64_t columns = 0;
};

/// The tensors of a quantised matrix, in the layout of ONNX Runtime's MatMulNBits.
struct QuantizedMatrix {
  /// The codes, as `uint8[rows, blocks, bytes of a block]`.
  Tensor codes{};
  /// The scales, as `float32[rows, blocks]`.
  Tensor scales{};
  /// The zero points, as `uint8[rows, blocks]`, or an undefined tensor.
  Tensor zero_points{};
  /// The argument that dequantize() needs for these tensors.
  Quantization layout{};
};

/// Rounds each element of a finite, floating-point matrix to the nearest of its block's levels. The block size must be
/// a power of two, from 16 to 256. With `zero_points`, the levels span the block's own range. Otherwise they lie around
/// zero.
DODIFF_API QuantizedMatrix quantize(const Tensor& matrix, std::int64_t bits = 4, std::int64_t block_size = 32,
                                    bool zero_points = false);

/// Returns the matrix `(code - zero point) * scale`. It has the type of the scales.
///
/// `codes` is uint8, or int8 for signed codes. Its first axis is the matrix's, and the other axes hold a row's bytes.
/// Of two 4-bit codes, the first is in the low half of the byte. `scales` is a matrix with one element for each block.
/// `zero_points` has the same shape, and either the codes' type, with one in each byte, or a floating-point type.
/// Without it, the zero point is 0 for signed codes and half the number of levels for unsigned ones.
DODIFF_API Variable dequantize(const Input& codes, const Input& scales, const Quantization& layout = {},
                               const Variable& zero_points = {});
/// Adds the tensors to `graph` as constants, and returns the matrix that they stand for.
DODIFF_API Variable dequantize(const Graph& graph, const QuantizedMatrix& matrix);

/// Multiplies `x`, of shape `[..., K]`, by the transpose of a quantised matrix `[N, K]`, as MatMulNBits does. The
/// result has the type of `x`. It is short for matmul() with dequantize().
DODIFF_API Variable quantized_matmul(const Input& x, const Input& codes, const Input& scales,
                                     const Quantization& layout = {}, const Variable& zero_points = {});

/// Rounds each block of `x`'s last axis to whole multiples of 1/127 of its largest magnitude. The gradient passes
/// through unchanged. A product of the result and a matrix with quantised blocks of the same size runs on integers.
DODIFF_API Variable round_to_int8(const Input& x, Integer block_size = 32);

/// The formats in which narrow_weights() stores a matrix.
enum class WeightFormat : std::uint8_t { bfloat16, float16, int8, int4 };

/// Options for narrow_weights().
struct NarrowOptions {
  /// The format to store.
  WeightFormat format = WeightFormat::bfloat16;
  /// For int8 and int4, the number of elements that share a scale.
  std::int64_t block_size = 32;
  /// For int8 and int4, whether each block has a zero point.
  bool zero_points = false;
};

/// Stores floating-point matrices, which are constants or parameters of one graph, as constants in a narrow format.
///
/// Each matrix is replaced by a result with the same name, type and shape, which is computed from the new constants.
/// These are named NAME/narrow, or NAME/codes, NAME/scales and NAME/zero_points. Blocks run along the axis that the
/// matrix's products sum over. Returns the results. The handles in `weights` become invalid.
DODIFF_API Variables narrow_weights(const Variables& weights, const NarrowOptions& options = {});

}  // namespace dodiff
