#include "ops/nn/window_sparsity.hpp"

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/window_rules.hpp"

namespace dodiff::ops {
namespace {

// Those of the op's attributes that extract_windows has too.
Attributes window_placement(const OpContext& op) {
  Attributes attributes = op.attributes();
  for (const char* other : {"type", "count_pads", "p", "groups", "output_padding", "shape"}) attributes.erase(other);
  return attributes;
}

// A channels-last convolution as one matrix product for each group: the result [groups, windows, filters] is the cells
// [groups, windows, channels * taps] times the transposed weights [groups, filters, channels * taps].
Variables convolution_as_products(const BuildContext& op, const Sizes& result) {
  const bool is_transposed = op.op().name == "conv_transpose";
  const bool gives_weights = op.op().name == "conv_weight_bp";
  const Sizes weights = gives_weights ? result : op.input(1).shape().sizes();
  const Variable image = is_transposed ? full(op.graph(), op.input(0).dtype(), result, 0) : op.input(0);
  const Attributes placement = with(window_placement(op), {{"kernel", Sizes(weights.begin() + 2, weights.end())}});
  const Variable windows = apply_op("extract_windows", {image}, placement);

  const auto groups = op.attribute<std::int64_t>("groups");
  const auto [batch, taps, per_tap] = around_axis(windows.shape().sizes(), 1);
  const std::int64_t channels = weights[1];
  const std::int64_t places = per_tap / (groups * channels);
  const std::int64_t filters = weights[0] / groups;
  const auto by_group = [&](const Variable& y) { return move_axis(reshape(y, {-1, groups, filters}), 1, 0); };
  const auto weight_matrices = [&] { return reshape(op.input(1), {groups, filters, -1}); };
  if (is_transposed) {
    const Variable cells = matmul(by_group(op.input(0)), weight_matrices());
    const Variable spread = transpose(reshape(cells, {groups, batch, places, channels, taps}), {1, 4, 2, 0, 3});
    return {apply_op("fold_windows", {reshape(spread, windows.shape()), image}, placement)};
  }
  const Variable split = reshape(windows, {batch, taps, places, groups, channels});
  const Variable cells = reshape(transpose(split, {3, 0, 2, 4, 1}), {groups, batch * places, -1});
  if (gives_weights) return {reshape(matmul(by_group(op.input(1)), cells, {.transpose_a = true}), result)};
  return {reshape(move_axis(matmul(cells, weight_matrices(), {.transpose_b = true}), 0, 1), result)};
}

}  // namespace

void sparsity_of_fold_windows(const SparsityContext& op) {
  const kernels::Window window = window_over(op, 1);
  const std::int64_t outer = window.channels_last ? 1 : window.channels;
  const std::int64_t inner = window.channels_last ? window.channels : 1;
  const std::int64_t places = window.output_positions();
  // The cells are [batch, taps, outer, places, inner], and the image is [batch, outer, positions, inner].
  for (std::int64_t row = 0; row < window.batch * window.taps() * outer * places; ++row) {
    std::int64_t place = row % places;
    std::int64_t tap = row / places / outer % window.taps();
    std::int64_t position = 0;
    std::int64_t stride = 1;
    bool is_inside = true;
    for (std::size_t i = window.axes.size(); i-- > 0;) {
      const kernels::WindowAxis& axis = window.axes[i];
      const std::int64_t along = axis.position(place % axis.output, tap % axis.kernel);
      is_inside = is_inside && along >= 0 && along < axis.input;
      position += along * stride;
      stride *= axis.input;
      place /= axis.output;
      tap /= axis.kernel;
    }
    const std::int64_t plane = (row / places / outer / window.taps() * outer) + (row / places % outer);
    for (std::int64_t i = 0; is_inside && i < inner; ++i) {
      op.add((((plane * stride) + position) * inner) + i, op.of(0, (row * inner) + i));
    }
  }
}

void sparsity_of_pool(const SparsityContext& op) {
  op.depends_as([](const BuildContext& node) -> Variables {
    return {sum(apply_op("extract_windows", {node.input(0)}, window_placement(node)), 1)};
  });
}

void sparsity_of_pool_bp(const SparsityContext& op) {
  op.depends_as([](const BuildContext& node) -> Variables {
    const Variable cells = apply_op("extract_windows", {node.input(0)}, window_placement(node));
    const Variable each = sum(cells, 1, true) + expand_dims(node.input(1), 1);
    return {apply_op("fold_windows", {broadcast_to(each, cells.shape()), node.input(0)}, window_placement(node))};
  });
}

void sparsity_of_convolution(const SparsityContext& op) {
  if (product(op.sizes(0)) == 0 || product(op.sizes(1)) == 0) return;
  if (!op.op().accepts(op)) {
    op.depends_as(op.op().decompose);
    return;
  }
  op.depends_as([&](const BuildContext& node) { return convolution_as_products(node, op.output_sizes()); });
}

}  // namespace dodiff::ops
