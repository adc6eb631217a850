#include "dodiff/ops/fft.hpp"

#include <cmath>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/fft/fourier.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

constexpr Choice<FftNorm, 3> kNorm{"norm", {"backward", "ortho", "forward"}};

// The input's axes, except for that of the parts.
Dims signal_dims(const InferContext& op) {
  require_floating(op, 0);
  Dims dims = op.shape(0).dims();
  if (op.attribute<bool>("real_input")) return dims;
  if (dims.empty() || provably_different(dims.back(), 2))
    fail("the complex {} must have a last axis of size 2", op.describe(0));
  dims.pop_back();
  return dims;
}

TensorTypes infer_dft(const InferContext& op) {
  Dims dims = signal_dims(op);
  shape_attribute(op, "length");
  real(op, "power");
  const int axis = normalize_axis(op.attribute<std::int64_t>("axis"), static_cast<int>(dims.size()));
  dims[static_cast<std::size_t>(axis)] = shape_attribute(op, "count")[0];
  if (!op.attribute<bool>("real_output")) dims.emplace_back(2);
  return {{op.dtype(0), dims}};
}

void sparsity_of_dft(const SparsityContext& op) {
  const auto rank = static_cast<int>(signal_dims(op).size());
  Sizes mixed{normalize_axis(op.attribute<std::int64_t>("axis"), rank)};
  if (!op.attribute<bool>("real_input")) mixed.push_back(rank);
  depends_except_along(op, 0, mixed);
}

Size size_of_signal(const Variable& x, std::int64_t axis, bool is_real) {
  return {x, normalize_axis(axis, x.rank() - (is_real ? 0 : 1))};
}

// The adjoint is the transform in the other direction, between the same kinds of tensor.
Gradients differentiate_dft(const DiffContext& op) {
  const Size size = size_of_signal(op.input(0), op.attribute<std::int64_t>("axis"), op.attribute<bool>("real_input"));
  return {apply_op("dft", {op.gradient()},
                   with(op.attributes(), {{"count", Integers(size)},
                                          {"inverse", !op.attribute<bool>("inverse")},
                                          {"real_input", op.attribute("real_output")},
                                          {"real_output", op.attribute("real_input")}}))};
}

Kernel dft_kernel(const KernelContext& op) {
  const auto length = op.attribute<std::int64_t>("length");
  return kernels::fourier_transform(
      {.dtype = op.dtype(0),
       .input = around_axis(Shape(signal_dims(op)).sizes(), op.attribute<std::int64_t>("axis")),
       .count = op.attribute<std::int64_t>("count"),
       .length = length,
       .real_input = op.attribute<bool>("real_input"),
       .real_output = op.attribute<bool>("real_output"),
       .inverse = op.attribute<bool>("inverse"),
       .scale = std::pow(static_cast<double>(length), -op.attribute<double>("power"))});
}

// The transforms of one node, along each of its axes.
class Transforms {
 public:
  Transforms(const BuildContext& op, bool inverse, bool real_input)
      : inverse_(inverse), lengths_(listed_sizes(op.graph(), op.attribute("lengths"))) {
    const Variable& x = op.input(0);
    expect_rank("the signal", x, real_input ? 1 : 2);
    axes_ = normalize_axes(op.attribute<Sizes>("axes"), x.rank() - (real_input ? 0 : 1));
    if (axes_.empty()) fail("it needs at least one axis");
    if (!lengths_.empty() && lengths_.size() != axes_.size())
      fail("there are {} lengths for {} axes", lengths_.size(), axes_.size());
    const FftNorm norm = kNorm.of(op);
    power_ = (norm == FftNorm::backward) == inverse ? 1 : 0;
    if (norm == FftNorm::ortho) power_ = 0.5;
  }

  std::int64_t last_axis() const { return axes_.back(); }
  Size last_length(const Size& by_default) const { return lengths_.empty() ? by_default : lengths_.back(); }

  // Complex to complex, along all the axes but the last `skipped`.
  Variable complex(Variable x, std::size_t skipped) const {
    for (std::size_t i = 0; i + skipped < axes_.size(); ++i) {
      const Size length = lengths_.empty() ? Size(x, axes_[i]) : lengths_[i];
      x = along(x, axes_[i], length, length);
    }
    return x;
  }

  Variable along(const Variable& x, std::int64_t axis, const Size& length, const Size& count,
                 const Attributes& kinds = {}) const {
    return apply_op("dft", {x},
                    with(kinds, {{"axis", axis},
                                 {"length", Integers(length)},
                                 {"count", Integers(count)},
                                 {"inverse", inverse_},
                                 {"power", power_}}));
  }

 private:
  bool inverse_;
  SizeList lengths_;
  Sizes axes_;
  double power_;
};

Variable decompose_rfft(const BuildContext& op) {
  const Transforms transforms(op, false, true);
  const Size length = transforms.last_length(Size(op.input(0), transforms.last_axis()));
  return transforms.complex(
      transforms.along(op.input(0), transforms.last_axis(), length, length / 2 + 1, {{"real_input", true}}), 1);
}

// A frequency whose mirror image is left out counts twice, and only the real part of the sum is kept.
Variable decompose_irfft(const BuildContext& op) {
  const Transforms transforms(op, true, false);
  const Variable x = transforms.complex(op.input(0), 1);
  const std::int64_t axis = transforms.last_axis();
  const Size length = transforms.last_length(greatest(Size(x, axis) - 1, 0) * 2);
  const Variable half = sliced(x, axis, 0, length / 2 + 1);
  const Variable frequencies = arange(op.graph(), Size(half, axis));
  const Variable weights =
      1 + cast(logical_and(frequencies > 0, frequencies * 2 < length.scalar(op.graph())), x.dtype());
  return transforms.along(half * along_axis("the weights", weights, half, axis), axis, length, length,
                          {{"real_output", true}});
}

void add_transform(OpDefs& all, const OpNames& names, Variable (*decompose)(const BuildContext&)) {
  add_composite(all, names,
                {.attributes = {{"axes", Sizes{-1}}, {"lengths", Sizes{}}, kNorm.declared(FftNorm::backward)},
                 .takes = Takes::reals},
                decompose);
}

Variable apply_transform(const char* op, const Variable& x, const FftOptions& options) {
  return apply_op(op, {x}, {{"axes", options.axes}, {"lengths", options.lengths}, kNorm.set(options.norm)});
}

}  // namespace

void add_fft_ops(OpDefs& all) {
  all.push_back({
      .name = "dft",
      .summary =
          "The first `count` terms of the Fourier transform of `length` elements along an axis, over length^power.",
      .attributes = {{"length", AttributeKind::integer},
                     {"count", AttributeKind::integer},
                     {"axis", -1},
                     {"inverse", false},
                     {"real_input", false},
                     {"real_output", false},
                     {"power", 0.0}},
      .traits = Trait::costly | Trait::infallible,
      .infer = infer_dft,
      .doDiff = differentiate_dft,
      .batch = batch_along_axis,
      .sparsity = sparsity_of_dft,
      .kernel = dft_kernel,
  });
  add_transform(all,
                {"fft", "The Fourier transform of complex numbers, whose parts are a last axis of 2.", "DFT", "FFT"},
                [](const BuildContext& op) { return Transforms(op, false, false).complex(op.input(0), 0); });
  add_transform(all, {"ifft", "The inverse of fft.", "", "IFFT"},
                [](const BuildContext& op) { return Transforms(op, true, false).complex(op.input(0), 0); });
  add_transform(
      all,
      {"rfft", "The Fourier transform of reals, without the negative frequencies of the last of its axes.", "", "RFFT"},
      decompose_rfft);
  add_transform(all, {"irfft", "The inverse of rfft.", "", "IRFFT"}, decompose_irfft);
}

}  // namespace ops

Variable fft(const Input& x, const FftOptions& options) { return ops::apply_transform("fft", x, options); }
Variable ifft(const Input& x, const FftOptions& options) { return ops::apply_transform("ifft", x, options); }
Variable rfft(const Input& x, const FftOptions& options) { return ops::apply_transform("rfft", x, options); }
Variable irfft(const Input& x, const FftOptions& options) { return ops::apply_transform("irfft", x, options); }

}  // namespace dodiff
