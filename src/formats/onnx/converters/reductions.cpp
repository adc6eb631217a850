// Ops that combine the elements along axes.
#include "dodiff/ops/normalization.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

using Reduce = Variable (*)(const Input&, const Integers&, Flag);

Variable reduce(const Call& call, const Variable& x, Reduce combine) {
  const Integers axes = call.integers_or_input("axes", 1);
  if (call.flag("noop_with_empty_axes")) {
    const std::optional<std::int64_t> count = ops::length_of(axes);
    if (!count) fail(ErrorKind::unsupported, "with noop_with_empty_axes, the number of axes must be known");
    if (count == 0) return combine(expand_dims(x, -1), -1, false);
  }
  return combine(x, axes, call.flag("keepdims", true));
}

// The input, as reals that can hold it and its sums.
Variable real_input(const Call& call) {
  return is_floating(call.input().dtype()) ? widened(call.input()) : cast(call.input(), float64);
}

Variable like_input(const Call& call, const Variable& result) { return cast(result, call.input().dtype()); }

Variable extreme_position(const Call& call, Variable (*find)(const Input&, Integer, Flag)) {
  const Variable x = call.input();
  const std::int64_t axis = call.integer("axis", 0);
  const bool keep = call.flag("keepdims", true);
  if (!call.flag("select_last_index")) return find(x, axis, keep);
  return size_at(x, axis) - 1 - find(flip(x, axis), axis, keep);
}

Variable accumulate(const Call& call, std::string_view op) {
  return apply_op(op, {call.input()},
                  {{"axis", call.as_integers(call.input(1))},
                   {"exclusive", call.flag("exclusive")},
                   {"reverse", call.flag("reverse")}});
}

// Before opset 13, these ops ran over all the axes from `axis` on.
Variable over_classes(const Call& call, Variable (*function)(const Input&, Integer)) {
  const Variable x = call.input();
  if (call.opset() >= 13) return function(x, call.integer("axis", -1));
  const std::int64_t axis = call.integer("axis", 1);
  if (axis == -1 || (x.shape().has_rank() && axis == x.rank() - 1)) return function(x, axis);
  return reshape(function(flatten(x, axis), -1), ops::sizes_of(x));
}

Variable hardmax(const Input& x, Integer axis) {
  return cast(equal(argmax(x, axis, true), positions(x, axis)), x.dtype());
}

Variable convert_lp_normalization(const Call& call) {
  const Variable x = call.input();
  const std::int64_t axis = call.integer("axis", -1);
  const std::int64_t order = call.integer("p", 2);
  if (order != 1 && order != 2) fail("attribute \"p\" must be 1 or 2, not {}", order);
  const Variable norm = order == 1 ? sum(abs(x), axis, true) : norm2(x, axis, true);
  return x / where(equal(norm, 0), 1, norm);
}

Variable convert_mean_variance_normalization(const Call& call) {
  const Variable x = widened(call.input());
  const Sizes axes = call.integers("axes", {0, 2, 3});
  return like_input(call, (x - mean(x, axes, true)) / (standard_deviation(x, axes, {.keep_dims = true}) + 1e-9));
}

}  // namespace

Converters reduction_converters() {
  return {
      {"ArgMax", [](const Call& call) { return extreme_position(call, argmax); }},
      {"ArgMin", [](const Call& call) { return extreme_position(call, argmin); }},
      {"CumProd", [](const Call& call) { return accumulate(call, "cumprod"); }},
      {"CumSum", [](const Call& call) { return accumulate(call, "cumsum"); }},
      {"Hardmax", [](const Call& call) { return over_classes(call, hardmax); }},
      {"LogSoftmax", [](const Call& call) { return over_classes(call, log_softmax); }},
      {"LpNormalization", widely<convert_lp_normalization>},
      {"MeanVarianceNormalization", convert_mean_variance_normalization},
      {"ReduceL1", [](const Call& call) { return reduce(call, abs(call.input()), sum); }},
      {"ReduceL2", [](const Call& call) { return like_input(call, reduce(call, real_input(call), norm2)); }},
      {"ReduceLogSum", [](const Call& call) { return like_input(call, log(reduce(call, real_input(call), sum))); }},
      {"ReduceLogSumExp", [](const Call& call) { return like_input(call, reduce(call, real_input(call), logsumexp)); }},
      {"ReduceMax",
       [](const Call& call) {
         return call.input().dtype() == boolean ? reduce(call, call.input(), any) : reduce(call, call.input(), max);
       }},
      {"ReduceMean", [](const Call& call) { return reduce(call, call.input(), mean); }},
      {"ReduceMin",
       [](const Call& call) {
         return call.input().dtype() == boolean ? reduce(call, call.input(), all) : reduce(call, call.input(), min);
       }},
      {"ReduceProd", [](const Call& call) { return reduce(call, call.input(), prod); }},
      {"ReduceSum", [](const Call& call) { return reduce(call, call.input(), sum); }},
      {"ReduceSumSquare",
       [](const Call& call) { return like_input(call, reduce(call, square(widened(call.input())), sum)); }},
      {"Softmax", [](const Call& call) { return over_classes(call, softmax); }},
  };
}

}  // namespace dodiff::onnx
