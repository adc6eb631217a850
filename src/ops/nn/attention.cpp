#include "dodiff/ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "kernels/attention/attention.hpp"
#include "ops/nn/attention_masks.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/reduction_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

enum Position : std::uint8_t { kQuery, kKey, kValue, kGradient };

// The mask is the one input that may be left out, and comes last.
bool has_mask(const OpContext& op, std::size_t inputs) { return inputs == op.op().inputs.most; }

Dims leading_dims(const Shape& shape) { return {shape.dims().begin(), shape.dims().end() - std::min(2, shape.rank())}; }

Shape matrices(Dims batch, Dim rows, Dim columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

void check_mask(const InferContext& op) {
  const std::size_t mask = op.input_count() - 1;
  if (op.dtype(mask) != boolean && op.dtype(mask) != op.dtype(kQuery)) {
    fail("the mask {} must be bool or have the type of {}", op.describe(mask), op.describe(kQuery));
  }
  const Shape scores{op.shape(kQuery)[-2], op.shape(kKey)[-2]};
  for (int axis = -1; axis >= -std::min(2, op.shape(mask).rank()); --axis) {
    const Dim size = op.shape(mask)[axis];
    if (provably_different(size, 1) && provably_different(size, scores[axis])) {
      fail("cannot broadcast the mask {} to {} queries by {} keys", op.describe(mask), scores[0], scores[1]);
    }
  }
}

// The leading axes of the results, once the inputs are known to suit each other.
Dims checked_batch(const InferContext& op) {
  require_floating(op, kQuery);
  require_same_dtype(op, kQuery, kKey);
  require_same_dtype(op, kQuery, kValue);
  if (op.attribute<std::vector<double>>("scale").size() > 1) fail("the scale must be one number");
  kAlignment.of(op);
  Shape batch;
  for (const Position input : {kQuery, kKey, kValue}) {
    if (op.shape(input).rank() < 2) fail("{} must have an axis of time and one of features", op.describe(input));
    batch = broadcast(batch, leading_dims(op.shape(input)));
  }
  if (provably_different(op.shape(kQuery)[-1], op.shape(kKey)[-1])) {
    fail("the query {} and the key {} differ in their features", op.describe(kQuery), op.describe(kKey));
  }
  if (provably_different(op.shape(kKey)[-2], op.shape(kValue)[-2])) {
    fail("the key {} and the value {} differ in length", op.describe(kKey), op.describe(kValue));
  }
  if (!has_mask(op, op.input_count())) return batch.dims();
  check_mask(op);
  return broadcast(batch, leading_dims(op.shape(op.input_count() - 1))).dims();
}

TensorTypes infer_attention(const InferContext& op) {
  const Dims batch = checked_batch(op);
  return {{op.dtype(kQuery), matrices(batch, op.shape(kQuery)[-2], op.shape(kValue)[-1])}};
}

TensorTypes infer_attention_bp(const InferContext& op) {
  require_same_dtype(op, kQuery, kGradient);
  require_shape(op, kGradient, infer_attention(op).front().shape);
  const Dims batch = checked_batch(op);
  TensorTypes types;
  for (const Position input : {kQuery, kKey, kValue}) {
    types.push_back({op.dtype(kQuery), matrices(batch, op.shape(input)[-2], op.shape(input)[-1])});
  }
  return types;
}

Variable scaled(const BuildContext& op, const Variable& scores) {
  const auto& scale = op.attribute<std::vector<double>>("scale");
  if (!scale.empty()) return scores * scale.front();
  return scores * rsqrt(cast(maximum(size_at(op.input(kQuery), -1), 1), scores.dtype()));
}

// [..., queries, keys], widened.
Variable weights_of(const BuildContext& op, const Variable& mask) {
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  Variable scores = scaled(op, matmul(widened(op.input(kQuery)), widened(op.input(kKey)), {.transpose_b = true}));
  if (mask.defined()) scores = mask.dtype() == boolean ? where(mask, scores, kMasked) : scores + widened(mask);
  if (op.attribute<bool>("causal")) {
    const auto times = [&](Position input) { return arange(op.graph(), size_at(op.input(input), -2)); };
    Variable last = times(kQuery);
    if (kAlignment.of(op) == CausalAlignment::last_key) {
      last += maximum(size_at(op.input(kKey), -2) - size_at(op.input(kQuery), -2), 0);
    }
    scores = where(times(kKey) <= expand_dims(last, 1), scores, kMasked);
  }
  return softmax(scores);
}

Variable mask_of(const BuildContext& op) { return has_mask(op, op.inputs().size()) ? op.inputs().back() : Variable(); }

// The gradient at the scores, after their scaling and masking.
Variable slopes_of(const BuildContext& op, const Variable& weights, const Variable& gradient) {
  const Variable of_weights = matmul(widened(gradient), widened(op.input(kValue)), {.transpose_b = true});
  return apply_op("softmax_bp", {broadcast_to(weights, sizes_of(of_weights)), of_weights});
}

Variables decompose_attention_bp(const BuildContext& op) {
  const Variable weights = weights_of(op, mask_of(op));
  const Variable slopes = scaled(op, slopes_of(op, weights, op.input(kGradient)));
  const DType dtype = op.input(kQuery).dtype();
  return {cast(matmul(slopes, widened(op.input(kKey))), dtype),
          cast(matmul(slopes, widened(op.input(kQuery)), {.transpose_a = true}), dtype),
          cast(matmul(weights, widened(op.input(kGradient)), {.transpose_a = true}), dtype)};
}

Gradients differentiate_attention(const DiffContext& op) {
  Variables inputs = op.inputs();
  inputs.insert(inputs.begin() + kGradient, op.gradient());
  Gradients gradients = add_node(op.graph(), "attention_bp", inputs, op.attributes());
  if (const Variable mask = mask_of(op); mask.defined() && op.wants(op.inputs().size() - 1)) {
    gradients.push_back(cast(slopes_of(op, weights_of(op, mask), op.gradient()), mask.dtype()));
  }
  return gradients;
}

std::vector<Batched> batch_attention(const BatchContext& op) {
  int rank = 0;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) {
    if (!op.input(i).shape().has_rank()) return {};
    rank = std::max(rank, op.input(i).rank() - (op.batched(i) ? 1 : 0));
  }
  Variables inputs;
  for (std::size_t i = 0; i < op.inputs().size(); ++i) inputs.push_back(aligned_input(op, i, rank));
  if (op.op().outputs.most > 1) {
    // The gradient has the forward result's shape, which has the batch axis only if another input has.
    inputs[kGradient] = op.batched_input(kGradient);
    inputs[kQuery] = op.batched_input(kQuery);
    while (inputs[kQuery].rank() <= rank) inputs[kQuery] = expand_dims(inputs[kQuery], 1);
  }
  const Variables results = add_node(op.graph(), op.op().name, inputs, op.attributes());
  return {results.begin(), results.end()};
}

bool has_elements(const InferContext& op) {
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    if (op.shape(i).element_count() == Dim(0)) return false;
  }
  return true;
}

kernels::Attention problem_of(const KernelContext& op) {
  const auto& scale = op.attribute<std::vector<double>>("scale");
  const std::int64_t features = op.shape(kQuery)[-1].size();
  const std::int64_t queries = op.shape(kQuery)[-2].size();
  const std::int64_t keys = op.shape(kKey)[-2].size();
  kernels::Attention problem{
      .dtype = op.dtype(kQuery),
      .batch = Shape(leading_dims(op.output_type().shape)).sizes(),
      .queries = queries,
      .keys = keys,
      .features = features,
      .values = op.shape(kValue)[-1].size(),
      .scale = scale.empty() ? 1 / std::sqrt(static_cast<double>(features)) : scale.front(),
      .causal = op.attribute<bool>("causal"),
      .earlier_keys = kAlignment.of(op) == CausalAlignment::last_key ? std::max<std::int64_t>(keys - queries, 0) : 0,
      .strides = {},
      .mask = has_mask(op, op.input_count()) ? std::optional(op.dtype(op.input_count() - 1)) : std::nullopt,
  };
  for (std::size_t i = 0; i < op.input_count(); ++i) {
    problem.strides.push_back(broadcast_strides(op.sizes(i), op.strides(i), problem.batch.size() + 2));
  }
  return problem;
}

}  // namespace

void add_attention_ops(OpDefs& all) {
  const std::vector<AttributeDef> attributes{
      {"causal", false}, {"scale", std::vector<double>()}, kAlignment.declared(CausalAlignment::first_key)};
  all.push_back({
      .name = "attention",
      .summary = "softmax(scale query key^T + mask) value; without a scale, it is 1 / sqrt(features).",
      .onnx_name = "Attention",
      .samediff_names = {"SDNN.dotProductAttention"},
      .inputs = {3, 4},
      .attributes = attributes,
      .traits = Trait::strided | Trait::infallible | Trait::costly,
      .infer = infer_attention,
      .doDiff = differentiate_attention,
      .batch = batch_attention,
      .map_axis = map_leading_axes,
      .decompose = [](const BuildContext& op) -> Variables {
        const Variable& value = op.input(kValue);
        return {cast(matmul(weights_of(op, mask_of(op)), widened(value)), value.dtype())};
      },
      .kernel = [](const KernelContext& op) { return kernels::attention(problem_of(op)); },
      .accepts = has_elements,
  });
  all.push_back({
      .name = "attention_bp",
      .summary = "attention's three gradients, with every batch axis, from (query, key, value, gradient, mask).",
      .inputs = {4, 5},
      .outputs = 3,
      .attributes = attributes,
      .traits = Trait::strided | Trait::infallible | Trait::costly,
      .infer = infer_attention_bp,
      .batch = batch_attention,
      .map_axis = map_leading_axes,
      .decompose = decompose_attention_bp,
      .kernel = [](const KernelContext& op) { return kernels::attention_bp(problem_of(op)); },
      .accepts = has_elements,
  });
}

}  // namespace ops

Variable attention(const Input& query, const Input& key, const Input& value, const AttentionOptions& options) {
  Attributes attributes{{"causal", options.causal}};
  if (options.causal) attributes.insert(ops::kAlignment.set(options.alignment));
  if (options.scale) attributes.emplace("scale", *options.scale);
  Variables inputs{query, key, value};
  Transaction transaction(Access::data(query.graph()));
  if (options.mask.defined()) inputs.push_back(ops::mask_for_heads(options.mask, ops::leading_shape(inputs)));
  Variable result = apply_op("attention", inputs, attributes);
  transaction.commit();
  return result;
}

}  // namespace dodiff
