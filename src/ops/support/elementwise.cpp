#include "ops/support/elementwise.hpp"

#include <cmath>

#include "kernels/elementwise/elementwise.hpp"

namespace dodiff::ops {
namespace {

double loop_parameter(const OpContext& op) {
  for (const AttributeDef& attribute : op.op().attributes) {
    if (attribute.kind != AttributeKind::real) continue;
    const double value = op.attribute<double>(attribute.name);
    if (std::isnan(value)) fail("\"{}\" is NaN", attribute.name);
    return value;
  }
  return 0;
}

TensorTypes infer_elementwise(const InferContext& op, Takes takes) {
  require_taken(op, takes);
  for (std::size_t input = 1; input < op.input_count(); ++input) require_same_dtype(op, 0, input);
  loop_parameter(op);
  return {{.dtype = op.dtype(0), .shape = broadcast_inputs(op)}};
}

// Storing an element and reading it back takes about as long as this many additions.
constexpr int kCostOfStoring = 4;

Trait elementwise_traits(std::string_view name, Takes takes) {
  const bool is_costly = takes == Takes::reals && kernels::elementwise_loop(name, float32, 0).cost > kCostOfStoring;
  return Trait::elementwise | Trait::in_place | Trait::infallible | (is_costly ? Trait::costly : Trait::none);
}

}  // namespace

void require_taken(const InferContext& op, Takes takes) {
  if (takes == Takes::reals) require_floating(op, 0);
  if (takes == Takes::numbers) require_numeric(op, 0);
  if (takes == Takes::booleans) require_dtype(op, 0, boolean);
}

OpDef& add_named(OpDefs& all, const OpNames& names, OpDef record) {
  record.name = names.name;
  record.summary = names.summary;
  record.onnx_name = names.onnx;
  record.tensorflow_name = names.tensorflow;
  record.samediff_names = {names.samediff.begin(), names.samediff.end()};
  return all.emplace_back(std::move(record));
}

OpDef& add_elementwise(OpDefs& all, const OpNames& names, Takes takes, Arity inputs, DiffRule rule) {
  return add_named(all, names,
                   {
                       .inputs = inputs,
                       .traits = elementwise_traits(names.name, takes),
                       .infer = [takes](const InferContext& op) { return infer_elementwise(op, takes); },
                       .doDiff = rule,
                       .loop =
                           [](const KernelContext& op) {
                             return kernels::elementwise_loop(op.op().name, op.dtype(op.input_count() - 1),
                                                              loop_parameter(op));
                           },
                   });
}

OpDef& add_unary(OpDefs& all, const OpNames& names, Takes takes, Slope slope) {
  OpDef& record = add_elementwise(all, names, takes, 1, nullptr);
  record.doDiff = [slope](const DiffContext& op) -> Gradients {
    return {slope(op.input(0), op.output(), op.gradient())};
  };
  return record;
}

OpDef& add_stepped(OpDefs& all, const OpNames& names, Takes takes, Arity inputs) {
  OpDef& record = add_elementwise(all, names, takes, inputs, nullptr);
  record.traits = record.traits | Trait::not_differentiable;
  return record;
}

Variable scaled_chain(const Variables& factors, double scale) {
  return apply_op("scaled_chain", factors, {{"scale", scale}});
}

Variable chain_divide(const Variable& a, const Variable& b, double scale) {
  return apply_op("chain_divide", {a, b}, {{"scale", scale}});
}

}  // namespace dodiff::ops
