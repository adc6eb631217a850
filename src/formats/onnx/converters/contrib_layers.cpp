// The fused layers that ONNX Runtime's optimisers write. The compiler fuses their parts again.
#include <algorithm>
#include <limits>

#include "dodiff/ops/activations.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

Variable plus_optional(const Call& call, const Variable& x, std::size_t input) {
  return call.has_input(input) ? x + call.input(input) : x;
}

// The standard op of that name, with the node's own attributes.
Variable as_standard(std::string_view op, const Call& call) { return (*converter_for(op))(call).front().tensor; }

// The parameters are in `activation_params`, or else in an attribute each.
Variable fused_activation(const Call& call, const Variable& x) {
  const auto parameter = [&](std::size_t place, std::string_view name, double otherwise) {
    if (!call.has("activation_params")) return call.real(message("activation_{}", name), otherwise);
    const std::vector<float>& given = call.attribute("activation_params").reals;
    return place < given.size() ? double{given[place]} : otherwise;
  };
  const std::string name = call.text("activation", "");
  if (name.empty()) return x;
  if (name == "Relu") return relu(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Softplus") return softplus(x);
  if (name == "Softsign") return softsign(x);
  if (name == "HardSwish") return hard_swish(x);
  if (name == "Elu") return elu(x, parameter(0, "alpha", 1));
  if (name == "LeakyRelu") return leaky_relu(x, parameter(0, "alpha", 0.01));
  if (name == "ThresholdedRelu") return thresholded_relu(x, parameter(0, "alpha", 1));
  if (name == "HardSigmoid") return hard_sigmoid(x, parameter(0, "alpha", 0.2), parameter(1, "beta", 0.5));
  if (name == "Selu")
    return elu(x, parameter(0, "alpha", 1.67326319217681884765625)) * parameter(1, "gamma", 1.05070102214813232421875);
  if (name == "ScaledTanh") return tanh(x * parameter(1, "beta", 1)) * parameter(0, "alpha", 1);
  if (name == "ParametricSoftplus") return softplus(x * parameter(1, "beta", 1)) * parameter(0, "alpha", 1);
  if (name != "Clip") fail(ErrorKind::unsupported, "the activation \"{}\" is not supported", name);
  constexpr double kNoBound = std::numeric_limits<double>::infinity();
  const double low = parameter(0, "min", -kNoBound);
  const double high = parameter(1, "max", kNoBound);
  return low == 0 && high == 6 ? relu6(x) : clip(x, low, high);
}

// `transBatch` says that the rows come first, before the batch axes.
Variable convert_fused_matmul(const Call& call) {
  const auto operand = [&](std::size_t input, std::string_view moves) {
    return call.flag(moves) ? move_axis(call.input(input), 0, -2) : call.input(input);
  };
  const auto is_transposed = [&](std::size_t input, std::string_view name) {
    const Shape shape = call.input(input).shape();
    return call.flag(name) && (!shape.has_rank() || shape.rank() > 1);
  };
  const Variable product =
      matmul(operand(0, "transBatchA"), operand(1, "transBatchB"),
             {.transpose_a = is_transposed(0, "transA"), .transpose_b = is_transposed(1, "transB")});
  return call.real("alpha", 1) == 1 ? product : product * call.real("alpha", 1);
}

Variable convert_bias_split_gelu(const Call& call) {
  const Variables halves = split(call.input() + call.input(1), 2, -1);
  return halves[0] * gelu(halves[1]);
}

Variable convert_quick_gelu(const Call& call) {
  const double alpha = call.real("alpha", 1.702);
  return alpha == 1 ? silu(call.input()) : call.input() * sigmoid(call.input() * alpha);
}

// The scale and the optional bias are these two inputs of the widened node.
Variable norm_of_sum(const Call& wide, const Variable& x, std::size_t scale) {
  const Variable bias = wide.has_input(scale + 1) ? wide.input(scale + 1) : zeros_like(wide.input(scale));
  return layer_norm(x, wide.input(scale), bias, {.epsilon = wide.real("epsilon", 1e-12)});
}

template <bool kCentered>
Values convert_skip_norm(const Call& call) {
  const Call wide = widened(call);
  const DType dtype = call.input().dtype();
  const double epsilon = call.real("epsilon", 1e-12);
  const Variable x = plus_optional(wide, wide.input() + wide.input(1), kCentered ? 4 : 3);
  const Variable y = kCentered ? norm_of_sum(wide, x, 2) : rms_norm(x, wide.input(2), {.epsilon = epsilon});
  const Variable average = kCentered ? mean(x, -1, true) : zeros_like(mean(x, -1, true));
  return {cast(y, dtype), cast(average, float32), cast(rsqrt(mean(square(x - average), -1, true) + epsilon), float32),
          cast(x, dtype)};
}

Values convert_simplified_norm(const Call& call) {
  const Variable y = as_standard("RMSNormalization", call);
  if (!call.wants(1)) return {y};
  const Variable x = widened(call).input();
  Sizes axes = iota(x.rank());
  axes.erase(axes.begin(), axes.begin() + normalize_axis(call.integer("axis", -1), x.rank()));
  return {y, cast(rsqrt(mean(square(x), axes, true) + call.real("epsilon", 1e-5)), call.dtype("stash_type", float32))};
}

// From (tokens, segments, the tables of words, positions and segments, scale, bias, mask, positions).
Values convert_embedding_norm(const Call& call) {
  const Variable tokens = call.input();
  const Variable places = call.has_input(8) ? call.input(8) : arange(call.graph(), ops::size_along(tokens, 1));
  const auto rows = [&](std::size_t table, const Variable& indices) {
    return widened(gather(call.input(table), indices));
  };
  Variable x = rows(2, tokens) + rows(3, places);
  if (call.has_input(1)) x += rows(4, call.input(1));
  const Variable lengths = call.has_input(7) ? cast(sum(cast(equal(call.input(7), 1), int64), 1), int32)
                                             : full(call.graph(), int32, ops::size_along(tokens, 0), 0);
  const DType dtype = call.input(2).dtype();
  return {cast(norm_of_sum(widened(call), x, 5), dtype), lengths, cast(x, dtype)};
}

}  // namespace

Converters contrib_layer_converters() {
  return {
      // ONNX Runtime has this one in the standard's domain.
      {"SimplifiedLayerNormalization", convert_simplified_norm},
      {"com.microsoft.BiasAdd", [](const Call& call) { return call.input() + call.input(1) + call.input(2); }},
      {"com.microsoft.BiasGelu", [](const Call& call) { return gelu(call.input() + call.input(1)); }},
      {"com.microsoft.BiasSplitGelu", convert_bias_split_gelu},
      {"com.microsoft.EmbedLayerNormalization", convert_embedding_norm},
      {"com.microsoft.FastGelu",
       [](const Call& call) { return gelu(plus_optional(call, call.input(), 1), {.approximate = true}); }},
      {"com.microsoft.FusedConv",
       [](const Call& call) { return fused_activation(call, plus_optional(call, as_standard("Conv", call), 3)); }},
      {"com.microsoft.FusedGemm", [](const Call& call) { return fused_activation(call, as_standard("Gemm", call)); }},
      {"com.microsoft.FusedMatMul", convert_fused_matmul},
      {"com.microsoft.Gelu", [](const Call& call) { return gelu(call.input()); }},
      {"com.microsoft.QuickGelu", convert_quick_gelu},
      {"com.microsoft.SkipLayerNormalization", convert_skip_norm<true>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", convert_skip_norm<false>},
      {"com.microsoft.TransposeMatMul", convert_fused_matmul},
  };
}

}  // namespace dodiff::onnx
