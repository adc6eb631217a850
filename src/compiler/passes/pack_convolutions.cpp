#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "base/lasting.hpp"
#include "compiler/passes/convolutions.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/rectifiers.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shared_constants.hpp"
#include "graph/builder.hpp"
#include "graph/traversal.hpp"
#include "kernels/conv/convolution.hpp"
#include "kernels/conv/packed_weights.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/window_rules.hpp"

// In a plan, packing a convolution's weights is a step of its own. So it is done once for all shards and all readers,
// and at planning time if the weights are constant. Only these ops of plans may use Winograd's method.
namespace dodiff::compiler {
namespace {

// The packed form needs no sizes of images.
kernels::PackedWeights packed_form(const InferContext& op) {
  const Sizes sizes = op.shape(0).sizes();
  const auto groups = op.attribute<std::int64_t>("groups");
  kernels::Convolution convolution{{.channels = sizes[1] * groups}, sizes[0], groups};
  const auto& strides = op.attribute<Sizes>("strides");
  const auto& dilations = op.attribute<Sizes>("dilations");
  const std::size_t axes = sizes.size() - 2;
  for (std::size_t i = 0; i < axes; ++i) {
    convolution.window.axes.at(3 - axes + i) = {
        .kernel = sizes[2 + i], .stride = strides[i % strides.size()], .dilation = dilations[i % dilations.size()]};
  }
  return {op.dtype(0), convolution, op.attribute<bool>("transposed")};
}

const OpDef& pack_filters_op() {
  static const OpDef& op = *lasting(OpDef{
      .name = "pack_filters",
      .attributes = {{"transposed", false}, {"groups", 1}, {"strides", Sizes{1}}, {"dilations", Sizes{1}}},
      .traits = Trait::infallible,
      .infer = [](const InferContext& node) -> TensorTypes { return {{node.dtype(0), {packed_form(node).size()}}}; },
      .kernel = [](const KernelContext& node) { return packed_form(node).pack_kernel(); },
  });
  return op;
}

// Calls `rule` with the context of the convolution that a packed one stands for.
template <class Rule>
auto with_plain_weights(const OpDef& plain, const InferContext& op, const Rule& rule) {
  std::vector<Attribute> attributes;
  attributes.reserve(plain.attributes.size());
  for (const AttributeDef& declared : plain.attributes) attributes.push_back(op.attribute(declared.name));
  const Facts weights{.type = {op.dtype(1), op.attribute<Sizes>("sizes")}};
  const std::array inputs{&op.facts(0), &weights};
  const std::array names{op.name(0), op.name(1)};
  return rule(InferContext({plain, attributes}, inputs, names));
}

// Its attributes are those of `plain`, the sizes of the weights, and a rectifier. That follows the bias, which is an
// optional third input.
OpDef packed_convolution(const OpDef& plain, bool transposed) {
  std::vector<AttributeDef> attributes = plain.attributes;
  attributes.emplace_back("sizes", AttributeKind::integers);
  attributes.emplace_back("rectifier", 0);
  return {
      .name = "packed_" + plain.name,
      .inputs = {2, 3},
      .attributes = std::move(attributes),
      .traits = plain.traits,
      .infer = [&plain](const InferContext& op) { return with_plain_weights(plain, op, plain.infer); },
      .map_axis =
          [](const AxisContext& op) {
            Sizes inputs(op.input_count(), AxisMap::kWhole);
            inputs.front() = 0;
            return ops::if_batch_axis(op, {inputs, {0}});
          },
      .multiply_adds =
          [&plain](const InferContext& op, std::span<const TensorType> outputs) {
            return with_plain_weights(plain, op,
                                      [&](const InferContext& node) { return plain.multiply_adds(node, outputs); });
          },
      .kernel =
          [transposed](const KernelContext& op) {
            const auto& sizes = op.attribute<Sizes>("sizes");
            const kernels::Window window = ops::make_window(op, transposed ? op.output_type().shape : op.shape(0),
                                                            Dims(sizes.begin() + 2, sizes.end()));
            return kernels::packed_conv_kernel(op.dtype(0), {window, sizes[0], op.attribute<std::int64_t>("groups")},
                                               transposed, {op.input_count() == 3, rectifier_of(op)});
          },
  };
}

const OpDef& packed_convolution_op(bool transposed) {
  static const OpDef& forward = *lasting(packed_convolution(builtin::conv.record(), false));
  static const OpDef& backward = *lasting(packed_convolution(builtin::conv_transpose.record(), true));
  return transposed ? backward : forward;
}

const OpDef& planned_weight_gradient_op() {
  static const OpDef& op = *lasting([] {
    OpDef record = builtin::conv_weight_bp.record();
    record.kernel = [](const KernelContext& node) {
      const Dims& sizes = node.output_type().shape.dims();
      const kernels::Window window = ops::make_window(node, node.shape(0), Dims(sizes.begin() + 2, sizes.end()));
      return kernels::fastest_weight_gradient_kernel(node.dtype(0),
                                                     {window, sizes[0].size(), node.attribute<std::int64_t>("groups")});
    };
    return record;
  }());
  return op;
}

// Lowering has left only convolutions that have kernels, and those that wait for data.
bool is_packable_convolution(const GraphData& graph, const NodeData& node) {
  if (!node.is_any_of(builtin::conv, builtin::conv_transpose, builtin::conv_weight_bp) || waits_for_data(graph, node))
    return false;
  const OpContext op = node.context();
  const TensorType& weights = graph.type(node.is(builtin::conv_weight_bp) ? node.first_output : node.inputs[1]);
  return !node.has_variable_attributes() && op.attribute<bool>("channels_last") &&
         (weights.dtype == float32 || weights.dtype == float64) && weights.shape.is_static() &&
         weights.shape.element_count() != 0 && op.attribute("groups").kind() == AttributeKind::integer &&
         op.attribute("strides").kind() == AttributeKind::integers &&
         op.attribute("dilations").kind() == AttributeKind::integers;
}

// Fuses a node into the packed convolution before it, if the node adds a bias or rectifies the biased result.
Variables joined_with_convolution(GraphData& target, const NodeData& node, const Variables& operands) {
  const kernels::Rectifier rectifier = as_rectifier(&node);
  if (rectifier == kernels::Rectifier::none && !node.is(builtin::add)) return {};
  const NodeData* conv = target.producer(operands[0].id());
  if (conv == nullptr || (conv->op != &packed_convolution_op(false) && conv->op != &packed_convolution_op(true)) ||
      conv->operand_count != (node.is(builtin::add) ? 2 : 3) ||
      rectifier_of(conv->context()) != kernels::Rectifier::none) {
    return {};
  }
  Variables inputs = Access::variables(target, conv->operands());
  if (node.is(builtin::add)) {
    const Shape bias = operands[1].shape();
    const Dim channels = operands[0].shape()[-1];
    if (!bias.is_static() || bias.rank() == 0 || bias.rank() > operands[0].rank() || bias[-1] != channels ||
        bias.element_count() != channels || operands[1].dtype() != operands[0].dtype()) {
      return {};
    }
    inputs.push_back(operands[1]);
  }
  std::vector<Attribute> attributes = conv->attributes;
  attributes.back() = static_cast<std::int64_t>(rectifier);
  return build_outputs(target, *conv->op, inputs, std::move(attributes));
}

}  // namespace

bool pack_convolutions(SubgraphData& function) {
  const std::shared_ptr<const GraphData> graph = function.graph;
  if (std::ranges::none_of(function.order,
                           [&](Id node) { return is_packable_convolution(*graph, graph->nodes[node]); }))
    return false;
  const std::vector<std::uint32_t> reads = count_reads(function);
  std::map<std::tuple<Id, bool, std::int64_t, Sizes, Sizes>, Variable> packed;
  return rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) -> Variables {
    GraphData& target = rewriter.target();
    if (!is_packable_convolution(*graph, node)) {
      return !operands.empty() && reads[node.inputs[0]] == 1 ? joined_with_convolution(target, node, operands)
                                                             : Variables();
    }
    if (node.is(builtin::conv_weight_bp))
      return build_outputs(target, planned_weight_gradient_op(), operands, node.attributes);
    const OpContext op = node.context();
    const bool transposed = node.is(builtin::conv_transpose);
    const auto groups = op.attribute<std::int64_t>("groups");
    const auto& strides = op.attribute<Sizes>("strides");
    const auto& dilations = op.attribute<Sizes>("dilations");
    Variable& weights = packed[{node.inputs[1], transposed, groups, strides, dilations}];
    if (!weights.defined()) {
      weights = build_outputs(target, pack_filters_op(), {operands[1]}, {transposed, groups, strides, dilations})[0];
      if (graph->variables[node.inputs[1]].facts.value.defined()) weights = as_shared_constant(target, weights);
    }
    std::vector<Attribute> attributes = node.attributes;
    attributes.emplace_back(operands[1].shape().sizes());
    attributes.emplace_back(0);
    return build_outputs(target, packed_convolution_op(transposed), {operands[0], weights}, std::move(attributes));
  });
}

}  // namespace dodiff::compiler
