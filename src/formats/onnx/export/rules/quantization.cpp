#include "formats/onnx/export/rules/quantization.hpp"

#include <bit>

#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/onnx/export/writer.hpp"
#include "graph/graph_data.hpp"
#include "graph/producers.hpp"
#include "ops/support/narrow_weights.hpp"
#include "ops/support/rules.hpp"

namespace dodiff::onnx_export {
namespace {

const Tensor& constant_value(const Variable& x) { return Access::data(x).facts.value; }

// Whether MatMulNBits takes the codes of these weights as they are.
bool suits_n_bits(const ops::NarrowWeights& weights) {
  const auto [bits, block, block_rows, columns] = weights.layout;
  const Variable& zeros = weights.zero_points;
  return weights.has_codes() && weights.transposed && weights.stored.dtype() == uint8 && block_rows == 1 &&
         block >= 16 && block <= 256 && std::has_single_bit(static_cast<std::uint64_t>(block)) &&
         weights.stored.shape().element_count() == weights.scales.shape().element_count() * (block * bits / 8) &&
         (!zeros.defined() || zeros.dtype() == uint8 || bits == 4);
}

// Those of 4-bit codes are packed as the codes are, unless they are reals.
Variable zero_points_for_n_bits(const ops::NarrowWeights& weights) {
  const Variable& zeros = weights.zero_points;
  if (!zeros.defined() || weights.layout.bits == 8) return zeros;
  Variable source = zeros;
  while (computed_by(source, builtin::reshape) != nullptr) source = operand_of(source);
  if (zeros.dtype() != uint8 || !constant_value(source).defined()) return cast(zeros, float32);
  const Elements<std::uint8_t> all = constant_value(source).values<std::uint8_t>();
  if (std::ranges::max(all) > 15) return cast(zeros, float32);
  const std::int64_t blocks = zeros.shape()[1].size();
  const std::int64_t row_bytes = ceil_divide(blocks, 2);
  const Tensor packed = Tensor::zeros(uint8, {zeros.shape()[0].size(), row_bytes});
  auto* const bytes = packed.data<std::uint8_t>();
  for (std::int64_t i = 0; i < std::ssize(all); ++i) {
    bytes[(i / blocks * row_bytes) + (i % blocks / 2)] |= static_cast<std::uint8_t>(all[i] << (i % blocks % 2 * 4));
  }
  return zeros.graph().constant(packed);
}

}  // namespace

Variable write_quantized_matmul(const Export& op) {
  const Variable& x = op.input(0);
  if (op.attribute<bool>("transpose_a") || !x.shape().has_rank() || x.shape().element_count() == 0) return {};
  std::optional<ops::NarrowWeights> weights = ops::narrow_weights_of(op.input(1));
  if (!weights) return {};
  weights->transposed = weights->transposed != op.attribute<bool>("transpose_b");
  if (!suits_n_bits(*weights)) return {};
  const Quantization& layout = weights->layout;
  const Variable unrounded = ops::before_rounding(x, *weights);
  const Sizes blocks = weights->scales.shape().sizes();
  const Shape codes{blocks[0], blocks[1], layout.block_size * layout.bits / 8};
  Variables inputs{unrounded.defined() ? unrounded : x,
                   weights->stored.shape() == codes ? weights->stored : reshape(weights->stored, codes),
                   cast(weights->scales, float32)};
  if (weights->zero_points.defined()) inputs.push_back(zero_points_for_n_bits(*weights));
  return op.onnx("com.microsoft.MatMulNBits", inputs,
                 {{"K", layout.columns},
                  {"N", blocks[0]},
                  {"bits", layout.bits},
                  {"block_size", layout.block_size},
                  {"accuracy_level", unrounded.defined() ? 4 : 0}});
}

Variable write_narrow_gather(const Export& op) {
  if (op.fixed<std::int64_t>("batch_axes") != 0 || op.fixed<std::int64_t>("axis") != 0) return {};
  const std::optional<ops::NarrowWeights> weights = ops::narrow_weights_of(op.input(0));
  const bool is_narrow = weights && !weights->transposed && weights->stored.dtype() != float32;
  return is_narrow && op.input(1).shape().has_rank() ? weights->rows(op.input(1)) : Variable();
}

Variable write_integer_matmul(const Export& op) {
  return op.input(1).shape().element_count() == 0 ? op.decomposed().front() : op.onnx("MatMulInteger", op.inputs());
}

}  // namespace dodiff::onnx_export
