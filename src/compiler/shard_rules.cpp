#include "compiler/shard_rules.hpp"

#include <algorithm>
#include <array>

#include "base/sizes.hpp"
#include "compiler/plan_ops.hpp"
#include "compiler/shapes.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {
namespace {

constexpr std::int64_t kWhole = Sharding::kWhole;
constexpr std::int64_t kSummed = Sharding::kSummed;

// One node, and the axis of one input that is cut.
struct Cut {
  const GraphData& graph;
  const NodeData& node;
  std::size_t input;
  std::int64_t axis;

  Sizes sizes(std::size_t operand) const { return graph.type(node.inputs[operand]).shape.sizes(); }
  Sizes output_sizes() const { return graph.type(node.first_output).shape.sizes(); }
  int rank(std::size_t operand) const { return graph.type(node.inputs[operand]).shape.rank(); }
  std::int64_t own_axis() const { return normalize_axis(node.context().attribute<std::int64_t>("axis"), rank(0)); }
  Sharding all_alike() const { return {Sizes(node.inputs.size(), axis), Sizes(node.output_count, axis)}; }
  bool is_any_of(std::initializer_list<std::string_view> names) const {
    return std::ranges::count(names, node.op->name) > 0;
  }
};

// Operands line up from their last axes.
Sharding broadcasting(const Cut& cut) {
  const std::int64_t from_end = cut.rank(cut.input) - cut.axis;
  Sharding sharding{{}, Sizes(cut.node.output_count, std::ssize(cut.output_sizes()) - from_end)};
  for (std::size_t input = 0; input < cut.node.inputs.size(); ++input) {
    const std::int64_t axis = cut.rank(input) - from_end;
    sharding.inputs.push_back(axis < 0 || cut.sizes(input)[axis] == 1 ? kWhole : axis);
  }
  return sharding;
}

std::optional<Sharding> reshaping(const Cut& cut) {
  const Sizes to = cut.output_sizes();
  const std::int64_t outer = around_axis(cut.sizes(0), cut.axis).outer;
  for (std::int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] > 1 && around_axis(to, axis).outer == outer) return Sharding{{cut.axis}, {axis}};
  }
  return std::nullopt;
}

std::optional<Sharding> slicing(const Cut& cut) {
  const auto& steps = cut.node.context().attribute<Sizes>("steps");
  if (cut.sizes(0)[cut.axis] != cut.output_sizes()[cut.axis] ||
      std::ranges::any_of(steps, [](std::int64_t step) { return step < 0; })) {
    return std::nullopt;
  }
  return cut.all_alike();
}

std::optional<Sharding> reducing(const Cut& cut) {
  const Sizes axes = reduced_axes(cut.node, cut.rank(0));
  if (std::ranges::count(axes, cut.axis) > 0) {
    return cut.node.is("sum") ? std::optional(Sharding{{cut.axis}, {kSummed}}) : std::nullopt;
  }
  const bool keeps = cut.node.context().attribute<bool>("keep_dims");
  const auto dropped = std::ranges::count_if(axes, [&](std::int64_t axis) { return !keeps && axis < cut.axis; });
  return Sharding{{cut.axis}, {cut.axis - dropped}};
}

std::optional<Sharding> multiplying(const Cut& cut) {
  const bool packed = cut.node.op == &packed_matmul_op();
  if (cut.rank(0) < 2 || (packed ? cut.input == 1 : cut.rank(1) < 2)) return std::nullopt;
  if (cut.axis < cut.rank(cut.input) - 2) return broadcasting(cut);
  const OpContext op = cut.node.context();
  const std::array<std::int64_t, 2> inner{cut.rank(0) - (op.attribute<bool>("transpose_a") ? 2 : 1),
                                          cut.rank(1) - (op.attribute<bool>("transpose_b") ? 1 : 2)};
  if (cut.axis == inner[cut.input]) {
    return packed ? std::nullopt : std::optional(Sharding{{inner[0], inner[1]}, {kSummed}});
  }
  const std::int64_t rank = std::ssize(cut.output_sizes());
  return cut.input == 0 ? Sharding{{cut.axis, kWhole}, {rank - 2}} : Sharding{{kWhole, cut.axis}, {rank - 1}};
}

// For the ops that treat their first axis as a batch.
std::optional<Sharding> by_first_axis(const Cut& cut) {
  if (cut.is_any_of({"pool", "pool_bp", "max_pool_select"})) return cut.all_alike();
  if (cut.is_any_of({"conv", "conv_transpose"})) return Sharding{{0, kWhole}, {0}};
  if (cut.node.is("conv_weight_bp")) return Sharding{{0, 0}, {kSummed}};
  if (!cut.is_any_of({"cross_entropy", "cross_entropy_bp", "layer_norm", "layer_norm_bp"}) || cut.own_axis() == 0)
    return std::nullopt;
  if (cut.node.is("layer_norm")) return Sharding{{0, kWhole, kWhole}, {0}};
  if (cut.node.is("layer_norm_bp")) return Sharding{{0, kWhole, kWhole, 0}, {0, kSummed, kSummed}};
  return cut.all_alike();
}

std::optional<Sharding> propose(const Cut& cut) {
  const NodeData& node = cut.node;
  if (node.op->loop || node.is("broadcast_to")) return broadcasting(cut);
  if (node.is("reshape")) return reshaping(cut);
  if (node.is("transpose"))
    return Sharding{{cut.axis}, {inverse_permutation(transposed_axes(node, cut.rank(0)))[cut.axis]}};
  if (cut.is_any_of({"slice", "slice_bp"})) return slicing(cut);
  if (node.is("matmul") || node.op == &packed_matmul_op()) return multiplying(cut);
  if (cut.is_any_of({"sum", "mean", "max", "min", "norm2", "root_mean_square"})) return reducing(cut);
  if (cut.is_any_of(
          {"concatenate", "softmax", "softmax_bp", "log_softmax", "log_softmax_bp", "lrn", "lrn_bp", "cumsum"})) {
    return cut.axis != cut.own_axis() ? std::optional(cut.all_alike()) : std::nullopt;
  }
  if (cut.is_any_of({"attention", "attention_bp"})) {
    return cut.axis < cut.rank(cut.input) - 2 ? std::optional(broadcasting(cut)) : std::nullopt;
  }
  return cut.axis == 0 ? by_first_axis(cut) : std::nullopt;
}

}  // namespace

std::optional<Sharding> sharding_of(const GraphData& graph, const NodeData& node, std::size_t input,
                                    std::int64_t axis) {
  std::optional<Sharding> sharding = propose({graph, node, input, axis});
  if (!sharding || sharding->inputs[input] != axis) return std::nullopt;
  const auto can_be_cut = [&](Id variable, std::int64_t along) {
    const Shape& shape = graph.type(variable).shape;
    return along < 0 || (along < shape.rank() && shape.element_count() != 0);
  };
  if (!std::ranges::equal(node.inputs, sharding->inputs, can_be_cut) ||
      !std::ranges::equal(node.outputs(), sharding->outputs, can_be_cut)) {
    return std::nullopt;
  }
  return sharding;
}

std::vector<Attribute> shard_attributes(const NodeData& node, const Sizes& output) {
  std::vector<Attribute> attributes = node.attributes;
  if (node.is("reshape") || node.is("broadcast_to") || node.is("slice_bp"))
    attributes[attribute_index(*node.op, "shape")] = output;
  return attributes;
}

double multiply_adds(const GraphData& graph, const NodeData& node) {
  const auto count = [&](Id variable) {
    return static_cast<double>(graph.type(variable).shape.element_count().size());
  };
  // Each element of one image meets one of the weights' first axis.
  const auto convolving = [&](Id image, Id weights) {
    return count(image) * count(weights) /
           static_cast<double>(std::max<std::int64_t>(graph.type(weights).shape[0].size(), 1));
  };
  if (node.is("conv")) return convolving(node.first_output, node.inputs[1]);
  if (node.is("conv_transpose")) return convolving(node.inputs[0], node.inputs[1]);
  if (node.is("conv_weight_bp")) return convolving(node.inputs[1], node.first_output);
  if (!node.is("matmul") && node.op != &packed_matmul_op()) return 0;
  const Shape& a = graph.type(node.inputs[0]).shape;
  const Dim depth = a[a.rank() > 1 && node.context().attribute<bool>("transpose_a") ? -2 : -1];
  return count(node.first_output) * static_cast<double>(depth.size());
}

}  // namespace dodiff::compiler
