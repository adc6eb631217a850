#include "ops/nn/planned_attention.hpp"

#include <algorithm>
#include <cmath>

#include "base/lasting.hpp"
#include "graph/builtin.hpp"
#include "ops/nn/attention_masks.hpp"
#include "ops/support/axis_maps.hpp"

namespace dodiff::ops {
namespace {

// The query's type, with other last sizes.
TensorType like_query(const InferContext& op, Dim rows, Dim columns) {
  Dims dims = op.shape(0).dims();
  dims.end()[-2] = rows;
  dims.back() = columns;
  return {op.dtype(0), dims};
}

TensorTypes infer_planned(const InferContext& op) {
  TensorTypes types{like_query(op, op.shape(0)[-2], op.shape(2)[-1])};
  if (op.attribute<bool>("statistics")) types.push_back(like_query(op, op.shape(0)[-2], 2));
  return types;
}

TensorTypes infer_planned_bp(const InferContext& op) {
  return {op.type(0), like_query(op, op.shape(1)[-2], op.shape(1)[-1]),
          like_query(op, op.shape(2)[-2], op.shape(2)[-1])};
}

Kernel planned_kernel(const KernelContext& op) {
  kernels::Attention problem = attention_problem(op, op.attribute<std::int64_t>("parts"));
  const auto& factors = op.attribute<std::vector<double>>("factors");
  const auto& dropout = op.attribute<std::vector<double>>("dropout");
  problem.dropout.stream = op.attribute<std::int64_t>("stream");
  problem.dropout.rate = dropout[0];
  problem.dropout.factor = dropout[1];
  const double scale = problem.scale;
  problem.scale *= factors[0] * factors[1];
  if (&op.op() == &planned_attention_op()) return kernels::attention(problem, op.attribute<bool>("statistics"));
  return kernels::attention_bp(problem, {.gradient = attention_operand(op, 3),
                                         .result = attention_operand(op, 4),
                                         .statistics = attention_operand(op, 5),
                                         .query_scale = scale * factors[1],
                                         .key_scale = scale * factors[0]});
}

OpDef planned_record(const BuiltinOp& original, std::size_t inputs, Arity outputs,
                     TensorTypes (*infer)(const InferContext&)) {
  OpDef op{.name = std::string(original.name()),
           .inputs = {inputs, inputs + kMaskParts},
           .outputs = outputs,
           .attributes = original.record().attributes,
           .traits = original.record().traits,
           .infer = infer,
           .map_axis = map_leading_axes,
           .kernel = planned_kernel};
  op.attributes.insert(op.attributes.end(), {{"parts", 0},
                                             {"factors", std::vector{1.0, 1.0}},
                                             {"statistics", false},
                                             {"stream", 0},
                                             {"dropout", std::vector{0.0, 1.0}}});
  return op;
}

}  // namespace

const OpDef& planned_attention_op() {
  static const OpDef& op = *lasting(planned_record(builtin::attention, 3, {1, 2}, infer_planned));
  return op;
}

const OpDef& planned_attention_bp_op() {
  static const OpDef& op = *lasting(planned_record(builtin::attention_bp, 6, 3, infer_planned_bp));
  return op;
}

kernels::Attention::Operand attention_operand(const KernelContext& op, std::size_t input) {
  const auto rank = static_cast<std::size_t>(op.output_type().shape.rank());
  return {.input = input,
          .strides = broadcast_strides(op.sizes(input), op.strides(input), rank),
          .is_bool = op.dtype(input) == boolean};
}

kernels::Attention attention_problem(const KernelContext& op, std::int64_t parts) {
  const auto& scale = op.attribute<std::vector<double>>("scale");
  const std::int64_t features = op.shape(0)[-1].size();
  const std::int64_t queries = op.shape(0)[-2].size();
  const std::int64_t keys = op.shape(1)[-2].size();
  const Sizes result = op.output_sizes();
  kernels::Attention problem{
      .dtype = op.dtype(0),
      .batch = Sizes(result.begin(), result.end() - 2),
      .queries = queries,
      .keys = keys,
      .features = features,
      .values = op.shape(2)[-1].size(),
      .scale = scale.empty() ? 1 / std::sqrt(static_cast<double>(features)) : scale.front(),
      .cap = op.attribute<double>("cap"),
      .causal = op.attribute<bool>("causal"),
      .earlier_keys = kAlignment.of(op) == CausalAlignment::last_key ? std::max<std::int64_t>(keys - queries, 0) : 0,
      .zeroes_nan = op.attribute<bool>("zeroes_nan"),
      .query = attention_operand(op, 0),
      .key = attention_operand(op, 1),
      .value = attention_operand(op, 2),
  };
  const std::array places{&problem.inside.bias,  &problem.inside.kept, &problem.outside.bias,
                          &problem.outside.kept, &problem.starts,      &problem.stops,
                          &problem.factors,      &problem.dropout.key, &problem.dropout.heads};
  std::size_t input = op.op().inputs.least;
  for (std::size_t part = 0; part < places.size(); ++part) {
    if ((parts >> part & 1) != 0) *places[part] = attention_operand(op, input++);
  }
  return problem;
}

}  // namespace dodiff::ops
