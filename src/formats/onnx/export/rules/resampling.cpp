// Linear maps along axes: resizing, reading between elements, and the Fourier transform.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <utility>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/matrices.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/onnx/export/rule.hpp"
#include "formats/onnx/export/writer.hpp"
#include "kernels/resample/resize.hpp"
#include "ops/image/interpolation.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"

namespace dodiff::onnx_export {
namespace {

using ops::Size;
using ops::SizeList;

// Each result along x's last axis is a row of taps: a gather of its few elements, times their weights.
Variable apply_taps(const Variable& x, const kernels::Taps& taps) {
  const auto results = static_cast<std::size_t>(taps.rows());
  std::int64_t most = 1;
  for (std::size_t row = 0; row < results; ++row) most = std::max(most, taps.starts[row + 1] - taps.starts[row]);
  const Sizes shape{most, taps.rows()};
  // An unused tap reads a zero after the last element.
  Sizes positions(static_cast<std::size_t>(product(shape)), -1);
  std::vector<double> weights(positions.size());
  for (std::size_t row = 0, tap = 0; row < results; ++row) {
    for (std::size_t at = row; std::cmp_less(tap, taps.starts[row + 1]); ++tap, at += results) {
      positions[at] = taps.positions[tap];
      weights[at] = taps.weights[tap];
    }
  }
  Sizes pads(2 * x.shape().dims().size());
  pads.back() = 1;
  const Variable picked = gather(pad(x, pads), x.graph().constant(Tensor(shape, positions)), -1);
  return sum(picked * x.graph().constant(Tensor(shape, weights).cast(x.dtype())), -2);
}

// resize and its adjoint, one axis at a time. Taps that depend on what is fed come from resizing the identity.
class Resizing {
 public:
  explicit Resizing(const Export& op)
      : op_(op),
        adjoint_(op.op().name == "resize_bp"),
        sizes_(ops::listed_sizes(op.graph(), op.attribute("sizes"))),
        axes_(op.fixed<Sizes>("axes")) {
    static constexpr std::array kOptional{"scales", "region"};
    const ops::OptionalInputs given(op, op.inputs().size(), kOptional);
    scales_ = given.of(op, "scales");
    region_ = given.of(op, "region");
    if (axes_.empty()) {
      axes_ = iota(std::ssize(sizes_));
      for (std::int64_t& axis : axes_) axis -= std::ssize(sizes_) + (op.attribute<bool>("channels_last") ? 1 : 0);
    }
    axes_ = normalize_axes(axes_, op.input(0).rank());
  }

  Variable result() const {
    const Variable& x = op_.input(0);
    if (is_plain()) {
      const Variable sizes = ops::as_variable(op_.graph(), ops::integers_of(sizes_));
      return op_.onnx("Resize", {x, {}, {}, sizes}, ops::with(native_attributes(), {{"axes", axes_}}));
    }
    const double fill = op_.attribute<double>("fill");
    if (adjoint_ || text("coordinates") != "crop" || fill == 0) return along_each_axis(x);
    const Variable is_inside = along_each_axis(ones_like(x)) > 0.5;
    return where(is_inside, along_each_axis(x), fill);
  }

 private:
  const std::string& text(std::string_view name) const { return op_.attribute<std::string>(name); }

  // What every runtime does alike: bilinear resizing of a float32 image.
  bool is_plain() const {
    return !adjoint_ && op_.dtype() == float32 && op_.inputs().size() == 1 && op_.input(0).rank() == 4 &&
           (axes_ == Sizes{2, 3} || axes_ == Sizes{1, 2}) && text("mode") == "linear" &&
           !op_.attribute<bool>("antialias") && text("coordinates") != "crop" && text("coordinates") != "tf_half_pixel";
  }

  Attributes native_attributes() const {
    const std::string& mode = text("mode");
    const std::string& coordinates = text("coordinates");
    if ((mode != "nearest" && mode != "linear" && mode != "cubic") || coordinates == "tf_half_pixel") {
      fail("ONNX can resize by {} with {} coordinates only between sizes that are fixed", mode, coordinates);
    }
    std::string rounding = text("rounding");
    if (rounding.starts_with("half")) rounding = rounding == "half_down" ? "round_prefer_floor" : "round_prefer_ceil";
    const bool antialias = op_.attribute<bool>("antialias") && mode != "nearest";
    return {{"mode", mode},
            {"coordinate_transformation_mode", coordinates == "crop" ? "tf_crop_and_resize" : coordinates},
            {"nearest_mode", rounding},
            {"antialias", antialias},
            {"exclude_outside", op_.attribute<bool>("exclude_outside") && (antialias || mode == "cubic")},
            {"cubic_coeff_a", op_.attribute("cubic_coefficient")}};
  }

  Variable scale_of(std::int64_t i) const {
    return scales_.defined() ? reshape(slice(scales_, i, i + 1), 1) : Variable();
  }
  Variable region_of(std::int64_t i) const {
    return region_.defined() ? reshape(slice(region_, i, ops::kToEnd, 0, std::ssize(axes_)), 2) : Variable();
  }

  // Nothing if they depend on what is fed.
  std::optional<kernels::Taps> known_taps(std::int64_t i, const Size& from, const Size& to) const {
    if (!from.is_known() || !to.is_known()) return std::nullopt;
    kernels::Stretch stretch{.size = from.number(), .count = to.number()};
    if (scales_.defined()) {
      const Tensor scale = op_.writer().known()(scale_of(i));
      if (!scale.defined()) return std::nullopt;
      stretch.scale = scale.item<double>();
    }
    if (region_.defined()) {
      const Tensor region = op_.writer().known()(region_of(i));
      if (!region.defined()) return std::nullopt;
      const std::vector<double> ends = region.to_vector<double>();
      stretch.start = ends[0];
      stretch.end = ends[1];
    }
    const kernels::Taps taps = kernels::taps_of(ops::filter_of(op_), stretch);
    return adjoint_ ? taps.transposed(stretch.size) : taps;
  }

  // [from, to]
  Variable computed_matrix(std::int64_t i, const Size& from, const Size& to) const {
    Variables inputs{eye(op_.graph(), float32, from), {}, {}};
    if (region_.defined()) inputs[1] = cast(region_of(i), float32);
    if (!region_.defined() && text("coordinates") == "crop") inputs[1] = cast(op_.constant({0, 1}), float32);
    Attributes attributes = ops::with(native_attributes(), {{"axes", Sizes{1}}});
    // Runtimes disagree on whether aligned corners follow the scale or the rounded size, but not on a region.
    const bool as_region =
        scales_.defined() && text("coordinates") == "align_corners" && !op_.attribute<bool>("antialias");
    if (as_region) {
      const Variable reach = cast(scale_of(i), float32) * from.scalar(op_.graph(), float32) - 1;
      const Variable end = where(reach > 0, minimum((to - 1).scalar(op_.graph(), float32) / reach, 1), 0);
      inputs[1] = concatenate({zeros_like(end), end});
      attributes = ops::with(attributes, {{"coordinate_transformation_mode", "tf_crop_and_resize"}});
    }
    if (scales_.defined() && !as_region) {
      inputs[2] = cast(scale_of(i), float32);
    } else {
      inputs.push_back(ops::as_variable(op_.graph(), to));
    }
    const TensorType type{.dtype = float32, .shape = {from.dim(), to.dim()}};
    return cast(op_.onnx(type, "Resize", inputs, attributes), op_.dtype());
  }

  Variable along_each_axis(Variable x) const {
    for (const std::int64_t i : iota(std::ssize(axes_))) {
      const std::int64_t axis = axes_[static_cast<std::size_t>(i)];
      Size from(x, axis);
      Size to = sizes_[static_cast<std::size_t>(i)];
      if (adjoint_) std::swap(from, to);
      x = move_axis(x, axis, -1);
      const std::optional<kernels::Taps> taps = known_taps(i, from, to);
      x = taps ? apply_taps(x, *taps) : matmul(x, computed_matrix(i, from, to), {.transpose_b = adjoint_});
      x = move_axis(x, -1, axis);
    }
    return x;
  }

  const Export& op_;
  bool adjoint_;
  SizeList sizes_;
  Sizes axes_;
  Variable scales_;
  Variable region_;
};

// Of the weighted gather's three ops, the first input is the indices [batch, taps, points].
Variable is_tap(const Export& op) { return expand_dims(op.input(0) >= 0, -1); }
Attributes by_batch() { return {{"axis", 1}, {"batch_axes", 1}}; }

Variable tapped_rows(const Export& op, const Variable& table) {
  return apply_op("gather", {table, maximum(op.input(0), 0)}, by_batch());
}

Variable write_weighted_gather(const Export& op) {
  return sum(where(is_tap(op), tapped_rows(op, op.input(2)) * expand_dims(op.input(1), -1), 0), 1);
}

Variable write_weighted_scatter(const Export& op) {
  const Variable& gradient = op.input(2);
  const Variable zeros = ops::filled(gradient, {Size(gradient, 0), Size(op, "rows"), Size(gradient, 2)}, 0);
  const Variable updates = where(is_tap(op), expand_dims(op.input(1), -1) * expand_dims(gradient, 1), 0);
  return apply_op("scatter_add", {zeros, maximum(op.input(0), 0), updates}, by_batch());
}

Variable write_gathered_dots(const Export& op) {
  return sum(where(is_tap(op), tapped_rows(op, op.input(1)) * expand_dims(op.input(2), 1), 0), -1);
}

// ONNX's DFT takes [batch, length, 2]. The inverse is the transform with real and imaginary parts swapped, unscaled.
Variable write_dft(const Export& op) {
  const bool inverse = op.attribute<bool>("inverse");
  Variable x = op.input(0);
  if (op.attribute<bool>("real_input")) x = stack({x, zeros_like(x)}, -1);
  const int axis = normalize_axis(op.fixed<std::int64_t>("axis"), x.rank() - 1);
  const Size length(op, "length");
  const Size count(op, "count");
  x = ops::sliced(move_axis(inverse ? flip(x, -1) : x, axis, -2), -2, 0, length);
  const SizeList batch = ops::axis_sizes(x, 0, -2);
  x = pad(ops::reshaped(x, {ops::product_of(batch), Size(x, -2), 2}),
          ops::integers_of({0, 0, 0, 0, length - Size(x, -2), 0}));
  // A reader has to see that the signal is complex.
  x = ops::reshaped(x, {ops::product_of(batch), length, 2});
  Variable y = op.onnx(x.type(), "DFT", {x, {}, op.constant(int64, 1)});
  // Terms beyond the length are zeros.
  y = pad(ops::sliced(y, 1, 0, count), ops::integers_of({0, 0, 0, 0, greatest(count - length, 0), 0}));
  y = move_axis(ops::reshaped(inverse ? flip(y, -1) : y, batch | SizeList{count, 2}), -2, axis);
  y = y * pow(length.scalar(op.graph(), y.dtype()), -op.attribute<double>("power"));
  return op.attribute<bool>("real_output") ? select(y, -1, 0) : y;
}

}  // namespace

Rules resampling_rules() {
  return {
      {"dft", write_dft},
      {"gathered_dots", write_gathered_dots},
      {"resize", +[](const Export& op) { return Resizing(op).result(); }},
      {"resize_bp", +[](const Export& op) { return Resizing(op).result(); }},
      {"weighted_gather", write_weighted_gather},
      {"weighted_scatter", write_weighted_scatter},
  };
}

}  // namespace dodiff::onnx_export
