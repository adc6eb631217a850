#include "dodiff/ops/reductions.hpp"

#include <set>

#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/tensorflow/call.hpp"

namespace dodiff::tensorflow {
namespace {

// TensorFlow reduces nothing where it is given no axes.
Variable reduce(const Call& call, std::string_view op) {
  const Variable& x = call.input(0);
  const bool keep_dims = call.node.flag("keep_dims");
  const auto apply = [&](const Variable& input, const Integers& axes) {
    const bool needs_reals = op == "norm2" && !is_floating(x.dtype());
    const Attributes attributes{{"axes", axes}, {"keep_dims", keep_dims}};
    return needs_reals ? cast(apply_op(op, {cast(input, float64)}, attributes), x.dtype())
                       : apply_op(op, {input}, attributes);
  };
  if (const std::optional<Sizes> given = call.literal(call.input(1))) {
    std::set<std::int64_t> axes;
    for (const std::int64_t axis : *given) axes.insert(x.shape().has_rank() ? normalize_axis(axis, x.rank()) : axis);
    if (axes.empty()) return op == "norm2" ? abs(x) : x;
    return apply(x, Sizes(axes.begin(), axes.end()));
  }
  // One more axis keeps the list from being empty.
  const Variable axes = cast(reshape(call.input(1), -1), int64);
  const Variable result = apply(expand_dims(x, 0), concatenate({call.constant({0}), where(axes < 0, axes, axes + 1)}));
  return keep_dims ? squeeze(result, 0) : result;
}

Variable find_extreme(const Call& call, std::string_view op) {
  return cast(apply_op(op, {call.input(0)}, {{"axis", call.integer(1)}}), call.node.dtype("output_type", int64));
}

Variable accumulate(const Call& call, std::string_view op) {
  return apply_op(
      op, {call.input(0)},
      {{"axis", call.integer(1)}, {"exclusive", call.node.flag("exclusive")}, {"reverse", call.node.flag("reverse")}});
}

}  // namespace

Converters reduction_converters() {
  return {
      {"All", +[](const Call& call) { return reduce(call, "all"); }},
      {"Any", +[](const Call& call) { return reduce(call, "any"); }},
      {"ArgMax", +[](const Call& call) { return find_extreme(call, "argmax"); }},
      {"ArgMin", +[](const Call& call) { return find_extreme(call, "argmin"); }},
      {"Cumprod", +[](const Call& call) { return accumulate(call, "cumprod"); }},
      {"Cumsum", +[](const Call& call) { return accumulate(call, "cumsum"); }},
      {"EuclideanNorm", +[](const Call& call) { return reduce(call, "norm2"); }},
      {"L2Loss", +[](const Call& call) { return sum(square(call.input())) * 0.5; }},
      {"Max", +[](const Call& call) { return reduce(call, "max"); }},
      {"Mean", +[](const Call& call) { return reduce(call, "mean"); }},
      {"Min", +[](const Call& call) { return reduce(call, "min"); }},
      {"Prod", +[](const Call& call) { return reduce(call, "prod"); }},
      {"Sum", +[](const Call& call) { return reduce(call, "sum"); }},
  };
}

}  // namespace dodiff::tensorflow
