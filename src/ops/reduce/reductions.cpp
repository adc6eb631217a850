#include "dodiff/ops/reductions.hpp"

#include <cmath>

#include "base/elements.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "kernels/reduce/norm2_bp.hpp"
#include "kernels/reduce/reduce.hpp"
#include "ops/reduce/unrolled_reductions.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/unrolling.hpp"

namespace dodiff {
namespace ops {
namespace {

// A reduced axis can be split only if the parts' results add up to the whole.
template <bool kAdds = false>
std::optional<AxisMap> map_reduction(const AxisContext& op) {
  const Sizes axes = reduced_axes(op);
  if (std::ranges::count(axes, op.axis()) > 0) {
    return kAdds ? std::optional(AxisMap{{op.axis()}, {AxisMap::kSummed}}) : std::nullopt;
  }
  const bool keeps = op.attribute<bool>("keep_dims");
  const auto dropped = std::ranges::count_if(axes, [&](std::int64_t axis) { return !keeps && axis < op.axis(); });
  return AxisMap{{op.axis()}, {op.axis() - dropped}};
}

using kernels::Combine;

TensorTypes infer_any_type(const InferContext& op) { return {{op.dtype(0), reduced_shape(op)}}; }

TensorTypes infer_numeric(const InferContext& op) {
  require_numeric(op, 0);
  return infer_any_type(op);
}

TensorTypes infer_floating(const InferContext& op) {
  require_floating(op, 0);
  return infer_any_type(op);
}

TensorTypes infer_logical(const InferContext& op) {
  require_dtype(op, 0, boolean);
  return infer_any_type(op);
}

template <Combine kHow>
Kernel reduce_kernel(const KernelContext& op) {
  return kernels::reduce(kHow, op.dtype(0), op.sizes(0), reduced_axes(op));
}

// A sum or product of sizes is a size.
template <Combine kHow>
std::optional<Dims> reduce_contents(const InferContext& op) {
  const std::optional<Dims>& sizes = op.facts(0).contents;
  if (!sizes || op.dtype(0) != int64) return std::nullopt;
  // Sizes are far smaller than this, and other integers may wrap, which the kernel does.
  constexpr double kLargest = 1e18;
  double bound = 1;
  Dim total = kHow == Combine::sum ? 0 : 1;
  for (const Dim size : *sizes) {
    const double magnitude = size.is_static() ? std::abs(static_cast<double>(size.size())) : 1;
    bound = kHow == Combine::sum ? bound + magnitude : bound * magnitude;
    if (bound > kLargest) return std::nullopt;
    total = kHow == Combine::sum ? total + size : total * size;
  }
  return Dims{total};
}

// A value in the result's shape, repeated along the reduced axes.
Variable spread_back(const DiffContext& op, const Variable& value) {
  return broadcast_to(with_reduced_axes(op, value), sizes_of(op.input(0)));
}

Gradients share_among_ties(const DiffContext& op) {
  const Variable& x = op.input(0);
  const Variable wins = is_extreme(x, with_reduced_axes(op, op.output()));
  const Variable winners = sum(cast(wins, computing_type(x.dtype())), op.attribute("axes"), true);
  return {where(wins, divide_by_count(with_reduced_axes(op, op.gradient()), winners), 0)};
}

// For each element, the product of the others along one axis.
Variable product_of_others(const Variable& x, const Attribute& axis) {
  const auto before = [&](bool reverse) {
    return apply_op("cumprod", {x}, {{"axis", axis}, {"exclusive", true}, {"reverse", reverse}});
  };
  return chain(before(false), before(true));
}

Gradients differentiate_product(const DiffContext& op) {
  Variable x = op.input(0);
  Variable gradient = with_reduced_axes(op, op.gradient());
  const Attribute& axes = op.attribute("axes");
  const bool literal = axes.kind() == AttributeKind::integers;
  const Variable listed = literal ? Variable() : as_variable(op.graph(), axes);
  const std::int64_t count = literal ? std::ssize(axes.as<Sizes>()) : listed.shape()[0].size();
  if (count == 0) return {chain(gradient, reshape(product_of_others(reshape(x, -1), 0), sizes_of(x)))};
  // A product over several axes is a product of products.
  for (std::int64_t i = 0; i < count; ++i) {
    const Attribute axis = literal ? Attribute(axes.as<Sizes>()[i]) : Attribute(select(listed, 0, i));
    gradient = chain(gradient, product_of_others(x, axis));
    if (i + 1 < count) x = prod(x, axis, true);
  }
  return {gradient};
}

Variable norm2_bp(const Variable& x, const Variable& norm, const Variable& gradient) {
  return apply_op("norm2_bp", {x, norm, gradient});
}

// The count of terms less the correction, but not negative.
Variable degrees_of_freedom(const BuildContext& op, const Variable& result) {
  return maximum(terms_of(op.input(0), result) - op.attribute<double>("correction"), 0);
}

std::vector<AttributeDef> variance_attributes() {
  std::vector<AttributeDef> attributes = reduction_attributes();
  attributes.emplace_back("correction", 0.0);
  return attributes;
}

// The op, with the rules that every reduction has.
OpDef reduction(OpDef op) {
  if (op.attributes.empty()) op.attributes = reduction_attributes();
  if (op.kernel) op.traits = op.traits | Trait::infallible;
  op.batch = batch_reduction;
  op.permute = permute_reduction;
  return op;
}

void add_arithmetic_reductions(OpDefs& all) {
  all.push_back(reduction({
      .name = "sum",
      .summary = "The sum along some axes.",
      .onnx_name = "ReduceSum",
      .tensorflow_name = "Sum",
      .samediff_names = {"SDBaseOps.sum"},
      .infer = infer_numeric,
      .contents = reduce_contents<Combine::sum>,
      .doDiff = [](const DiffContext& op) -> Gradients { return {spread_back(op, op.gradient())}; },
      .map_axis = map_reduction<true>,
      .unroll = unroll_reduction<sum_of>,
      .kernel = reduce_kernel<Combine::sum>,
  }));
  all.push_back(reduction({
      .name = "mean",
      .summary = "The arithmetic mean along some axes.",
      .onnx_name = "ReduceMean",
      .tensorflow_name = "Mean",
      .samediff_names = {"SDBaseOps.mean"},
      .infer = infer_numeric,
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {spread_back(op, divide_by_count(op.gradient(), terms_of(op.input(0), op.output())))};
      },
      .map_axis = map_reduction<>,
      .unroll = unroll_reduction<mean_of>,
      .decompose = [](const BuildContext& op) -> Variables {
        const Variable& x = op.input(0);
        const auto total = [&](const Variable& terms) { return apply_op("sum", {terms}, op.attributes()); };
        const Variable sums = total(widened(x));
        const Variable count = terms_of(x, sums);
        return {is_integer(x.dtype()) ? integer_mean(x, total, count, count)
                                      : cast(divide_by_count(sums, count), x.dtype())};
      },
      .kernel = [](const KernelContext& op) { return kernels::mean(op.dtype(0), op.sizes(0), reduced_axes(op)); },
      .accepts = [](const InferContext& op) { return is_floating(op.dtype(0)); },
  }));
  all.push_back(reduction({
      .name = "prod",
      .summary = "The product along some axes.",
      .onnx_name = "ReduceProd",
      .tensorflow_name = "Prod",
      .samediff_names = {"SDBaseOps.prod"},
      .infer = infer_numeric,
      .contents = reduce_contents<Combine::product>,
      .doDiff = differentiate_product,
      .unroll = unroll_reduction<product_of>,
      .kernel = reduce_kernel<Combine::product>,
  }));
}

void add_ordering_reductions(OpDefs& all) {
  all.push_back(reduction({
      .name = "max",
      .summary = "The greatest element along some axes. Ties share the gradient.",
      .onnx_name = "ReduceMax",
      .tensorflow_name = "Max",
      .samediff_names = {"SDBaseOps.max"},
      .infer = infer_any_type,
      .doDiff = share_among_ties,
      .map_axis = map_reduction<>,
      .unroll = unroll_reduction<greatest_of>,
      .kernel = reduce_kernel<Combine::max>,
  }));
  all.push_back(reduction({
      .name = "min",
      .summary = "The least element along some axes. Ties share the gradient.",
      .onnx_name = "ReduceMin",
      .tensorflow_name = "Min",
      .samediff_names = {"SDBaseOps.min"},
      .infer = infer_any_type,
      .doDiff = share_among_ties,
      .map_axis = map_reduction<>,
      .unroll = unroll_reduction<least_of>,
      .kernel = reduce_kernel<Combine::min>,
  }));
  all.push_back(reduction({
      .name = "any",
      .summary = "Whether some element along some axes is true.",
      .tensorflow_name = "Any",
      .samediff_names = {"SDBaseOps.any"},
      .traits = Trait::not_differentiable,
      .infer = infer_logical,
      .unroll = unroll_reduction<greatest_of>,
      .kernel = reduce_kernel<Combine::max>,
  }));
  all.push_back(reduction({
      .name = "all",
      .summary = "Whether every element along some axes is true.",
      .tensorflow_name = "All",
      .samediff_names = {"SDBaseOps.all"},
      .traits = Trait::not_differentiable,
      .infer = infer_logical,
      .unroll = unroll_reduction<least_of>,
      .kernel = reduce_kernel<Combine::min>,
  }));
}

void add_norm2(OpDefs& all) {
  all.push_back(reduction({
      .name = "norm2",
      .summary = "The Euclidean norm along some axes. Every derivative is 0 at 0.",
      .onnx_name = "ReduceL2",
      .tensorflow_name = "EuclideanNorm",
      .samediff_names = {"SDBaseOps.norm2"},
      .infer = infer_floating,
      .doDiff = [](const DiffContext& op) -> Gradients {
        return {norm2_bp(op.input(0), with_reduced_axes(op, op.output()), with_reduced_axes(op, op.gradient()))};
      },
      .map_axis = map_reduction<>,
      .unroll = unroll_reduction<norm_of>,
      .kernel = [](const KernelContext& op) { return kernels::norm2(op.dtype(0), op.sizes(0), reduced_axes(op)); },
  }));
  all.push_back({
      .name = "norm2_bp",
      .summary = "norm2's gradient from (x, norm, gradient): gradient * x / norm, and 0 where any of them is 0.",
      .inputs = 3,
      .traits = Trait::elementwise | Trait::in_place | Trait::infallible,
      .infer = [](const InferContext& op) -> TensorTypes {
        require_floating(op, 0);
        require_same_dtype(op, 0, 1);
        require_same_dtype(op, 0, 2);
        return {{op.dtype(0), broadcast_inputs(op)}};
      },
      // Each derivative is this op again, and so is 0 where the norm is.
      .doDiff = [](const DiffContext& op) -> Gradients {
        const Variable& norm = op.input(1);
        const Variable incoming = op.gradient();
        return {norm2_bp(incoming, norm, op.input(2)), -norm2_bp(op.output(), norm, incoming),
                norm2_bp(op.input(0), norm, incoming)};
      },
      .unroll = formula([](auto& x) { return where((x[0] == 0) | (x[1] == 0) | (x[2] == 0), 0, x[0] / x[1] * x[2]); }),
      .loop = [](const KernelContext& op) { return kernels::norm2_bp_loop(op.dtype(0)); },
  });
}

void add_root_mean_square(OpDefs& all) {
  std::vector<AttributeDef> attributes = reduction_attributes();
  attributes.emplace_back("epsilon", 0.0);
  all.push_back(reduction({
      .name = "root_mean_square",
      .summary = "sqrt(mean(x²) + epsilon) along some axes, with no overflow or underflow where the result fits.",
      .attributes = attributes,
      .infer =
          [](const InferContext& op) {
            not_negative(op, "epsilon");
            return infer_floating(op);
          },
      .doDiff = [](const DiffContext& op) -> Gradients {
        const Variable share = divide_by_count(op.gradient(), terms_of(op.input(0), op.output()));
        return {norm2_bp(op.input(0), with_reduced_axes(op, op.output()), with_reduced_axes(op, share))};
      },
      .map_axis = map_reduction<>,
      .decompose = [](const BuildContext& op) -> Variables {
        const Variable squares =
            mean(square(widened(op.input(0))), op.attribute("axes"), op.attribute<bool>("keep_dims"));
        return {cast(sqrt(squares + op.attribute<double>("epsilon")), op.input(0).dtype())};
      },
      .kernel =
          [](const KernelContext& op) {
            return kernels::root_mean_square(op.dtype(0), op.sizes(0), reduced_axes(op),
                                             op.attribute<double>("epsilon"));
          },
  }));
}

void add_statistics(OpDefs& all) {
  all.push_back(reduction({
      .name = "variance",
      .summary = "The sum of squared distances from the mean along some axes, over their count less a correction.",
      .samediff_names = {"SDBaseOps.variance"},
      .attributes = variance_attributes(),
      .infer = infer_floating,
      .decompose = [](const BuildContext& op) -> Variables {
        const Integers axes = op.attribute("axes");
        const Variable squares = square(centered(widened(op.input(0)), axes));
        const Variable total = sum(squares, axes, op.attribute<bool>("keep_dims"));
        return {cast(divide_by_count(total, degrees_of_freedom(op, total)), op.input(0).dtype())};
      },
  }));
  all.push_back(reduction({
      .name = "standard_deviation",
      .summary = "The square root of the variance along some axes. Every derivative is 0 at 0.",
      .samediff_names = {"SDBaseOps.standardDeviation"},
      .attributes = variance_attributes(),
      .infer = infer_floating,
      .decompose = [](const BuildContext& op) -> Variables {
        const Integers axes = op.attribute("axes");
        const Variable norm = norm2(centered(widened(op.input(0)), axes), axes, op.attribute<bool>("keep_dims"));
        return {cast(divide_by_count(norm, sqrt(degrees_of_freedom(op, norm))), op.input(0).dtype())};
      },
  }));
  all.push_back(reduction({
      .name = "logsumexp",
      .summary = "The logarithm of the sum of exponentials along some axes, with no overflow.",
      .onnx_name = "ReduceLogSumExp",
      .samediff_names = {"SDMath.logSumExp"},
      .infer = infer_floating,
      .decompose = [](const BuildContext& op) -> Variables {
        const Integers axes = op.attribute("axes");
        const ShiftedExponentials parts = shifted_exponentials(widened(op.input(0)), axes);
        const Variable kept = cast(log(parts.total) + parts.largest, op.input(0).dtype());
        // A sum drops axes of size 1, however they are given.
        return {op.attribute<bool>("keep_dims") ? kept : sum(kept, axes)};
      },
  }));
}

Variable reduce(std::string_view op, const Variable& x, const Integers& axes, bool keep_dims) {
  return apply_op(op, {x}, {{"axes", axes}, {"keep_dims", keep_dims}});
}

Variable reduce(std::string_view op, const Variable& x, const Integers& axes, const VarianceOptions& options) {
  return apply_op(op, {x}, {{"axes", axes}, {"keep_dims", options.keep_dims}, {"correction", options.correction}});
}

}  // namespace

void add_reduction_ops(OpDefs& all) {
  add_arithmetic_reductions(all);
  add_ordering_reductions(all);
  add_norm2(all);
  add_root_mean_square(all);
  add_statistics(all);
}

}  // namespace ops

Variable sum(const Input& x, const Integers& axes, Flag keep_dims) { return ops::reduce("sum", x, axes, keep_dims); }

Variable mean(const Input& x, const Integers& axes, Flag keep_dims) { return ops::reduce("mean", x, axes, keep_dims); }

Variable prod(const Input& x, const Integers& axes, Flag keep_dims) { return ops::reduce("prod", x, axes, keep_dims); }

Variable max(const Input& x, const Integers& axes, Flag keep_dims) { return ops::reduce("max", x, axes, keep_dims); }

Variable min(const Input& x, const Integers& axes, Flag keep_dims) { return ops::reduce("min", x, axes, keep_dims); }

Variable any(const Input& x, const Integers& axes, Flag keep_dims) { return ops::reduce("any", x, axes, keep_dims); }

Variable all(const Input& x, const Integers& axes, Flag keep_dims) { return ops::reduce("all", x, axes, keep_dims); }

Variable norm2(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::reduce("norm2", x, axes, keep_dims);
}

Variable logsumexp(const Input& x, const Integers& axes, Flag keep_dims) {
  return ops::reduce("logsumexp", x, axes, keep_dims);
}

Variable variance(const Input& x, const Integers& axes, const VarianceOptions& options) {
  return ops::reduce("variance", x, axes, options);
}

Variable standard_deviation(const Input& x, const Integers& axes, const VarianceOptions& options) {
  return ops::reduce("standard_deviation", x, axes, options);
}

}  // namespace dodiff
