#include "dodiff/ops/ranges.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/exact_value.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/half_precision.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {
namespace {

void require_scalars(const Variables& bounds) {
  for (const Variable& bound : bounds) {
    if (provably_different(bound.shape(), Shape())) fail("{} must be a scalar", bound);
  }
}

Variable decompose_linspace(const BuildContext& op) {
  require_scalars(op.inputs());
  const Variable& start = op.input(0);
  const Variable& stop = op.input(1);
  const Variable steps = cast(arange(op.graph(), op.attribute("count")), start.dtype());
  const Variable last = cast(maximum(size_at(steps, 0) - 1, 1), start.dtype());
  const Variable step = (stop - start) / last;
  // Each half is measured from its own end, so that both ends are exact.
  return where(steps * 2 < last, start + steps * step, stop - (last - steps) * step);
}

Variables decompose_meshgrid(const BuildContext& op) {
  const auto rank = static_cast<int>(op.inputs().size());
  Sizes axes = iota(rank);
  if (op.attribute<bool>("cartesian") && rank > 1) std::swap(axes[0], axes[1]);
  SizeList sizes;
  for (const Variable& vector : permuted(op.inputs(), axes)) {
    if (vector.rank() != 1) fail("{} must be a vector", vector);
    sizes.emplace_back(vector, 0);
  }
  Variables grids;
  for (const Variable& vector : op.inputs()) {
    grids.push_back(broadcast_to(lying_along(vector, static_cast<int>(axes[grids.size()]), rank), integers_of(sizes)));
  }
  return grids;
}

// A bound as a scalar variable of the type in which `dtype` is computed.
Variable bound_of(std::string_view function, const Graph& graph, DType dtype, const Operand& bound) {
  const Variable& given = bound.variable();
  if (!given.defined())
    return graph.constant(bound.beside(Graph().constant(Tensor::zeros(computing_type(dtype), {}))).value());
  if (given.dtype() != dtype || provably_different(given.shape(), Shape())) {
    fail("{}: {} must be a scalar of the type {}", function, given, dtype);
  }
  return widened(given);
}

// A plain number's or a constant's value, which is a float64 for a floating `dtype`. No tensor for other variables.
Tensor known_value(const Operand& bound, DType dtype) {
  const Variable& given = bound.variable();
  if (given.defined() && given.kind() != VariableKind::constant) return {};
  const DType exact = is_floating(dtype) ? float64 : dtype == uint64 ? uint64 : int64;
  return (given.defined() ? given : bound.beside(Graph().constant(Tensor::zeros(exact, {})))).value().cast(exact);
}

template <class T>
std::int64_t whole_count(T from, T to, T by) {
  const bool rises = by > 0;
  if (rises ? from >= to : from <= to) return 0;
  // Unsigned differences are exact, however far apart the bounds are.
  const auto gap = [rises](T a, T b) {
    return static_cast<std::uint64_t>(rises ? b : a) - static_cast<std::uint64_t>(rises ? a : b);
  };
  const std::uint64_t count = (gap(from, to) - 1) / gap(0, by) + 1;
  return static_cast<std::int64_t>(std::min<std::uint64_t>(count, std::numeric_limits<std::int64_t>::max()));
}

// With `are_decimals`, a last step that misses the stop only by the rounding of the three numbers is left out.
std::int64_t real_count(double from, double to, double by, bool are_decimals) {
  const double steps = (to - from) / by;
  if (!std::isfinite(steps)) fail("range: steps of {} never lead from {} to {}", by, from, to);
  const double error = std::numeric_limits<double>::epsilon() * 2 * (std::abs(from) + std::abs(to)) / std::abs(by);
  const bool is_whole =
      are_decimals && std::round(steps) >= 1 && std::abs(steps - std::round(steps)) <= std::min(error, 1e-3);
  return convert<std::int64_t>(std::max(is_whole ? std::round(steps) : std::ceil(steps), 0.0));
}

Integers range_count(const Variable& start, const Variable& stop, const Variable& step) {
  if (is_integer(start.dtype()))
    return maximum(-floor_divide(cast(start, int64) - cast(stop, int64), cast(step, int64)), 0);
  const Variable steps = ceil((cast(stop, float64) - cast(start, float64)) / cast(step, float64));
  // The last division makes a step of 0 an error, as it is for integers.
  return cast(maximum(steps, 0), int64) / cast(not_equal(step, 0), int64);
}

void add_shape_queries(OpDefs& all) {
  constexpr Trait kReadsShape = Trait::any_dtype | Trait::not_differentiable;
  add_composite(all, {"rank_of", "The number of the input's axes, as an int64 scalar.", "", "Rank", {"SDBaseOps.rank"}},
                {.gives = int64, .traits = kReadsShape}, [](const BuildContext& op) { return rank_of(op.input(0)); });
  add_composite(
      all,
      {"element_count", "The number of the input's elements, as an int64 scalar.", "Size", "Size", {"SDBaseOps.size"}},
      {.gives = int64, .traits = kReadsShape}, [](const BuildContext& op) { return element_count(op.input(0)); });
  add_composite(all, {"size_at", "The size of `axis`, as an int64 scalar.", "", "", {"SDBaseOps.sizeAt"}},
                {.attributes = {{"axis", 0}}, .gives = int64, .traits = kReadsShape},
                [](const BuildContext& op) { return size_at(op.input(0), op.attribute<std::int64_t>("axis")); });
  add_composite(
      all, {"is_numeric", "Whether the input has a type other than bool.", "", "", {"SDBaseOps.isNumericTensor"}},
      {.gives = boolean, .traits = kReadsShape}, [](const BuildContext& op) { return is_numeric(op.input(0)); });
  add_composite(all, {"zeros_like", "Zeros of the input's type and shape.", "", "ZerosLike", {"SDBaseOps.zerosLike"}},
                {.traits = kReadsShape}, [](const BuildContext& op) { return zeros_like(op.input(0)); });
  add_composite(all, {"ones_like", "Ones of the input's type and shape.", "", "OnesLike", {"SDBaseOps.onesLike"}},
                {.traits = kReadsShape}, [](const BuildContext& op) { return ones_like(op.input(0)); });
  add_composite(all, {"full_like", "`value` in the input's type and shape.", "", "", {"SDBaseOps.scalarSet"}},
                {.attributes = {{"value", 0.0}}, .traits = kReadsShape},
                [](const BuildContext& op) { return full_like(op.input(0), value_of(op.attribute("value"))); });
}

}  // namespace

void add_range_ops(OpDefs& all) {
  const AttributeDef count{"count", AttributeKind::integer};
  add_composite(all,
                {"range",
                 "Given the scalars start and step: start, start + step, and so on for `count` elements.",
                 "Range",
                 "Range",
                 {"SDBaseOps.range"}},
                {.inputs = 2, .attributes = {count}, .takes = Takes::numbers}, [](const BuildContext& op) {
                  require_scalars(op.inputs());
                  return op.input(0) +
                         cast(arange(op.graph(), op.attribute("count")), op.input(0).dtype()) * op.input(1);
                });
  add_composite(all,
                {"linspace",
                 "`count` evenly spaced reals from one scalar to another, both included.",
                 "",
                 "",
                 {"SDBaseOps.linspace"}},
                {.inputs = 2, .attributes = {count}, .takes = Takes::reals}, decompose_linspace);
  add_composite(all,
                {"meshgrid",
                 "Each of n vectors, repeated along the others' axes; `cartesian` swaps the first two axes.",
                 "",
                 "",
                 {"SDMath.meshgrid"}},
                {.inputs = {1, kMaxRank},
                 .outputs = {1, kMaxRank},
                 .attributes = {{"cartesian", false}},
                 .traits = Trait::any_dtype},
                decompose_meshgrid)
      .dtypes = [](const InferContext& op) {
    std::vector<DType> dtypes;
    while (dtypes.size() < op.input_count()) dtypes.push_back(op.dtype(dtypes.size()));
    return dtypes;
  };
  add_composite(
      all,
      {"sequence_mask",
       "Adds a last axis of `size` to lengths, which is 1 below each length and 0 from it on.",
       "",
       "",
       {"SDBaseOps.sequenceMask"}},
      {.attributes = {{"size", AttributeKind::integer}, {"dtype", boolean}}, .traits = Trait::not_differentiable},
      [](const BuildContext& op) {
        const Variable inside = arange(op.graph(), op.attribute("size")) < expand_dims(as_int64(op.input(0)), -1);
        return cast(inside, op.attribute<DType>("dtype"));
      });
  add_shape_queries(all);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable range(const Graph& graph, DType dtype, const Operand& start, const Operand& stop, const Operand& step) {
  if (dtype == boolean) fail("range: the type must hold numbers, not bool");
  Transaction transaction(Access::data(graph));
  const Variable first = ops::bound_of("range", graph, dtype, start);
  const Variable end = ops::bound_of("range", graph, dtype, stop);
  const Variable stride = ops::bound_of("range", graph, dtype, step);
  const Tensor from = ops::known_value(start, dtype);
  const Tensor to = ops::known_value(stop, dtype);
  const Tensor by = ops::known_value(step, dtype);
  if (by.defined() && by.item<double>() == 0) fail("range: the step cannot be 0");
  Integers count;
  if (!from.defined() || !to.defined() || !by.defined()) {
    count = ops::range_count(first, end, stride);
  } else if (is_floating(dtype)) {
    count = ops::real_count(from.item<double>(), to.item<double>(), by.item<double>(), !step.variable().defined());
  } else if (dtype == uint64) {
    count = ops::whole_count(from.item<std::uint64_t>(), to.item<std::uint64_t>(), by.item<std::uint64_t>());
  } else {
    count = ops::whole_count(from.item<std::int64_t>(), to.item<std::int64_t>(), by.item<std::int64_t>());
  }
  Variable result = cast(apply_op("range", {first, stride}, {{"count", count}}), dtype);
  transaction.keep({result});
  return result;
}

Variable linspace(const Graph& graph, DType dtype, const Operand& start, const Operand& stop, const Integers& count) {
  Transaction transaction(Access::data(graph));
  const Variables ends{ops::bound_of("linspace", graph, dtype, start), ops::bound_of("linspace", graph, dtype, stop)};
  Variable result = cast(apply_op("linspace", ends, {{"count", count}}), dtype);
  transaction.commit();
  return result;
}

Variables meshgrid(const Variables& vectors, const MeshgridOptions& options, SourceLocation where) {
  if (vectors.empty()) return {};
  return add_node(vectors.front().graph(), "meshgrid", vectors, {{"cartesian", options.cartesian}}, where);
}

Variable sequence_mask(const Input& lengths, const std::optional<Integers>& size, DType dtype) {
  if (!is_integer(lengths.dtype())) fail("sequence_mask: {} must have an integer type", lengths);
  return apply_op("sequence_mask", {lengths},
                  {{"size", size ? *size : Integers(maximum(max(lengths), 0))}, {"dtype", dtype}});
}

Variable rank_of(const Input& x) { return size_at(shape_of(x), 0); }

Variable is_numeric(const Input& x) { return x.graph().constant(Tensor::scalar(x.dtype() != boolean)); }

}  // namespace dodiff
