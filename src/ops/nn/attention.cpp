#include "dodiff/ops/attention.hpp"

#include <algorithm>
#include <limits>

#include "base/size_symbols.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "ops/nn/attention_masks.hpp"
#include "ops/nn/planned_attention.hpp"
#include "ops/support/axis_maps.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/reduction_rules.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

enum Position : std::uint8_t { kQuery, kKey, kValue, kGradient };

// Three optional inputs come last: the mask, bools that say which products are kept, and, with `has_factors`, factors
// that multiply the weights. Where a product is not kept, the score is the mask's element alone.
std::size_t mask_position(const OpContext& op) { return op.op().inputs.least; }

bool has_factors(const OpContext& op) { return op.attribute<bool>("has_factors"); }

std::size_t mask_count(const OpContext& op, std::size_t inputs) {
  const std::size_t first = mask_position(op) + (has_factors(op) ? 1 : 0);
  if (inputs < first || inputs > first + 2) fail("it takes from {} to {} inputs, not {}", first, first + 2, inputs);
  return inputs - first;
}

Dims leading_dims(const Shape& shape) { return {shape.dims().begin(), shape.dims().end() - std::min(2, shape.rank())}; }

Shape matrices(Dims batch, Dim rows, Dim columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

void check_mask(const InferContext& op, std::size_t mask) {
  if (mask == mask_position(op) + mask_count(op, op.input_count())) {
    require_same_dtype(op, kQuery, mask);
  } else if (mask > mask_position(op)) {
    require_dtype(op, mask, boolean);
  }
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
  if (const double cap = op.attribute<double>("cap"); cap != 0 && !(cap > 1e-30 && cap < 1e30)) {
    fail("the cap must be 0, or from 1e-30 to 1e30, but is {}", cap);
  }
  kAlignment.of(op);
  mask_count(op, op.input_count());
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
  for (std::size_t mask = mask_position(op); mask < op.input_count(); ++mask) {
    check_mask(op, mask);
    batch = broadcast(batch, leading_dims(op.shape(mask)));
  }
  return batch.dims();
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

Variable mask_of(const BuildContext& op) {
  return mask_count(op, op.inputs().size()) > 0 ? op.input(mask_position(op)) : Variable();
}

// x, but 0 for the products that are not kept.
Variable where_kept(const BuildContext& op, const Variable& x) {
  return mask_count(op, op.inputs().size()) == 2 ? where(op.input(mask_position(op) + 1), x, 0) : x;
}

Variable with_factors(const BuildContext& op, const Variable& x) {
  return has_factors(op) ? x * widened(op.inputs().back()) : x;
}

// The scaled products. With a cap, they are the shares of it.
Variable products_of(const BuildContext& op) {
  const Variable products =
      scaled(op, matmul(widened(op.input(kQuery)), widened(op.input(kKey)), {.transpose_b = true}));
  const double cap = op.attribute<double>("cap");
  return cap == 0 ? products : tanh(products / cap);
}

// [..., queries, keys], widened.
Variable weights_of(const BuildContext& op) {
  const Variable mask = mask_of(op);
  constexpr double kMasked = -std::numeric_limits<double>::infinity();
  const double cap = op.attribute<double>("cap");
  Variable scores = where_kept(op, cap == 0 ? products_of(op) : products_of(op) * cap);
  if (mask.defined()) scores = mask.dtype() == boolean ? where(mask, scores, kMasked) : scores + widened(mask);
  if (op.attribute<bool>("causal")) {
    const auto times = [&](Position input) { return arange(op.graph(), size_at(op.input(input), -2)); };
    Variable last = times(kQuery);
    if (kAlignment.of(op) == CausalAlignment::last_key) {
      last += maximum(size_at(op.input(kKey), -2) - size_at(op.input(kQuery), -2), 0);
    }
    scores = where(times(kKey) <= expand_dims(last, 1), scores, kMasked);
  }
  const Variable weights = softmax(scores);
  return op.attribute<bool>("zeroes_nan") ? where(is_nan(weights), 0, weights) : weights;
}

Variable gradient_at_weights(const BuildContext& op, const Variable& gradient) {
  return matmul(widened(gradient), widened(op.input(kValue)), {.transpose_b = true});
}

// The gradient at the scores, after their scaling and masking.
Variable slopes_of(const BuildContext& op, const Variable& weights, const Variable& gradient) {
  const Variable of_weights = with_factors(op, gradient_at_weights(op, gradient));
  return apply_op("softmax_bp", {broadcast_to(weights, sizes_of(of_weights)), of_weights});
}

Variables decompose_attention_bp(const BuildContext& op) {
  const Variable weights = weights_of(op);
  Variable slopes = scaled(op, where_kept(op, slopes_of(op, weights, op.input(kGradient))));
  if (op.attribute<double>("cap") != 0) slopes *= 1 - square(products_of(op));
  const DType dtype = op.input(kQuery).dtype();
  return {cast(matmul(slopes, widened(op.input(kKey))), dtype),
          cast(matmul(slopes, widened(op.input(kQuery)), {.transpose_a = true}), dtype),
          cast(matmul(with_factors(op, weights), widened(op.input(kGradient)), {.transpose_a = true}), dtype)};
}

Gradients differentiate_attention(const DiffContext& op) {
  Variables inputs = op.inputs();
  inputs.insert(inputs.begin() + kGradient, op.gradient());
  Gradients gradients = add_node(op.graph(), "attention_bp", inputs, op.attributes());
  if (const Variable mask = mask_of(op); mask.defined() && op.wants(mask_position(op))) {
    gradients.push_back(cast(slopes_of(op, weights_of(op), op.gradient()), mask.dtype()));
  }
  if (has_factors(op) && op.wants(op.inputs().size() - 1)) {
    gradients.resize(op.inputs().size());
    gradients.back() = cast(weights_of(op) * gradient_at_weights(op, op.gradient()), op.inputs().back().dtype());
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
  const std::int64_t masks = (std::int64_t{1} << mask_count(op, op.input_count())) - 1;
  return attention_problem(op, has_factors(op) ? masks | (1 << kFactors) : masks);
}

// One plan serves all the steps of a generation if it assumes the usual case: a cache of a fixed size is large enough,
// and any other grows by the new rows.
std::optional<Dims> cache_growth_contents(const InferContext& op) {
  Dims sizes;
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    const std::optional<Dims> contents = contents_of(op, input);
    if (!contents || contents->size() != 1 || !is_plannable(contents->front())) return std::nullopt;
    sizes.push_back(contents->front());
  }
  const Dim excess = sizes[0] - sizes[1];
  if (excess.is_static()) return Dims{std::max<std::int64_t>(excess.size(), 0)};
  if (excess == sizes[2]) return Dims{excess};
  if (SizeAssumptions::current() == nullptr) return std::nullopt;
  if (sizes[1].is_static()) return assume_at_least(0 - excess, 0) ? std::optional(Dims{0}) : std::nullopt;
  SizeAssumptions::current()->assume_equal(sizes[0], sizes[1] + sizes[2]);
  return Dims{sizes[2]};
}

}  // namespace

void add_attention_ops(OpDefs& all) {
  add_composite(all,
                {"cache_growth",
                 "max(total - length, 0), by which a cache of keys must grow, from (total, length, new rows). Plans "
                 "expect it to be the last."},
                {.inputs = 3, .takes = Takes::numbers, .traits = Trait::not_differentiable},
                [](const BuildContext& op) { return maximum(op.input(0) - op.input(1), 0); })
      .contents = cache_growth_contents;
  const std::vector<AttributeDef> attributes{{"causal", false},
                                             {"scale", std::vector<double>()},
                                             kAlignment.declared(CausalAlignment::first_key),
                                             {"zeroes_nan", false},
                                             {"cap", 0.0},
                                             {"has_factors", false}};
  all.push_back({
      .name = "attention",
      .summary = "softmax(scale query key^T + mask) value. The default scale is 1 / sqrt(features). A fifth input "
                 "is false for products that count as 0, and `zeroes_nan` replaces weights that are NaN by 0. A `cap` "
                 "turns each scaled product p into cap tanh(p / cap). With `has_factors`, the last input multiplies "
                 "the weights.",
      .onnx_name = "Attention",
      .samediff_names = {"SDNN.dotProductAttention"},
      .inputs = {3, 6},
      .attributes = attributes,
      .traits = Trait::strided | Trait::infallible | Trait::costly,
      .infer = infer_attention,
      .doDiff = differentiate_attention,
      .batch = batch_attention,
      .map_axis = map_leading_axes,
      .decompose = [](const BuildContext& op) -> Variables {
        const Variable& value = op.input(kValue);
        return {cast(matmul(with_factors(op, weights_of(op)), widened(value)), value.dtype())};
      },
      .kernel = [](const KernelContext& op) { return kernels::attention(problem_of(op)); },
      .accepts = has_elements,
  });
  all.push_back({
      .name = "attention_bp",
      .summary = "attention's three gradients, with every batch axis, from (query, key, value, gradient, masks).",
      .inputs = {4, 7},
      .outputs = 3,
      .attributes = attributes,
      .traits = Trait::strided | Trait::infallible | Trait::costly,
      .infer = infer_attention_bp,
      .batch = batch_attention,
      .map_axis = map_leading_axes,
      .decompose = decompose_attention_bp,
      .kernel =
          [](const KernelContext& op) {
            const kernels::Attention problem = problem_of(op);
            return kernels::attention_bp(problem, {.gradient = attention_operand(op, kGradient),
                                                   .query_scale = problem.scale,
                                                   .key_scale = problem.scale});
          },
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
  if (options.mask.defined()) {
    inputs.push_back(
        ops::mask_for_heads(options.mask, ops::leading_shape(options.grouped ? Variables{query} : inputs)));
  }
  Variable result =
      options.grouped ? ops::grouped_attention(inputs, attributes) : apply_op("attention", inputs, attributes);
  transaction.commit();
  return result;
}

}  // namespace dodiff
