// Products and normalisations.
#include <limits>
#include <utility>

#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/onnx/export/rule.hpp"
#include "formats/onnx/export/rules/quantization.hpp"
#include "formats/onnx/export/writer.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"

namespace dodiff::onnx_export {
namespace {

using ops::Size;

// A wider window is summed by a product with a band matrix.
constexpr std::int64_t kMostShiftedCopies = 32;

// ONNX Runtime fuses a product with the transposes and scales around it, into an op that it has for float32 only and
// that is wrong for a vector. Negating twice keeps them apart.
Variable kept_apart(const Export& op, const Variable& x) {
  const auto is_vector = [](const Shape& shape) { return shape.has_rank() && shape.rank() == 1; };
  const bool is_transposed = op.attribute<bool>("transpose_a") || op.attribute<bool>("transpose_b");
  const bool has_vector = is_vector(op.input(0).shape()) || is_vector(op.input(1).shape());
  return x.dtype() == float64 || (is_transposed && has_vector) ? negative(negative(x)) : x;
}

Variable write_matmul(const Export& op) {
  if (Variable product = write_quantized_matmul(op); product.defined()) return product;
  // ONNX Runtime leaves a batch of sums of no terms unset.
  const Shape left = op.input(0).shape();
  if (left.has_rank() && left.element_count() == 0 && op.result().shape.is_static()) {
    return full(op.graph(), op.dtype(), op.result().shape, 0);
  }
  const auto operand = [&](std::size_t index, std::string_view transposed) {
    const Variable& x = op.input(index);
    return kept_apart(op, op.attribute<bool>(transposed) && x.rank() > 1 ? move_axis(x, -1, -2) : x);
  };
  return kept_apart(op, op.carried("MatMul", {operand(0, "transpose_a"), operand(1, "transpose_b")}));
}

// ONNX gives NaN for a row that is wholly masked.
Variable write_softmax(const Export& op) {
  if (op.attribute("axis").kind() == AttributeKind::variable) return op.decomposed().front();
  const Variable& x = op.input(0);
  const Variable is_masked =
      equal(max(x, op.attribute<std::int64_t>("axis"), true), -std::numeric_limits<double>::infinity());
  const Variable result = op.onnx(op.op().onnx_name, {x}, op.attributes());
  return op.op().name == "softmax" ? where(is_masked, 0, result) : where(is_masked, x, result);
}

Variable write_layer_norm(const Export& op) {
  const Shape shape = op.input(0).shape();
  if (op.dtype() == float32 && shape.has_rank() && op.attribute("axis").kind() == AttributeKind::integer) {
    const Shape normalized = Dims(
        shape.dims().begin() + normalize_axis(op.attribute<std::int64_t>("axis"), shape.rank()), shape.dims().end());
    if (provably_equal(op.input(1).shape(), normalized) && provably_equal(op.input(2).shape(), normalized)) {
      return op.onnx("LayerNormalization", op.inputs(), op.attributes());
    }
  }
  return op.decomposed().front();
}

Variable window_sum(const Variable& input, std::int64_t axis, const Size& below, const Size& above) {
  const Variable x = move_axis(input, axis, -1);
  const Size size(x, -1);
  if (!below.is_known() || !above.is_known() || below.number() >= kMostShiftedCopies - above.number()) {
    const Variable places = arange(x.graph(), size);
    const Variable offsets = expand_dims(places, 1) - places;
    const Variable band = logical_and(-offsets <= below.scalar(x.graph()), offsets <= above.scalar(x.graph()));
    return move_axis(matmul(x, cast(band, x.dtype())), -1, axis);
  }
  Sizes pads(2 * x.shape().dims().size());
  pads[pads.size() / 2 - 1] = below.number();
  pads.back() = above.number();
  const Variable wide = pad(x, pads);
  Variable total = ops::sliced(wide, -1, 0, size);
  for (std::int64_t shift = 1; shift <= below.number() + above.number(); ++shift)
    total += ops::sliced(wide, -1, shift, size + shift);
  return move_axis(total, -1, axis);
}

Variable write_window_sum(const Export& op) {
  return window_sum(op.input(0), op.fixed<std::int64_t>("axis"), {op, "below"}, {op, "above"});
}

// ONNX's LRN divides alpha by the window, and ONNX Runtime has it only for odd windows over float32 images.
Variable write_lrn(const Export& op) {
  const Variable& x = op.input(0);
  const auto axis = op.fixed<std::int64_t>("axis");
  const Size radius(op, "radius");
  const bool even = op.attribute<bool>("even");
  const double bias = op.attribute<double>("bias");
  const double alpha = op.attribute<double>("alpha");
  const double beta = op.attribute<double>("beta");
  if (op.dtype() != float32 || x.rank() != 4 || even || !radius.is_known() || radius.number() > kMostShiftedCopies ||
      alpha <= 0 || beta <= 0) {
    return x * pow(bias + alpha * window_sum(square(x), axis, radius, radius + (even ? 1 : 0)), -beta);
  }
  const std::int64_t size = 2 * radius.number() + 1;
  const Variable image = move_axis(x, axis, 1);
  return move_axis(
      op.onnx(image.type(), "LRN", {image},
              {{"size", size}, {"bias", bias}, {"alpha", alpha * static_cast<double>(size)}, {"beta", beta}}),
      1, axis);
}

// A layer in training mode stays one, so that an import can change its mode again.
Variable write_dropout_layer(const Export& op) {
  const double rate = op.attribute<double>("rate");
  if (!op.attribute<bool>("training") || rate == 0 || rate == 1) return op.decomposed().front();
  op.writer().claim_stream(op);
  return op.carried("Dropout", {op.input(0), op.constant(carrier_of(op.dtype()), rate), op.constant(boolean, 1)});
}

// In the decomposition, an importer would take the scale for a constant.
Variable write_batch_norm(const Export& op) {
  const Variable& x = op.input(0);
  if (!x.shape().has_rank() || x.rank() < 2) return op.decomposed().front();
  const auto axis = op.fixed<std::int64_t>("axis");
  Variables inputs = op.inputs();
  for (Variable& input : inputs) input = cast(input, carrier_of(op.dtype()));
  inputs[0] = move_axis(inputs[0], axis, 1);
  auto epsilon = op.fixed<double>("epsilon");
  // ONNX's attribute is a float32.
  if (op.dtype() == float64) inputs[4] = inputs[4] + std::exchange(epsilon, 0.0);
  const Variable y = op.onnx(inputs[0].type(), "BatchNormalization", inputs, {{"epsilon", epsilon}});
  return cast(move_axis(y, 1, axis), op.dtype());
}

// ONNX's running variance is biased. An unbiased one is computed apart.
Variables write_batch_norm_layer(const Export& op) {
  const Variable& x = op.input(0);
  if (!op.attribute<bool>("training") || !x.shape().has_rank() || x.rank() < 2) return op.decomposed();
  const auto axis = op.fixed<std::int64_t>("axis");
  Variables inputs = op.inputs();
  inputs[0] = move_axis(x, axis, 1);
  for (Variable& input : inputs) input = cast(input, carrier_of(op.dtype()));
  Variables results = op.writer().add_node("BatchNormalization", inputs,
                                           {{"epsilon", op.attribute("epsilon")},
                                            {"momentum", 1 - op.attribute<double>("momentum")},
                                            {"training_mode", true}},
                                           {inputs[0].type(), inputs[3].type(), inputs[4].type()});
  results[0] = move_axis(results[0], 1, axis);
  if (op.attribute<bool>("unbiased")) results[2] = op.decomposed()[2];
  for (std::size_t i = 0; i < results.size(); ++i) results[i] = cast(results[i], op.result(i).dtype);
  return results;
}

}  // namespace

Rules layer_rules() {
  return {
      {"batch_norm", write_batch_norm},
      {"batch_norm_layer", write_batch_norm_layer},
      "det",
      {"dropout_layer", write_dropout_layer},
      {"layer_norm", write_layer_norm},
      {"log_softmax", write_softmax},
      {"lrn", write_lrn},
      {"integer_matmul", write_integer_matmul},
      {"matmul", write_matmul},
      {"softmax", write_softmax},
      {"window_sum", write_window_sum},
  };
}

}  // namespace dodiff::onnx_export
