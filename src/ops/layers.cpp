// The ops that mark where training differs from inference, for training_mode to find.
#include "dodiff/ops/shape.hpp"
#include "ops/composite.hpp"

namespace dodiff::ops {
namespace {

Variable decompose_dropout_layer(const BuildContext& op) {
  const double rate = op.attribute<double>("rate");
  if (!(rate >= 0 && rate <= 1)) fail("the rate must be from 0 to 1, but is {}", rate);
  return identity(op.input(0));
}

Variables decompose_batch_norm_layer(const BuildContext& op) {
  const Variables inputs{op.input(0), op.input(1), op.input(2), op.input(3), op.input(4)};
  Attributes attributes{{"axis", op.attribute<std::int64_t>("axis")}, {"epsilon", op.attribute<double>("epsilon")}};
  if (!op.attribute<bool>("training")) {
    return {apply_op("batch_norm", inputs, attributes), identity(inputs[3]), identity(inputs[4])};
  }
  attributes.emplace("momentum", op.attribute<double>("momentum"));
  attributes.emplace("unbiased", op.attribute<bool>("unbiased"));
  return add_node(inputs[0].graph(), "batch_norm_training", inputs, attributes);
}

}  // namespace

void add_layer_ops(OpDefs& all) {
  add_composite(all, {"dropout_layer", "x. In training mode it is replaced by dropout at this rate."},
                {.attributes = {{"rate", 0.5}}, .takes = Takes::reals}, decompose_dropout_layer);
  add_composite(
      all,
      {"batch_norm_layer",
       "batch_norm_training if `training`, which training mode sets; else batch_norm, and the running "
       "statistics as they are."},
      {.inputs = 5,
       .outputs = 3,
       .attributes = {{"axis", 1}, {"epsilon", 1e-5}, {"momentum", 0.1}, {"unbiased", true}, {"training", false}},
       .takes = Takes::reals},
      decompose_batch_norm_layer);
}

}  // namespace dodiff::ops
