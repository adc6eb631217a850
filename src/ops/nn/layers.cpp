#include "ops/nn/layers.hpp"

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/random_state.hpp"
#include "ops/control/subgraph_rules.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

TensorTypes infer_dropout_layer(const InferContext& op) {
  require_taken(op, Takes::reals);
  const double rate = op.attribute<double>("rate");
  if (!(rate >= 0 && rate <= 1)) fail("the rate must be from 0 to 1, but is {}", rate);
  if (op.input_count() == 1 && op.attribute<bool>("training")) fail("in training it needs a random key");
  return {op.type(0)};
}

Variable decompose_dropout_layer(const BuildContext& op) {
  const Variable& x = op.input(0);
  const double rate = op.attribute<double>("rate");
  if (!op.attribute<bool>("training") || rate == 0) return identity(x);
  // Under vmap the key has batch axes, which x starts with too.
  const Variable& key = op.input(1);
  const Integers shape = key.rank() == 1 ? sizes_of(x) : Integers(slice(shape_of(x), key.rank() - 1, kToEnd));
  const Variable draws =
      apply_op("random_uniform", {key}, {{"dtype", float32}, {"shape", shape}, {"stream", op.attribute("stream")}});
  return apply_op("dropout", {x, draws, op.graph().constant(Tensor::scalar(rate))});
}

// Dropout is linear, and the same key and stream give the same mask.
Gradients differentiate_dropout_layer(const DiffContext& op) {
  Variables inputs = op.inputs();
  inputs[0] = op.gradient();
  return {apply_op("dropout_layer", inputs, op.attributes())};
}

std::vector<Batched> batch_dropout_layer(const BatchContext& op) {
  Variables inputs;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) inputs.push_back(op.batched_input(i));
  return {apply_op("dropout_layer", inputs, op.attributes())};
}

Variables batch_norm_in_mode(const OpContext& op, const Variables& inputs, bool training) {
  Attributes attributes{{"axis", op.attribute<std::int64_t>("axis")}, {"epsilon", op.attribute<double>("epsilon")}};
  if (!training) {
    return {apply_op("batch_norm", inputs, attributes), identity(inputs[kNormMean]), identity(inputs[kNormVariance])};
  }
  attributes.emplace("momentum", op.attribute<double>("momentum"));
  attributes.emplace("unbiased", op.attribute<bool>("unbiased"));
  return add_node(inputs[0].graph(), "batch_norm_training", inputs, attributes);
}

Variables decompose_batch_norm_layer(const BuildContext& op) {
  return batch_norm_in_mode(op, op.inputs(), op.attribute<bool>("training"));
}

// `rule(true)` if the layer turns out to run in training mode, and else `rule(false)`.
Variables by_mode(const BuildContext& op, const std::function<Variables(bool training)>& rule) {
  const Variable is_training =
      apply_op("batch_norm_mode", rest_of(op.inputs(), kNormScale), {{"training", op.attribute("training")}});
  const std::function<Variables()> training = [&] {
    try {
      return rule(true);
    } catch (const Error&) {
      // A layer whose input has one value a channel cannot be trained, which its forward op reports.
      return rule(false);
    }
  };
  return cond(is_training, training, [&] { return rule(false); });
}

Gradients differentiate_batch_norm_layer(const DiffContext& op) {
  const Pullback pullback(op);
  return pullback.placed(by_mode(op, [&](bool training) {
    return pullback([&](const Variables& inputs) { return batch_norm_in_mode(op, inputs, training); });
  }));
}

std::vector<Batched> batch_batch_norm_layer(const BatchContext& op) {
  const Mask all(3, true);
  const auto mapped = [&](bool training) {
    const auto layer = [&](const Variables& inputs) { return batch_norm_in_mode(op, inputs, training); };
    return map_over_batch(op, layer, as_batched(op.inputs(), batched_inputs(op)), all);
  };
  return as_batched(by_mode(op, mapped), all);
}

}  // namespace

void add_layer_ops(OpDefs& all) {
  all.push_back({
      .name = "dropout_layer",
      .summary = "Dropout at this rate, drawn from a key and `stream`, if `training` is set or inside a training step. "
                 "Otherwise it returns x.",
      .inputs = {1, 2},
      .attributes = {{"rate", 0.5}, {"training", false}, {"stream", 0}},
      .traits = Trait::any_dtype,
      .infer = infer_dropout_layer,
      .doDiff = differentiate_dropout_layer,
      .batch = batch_dropout_layer,
      .decompose = [](const BuildContext& op) { return Variables{decompose_dropout_layer(op)}; },
  });
  OpDef& norm = add_composite(
      all,
      {"batch_norm_layer",
       "batch_norm_training if `training` is set, or inside a step that trains the layer. Otherwise batch_norm, with "
       "the running statistics unchanged."},
      {.inputs = 5,
       .outputs = 3,
       .attributes = {{"axis", 1}, {"epsilon", 1e-5}, {"momentum", 0.1}, {"unbiased", true}, {"training", false}},
       .takes = Takes::reals,
       .traits = Trait::any_dtype},
      decompose_batch_norm_layer);
  norm.doDiff = differentiate_batch_norm_layer;
  norm.batch = batch_batch_norm_layer;
  OpDef& mode = add_composite(
      all,
      {"batch_norm_mode", "Whether the batch_norm_layer with this scale, bias, mean and variance is in training mode."},
      {.inputs = 4,
       .attributes = {{"training", false}},
       .gives = boolean,
       .traits = Trait::not_differentiable | Trait::any_dtype},
      [](const BuildContext& op) { return op.graph().constant(Tensor::scalar(op.attribute<bool>("training"))); });
  mode.batch = [](const BatchContext& op) -> std::vector<Batched> {
    return {{apply_op("batch_norm_mode", op.inputs(), op.attributes()), false}};
  };
}

}  // namespace ops

Variable dropout_layer(const Variable& x, double rate, bool training) {
  return ops::all_or_nothing("dropout", x.graph(), [&] {
    const auto [key, stream] = next_random_source(x.graph());
    return apply_op("dropout_layer", {x, key}, {{"rate", rate}, {"training", training}, {"stream", stream}});
  });
}

void add_dropout_keys(GraphData& graph) {
  for (NodeData& node : graph.nodes) {
    if (node.op == nullptr || !node.is(builtin::dropout_layer) || node.inputs.size() > 1) continue;
    const auto [key, stream] = next_random_source(Access::graph(graph));
    node.inputs.push_back(key.id());
    ++node.operand_count;
    node.attributes[attribute_index(*node.op, "stream")] = stream;
  }
}

}  // namespace dodiff
