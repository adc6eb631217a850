#include <algorithm>
#include <cmath>
#include <limits>

#include "base/sizes.hpp"
#include "compiler/passes/convolutions.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/tuning.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/traversal.hpp"

// With constant statistics, a batch norm multiplies and shifts each channel. After a convolution by constant weights,
// the factors go into the weights and the shifts into the bias.
namespace dodiff::compiler {
namespace {

struct FoldedNorm {
  const NodeData* conv;
  // One for each channel. The factors broadcast against the weights, and the shifts against the result.
  Tensor factors;
  Tensor shifts;
};

// Whether every product of a weight and its factor is zero or a normal number, as far as the weight was.
template <class T>
bool keeps_range(const Tensor& weights, const std::vector<double>& factors) {
  const std::size_t each = weights.byte_count() / sizeof(T) / factors.size();
  const T* weight = reinterpret_cast<const T*>(weights.bytes());
  return std::ranges::all_of(factors, [&](double factor) {
    T largest = 0;
    for (const T* const end = weight + each; weight != end; ++weight) largest = std::max(largest, std::abs(*weight));
    const double scaled = std::abs(factor) * largest;
    // Smaller weights of the channel are then lost only far below the rounding of the largest.
    return largest == 0 || factor == 0 ||
           (scaled >= std::sqrt(std::numeric_limits<T>::min()) && scaled <= std::sqrt(std::numeric_limits<T>::max()));
  });
}

// The constant that an addition adds to each channel of its first operand, or no tensor.
Tensor channel_bias(const GraphData& graph, const NodeData& node, const Sizes& per_channel) {
  if (!node.is(builtin::add)) return {};
  const Tensor& value = graph.variables[node.inputs[1]].facts.value;
  if (!value.defined() || graph.type(node.inputs[0]) != graph.type(node.first_output)) return {};
  Sizes sizes = value.shape();
  sizes.insert(sizes.begin(), per_channel.size() - sizes.size(), 1);
  return sizes == per_channel ? value : Tensor();
}

std::optional<FoldedNorm> folded_norm(const GraphData& graph, const NodeData& node,
                                      const std::vector<std::uint32_t>& reads) {
  const bool is_layer = node.is(builtin::batch_norm_layer);
  if ((!is_layer && !node.is(builtin::batch_norm)) || node.has_variable_attributes()) return std::nullopt;
  const OpContext op = node.context();
  const auto value_of = [&](Id variable) -> const Tensor& { return graph.variables[variable].facts.value; };
  const auto only_read = [&](Id variable) { return reads[variable] == 1 ? graph.producer(variable) : nullptr; };
  const TensorType& type = graph.type(node.inputs[0]);
  const NodeData* conv = only_read(node.inputs[0]);
  if ((is_layer && op.attribute<bool>("training")) || conv == nullptr || !type.shape.has_rank() ||
      (type.dtype != float32 && type.dtype != float64) ||
      !std::ranges::all_of(node.operands().subspan(1), [&](Id input) { return value_of(input).defined(); })) {
    return std::nullopt;
  }
  const int axis = normalize_axis(op.attribute<std::int64_t>("axis"), type.shape.rank());
  const std::int64_t channels = value_of(node.inputs[1]).element_count();
  Sizes per_channel(static_cast<std::size_t>(type.shape.rank()), 1);
  per_channel[static_cast<std::size_t>(axis)] = channels;
  const Tensor bias = channel_bias(graph, *conv, per_channel);
  if (bias.defined()) conv = only_read(conv->inputs[0]);
  if (conv == nullptr || !conv->is(builtin::conv) || conv->has_variable_attributes() ||
      axis != (conv->context().attribute<bool>("channels_last") ? type.shape.rank() - 1 : 1)) {
    return std::nullopt;
  }
  const Tensor& weights = value_of(conv->inputs[1]);
  if (!weights.defined() || weights.element_count() == 0) return std::nullopt;

  std::vector<double> factors = value_of(node.inputs[1]).to_vector<double>();
  std::vector<double> shifts = value_of(node.inputs[2]).to_vector<double>();
  const std::vector<double> means = value_of(node.inputs[3]).to_vector<double>();
  const std::vector<double> variances = value_of(node.inputs[4]).to_vector<double>();
  const std::vector<double> biases = bias.defined() ? bias.to_vector<double>() : std::vector<double>(means.size());
  for (std::size_t i = 0; i < factors.size(); ++i) {
    const double deviation = std::sqrt(variances[i] + op.attribute<double>("epsilon"));
    const double distance = (biases[i] - means[i]) / deviation;
    shifts[i] += distance * factors[i];
    factors[i] /= deviation;
    const bool fits = std::max(std::abs(factors[i]), std::abs(shifts[i])) <= std::numeric_limits<float>::max();
    if (!fits || !(std::abs(distance) <= tuning::kMostFoldedDeviations)) return std::nullopt;
  }
  if (!(type.dtype == float32 ? keeps_range<float>(weights, factors) : keeps_range<double>(weights, factors)))
    return std::nullopt;
  Sizes per_filter(per_channel.size(), 1);
  per_filter.front() = channels;
  return FoldedNorm{conv, Tensor(per_filter, factors).cast(type.dtype), Tensor(per_channel, shifts).cast(type.dtype)};
}

}  // namespace

bool fold_batch_norms(SubgraphData& function) {
  const std::shared_ptr<const GraphData> graph = function.graph;
  const auto has_constant_scale = [&](Id id) {
    const NodeData& node = graph->nodes[id];
    return node.is_any_of(builtin::batch_norm, builtin::batch_norm_layer) &&
           graph->variables[node.inputs[1]].facts.value.defined();
  };
  if (std::ranges::none_of(function.order, has_constant_scale)) return false;
  const std::vector<std::uint32_t> reads = count_reads(function);
  const bool changed =
      rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
        const std::optional<FoldedNorm> folded = folded_norm(*graph, node, reads);
        if (!folded) return {};
        GraphData& target = rewriter.target();
        const NodeData& conv = *folded->conv;
        const Variable weights = rewriter[conv.inputs[1]] * add_constant(target, folded->factors);
        const Variable result =
            build_outputs(target, *conv.op, {rewriter[conv.inputs[0]], weights}, conv.attributes)[0] +
            add_constant(target, folded->shifts);
        return node.output_count == 1 ? Variables{result} : Variables{result, operands[3], operands[4]};
      });
  if (changed) function = specialize(function);
  return changed;
}

}  // namespace dodiff::compiler
