#include <algorithm>
#include <cmath>
#include <limits>

#include "base/sizes.hpp"
#include "compiler/passes/mask_structure.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/positions.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "ops/nn/planned_attention.hpp"

namespace dodiff::compiler {
namespace {

// What a query, key or value is made from. It has the same matrices in the same order, but each is perhaps transposed,
// has yet to be multiplied by `factor`, and stands for `repeats` in a row.
struct MatrixSource {
  Variable variable;
  bool is_transposed = false;
  double factor = 1;
  std::int64_t repeats = 1;

  Variable in_shape(const Shape& shape) const {
    Sizes axes = iota(variable.rank());
    std::swap(axes.end()[-1], axes.end()[-2]);
    return reshaped(is_transposed ? transposed(variable, axes) : variable, shape);
  }
};

// A constant that can join the scale without bringing anything near an overflow.
std::optional<double> moderate_factor(const Variable& x) {
  const Tensor& value = Access::data(x).facts.value;
  if (!value.defined() || value.element_count() != 1) return std::nullopt;
  const double size = std::abs(value.item<double>());
  return size > 1e-4 && size < 1e4 ? std::optional(value.item<double>()) : std::nullopt;
}

// Goes back over one node, if it can.
bool step_back(MatrixSource& source, bool takes_factors, bool takes_repeats) {
  const Variable x = source.variable;
  const NodeData* node = producer_of(x);
  if (node == nullptr || node->operand_count == 0) return false;
  Variable input = operand_of(x);
  if (takes_factors && node->is_any_of(builtin::multiply, builtin::divide)) {
    Variable other = operand_of(x, 1);
    if (node->is(builtin::multiply) && moderate_factor(input)) std::swap(input, other);
    const std::optional<double> factor = moderate_factor(other);
    if (!factor || input.shape() != x.shape()) return false;
    source.factor *= node->is(builtin::multiply) ? *factor : 1 / *factor;
  } else if (node->is(builtin::transpose)) {
    Sizes axes = transposed_axes(*node, x.rank());
    std::swap(axes.end()[-1], axes.end()[-2]);
    if (!std::ranges::is_sorted(axes)) return false;
    source.is_transposed = !source.is_transposed;
  } else if (takes_repeats && node->is(builtin::broadcast_to) && x.rank() > 2 && x.shape()[-3].is_static()) {
    Dims once = x.shape().dims();
    once.end()[-3] = 1;
    if (input.shape() != Shape(once)) return false;
    source.repeats *= x.shape()[-3].size();
  } else if (!node->is(builtin::reshape) || input.rank() < 2 || !have_same_matrices(x, input)) {
    return false;
  }
  source.variable = input;
  return true;
}

MatrixSource source_of(const Variable& x, bool takes_factors, bool takes_repeats) {
  constexpr int kMostSteps = 12;
  MatrixSource source{.variable = x};
  for (int step = 0; step < kMostSteps && step_back(source, takes_factors, takes_repeats);) ++step;
  return source;
}

// The axis of heads as groups and their members. One that is broadcast stays so.
Shape in_groups(const Shape& shape, Dim groups, Dim members) {
  Dims dims = shape.dims();
  if (dims.size() < 3) return dims;
  const bool is_broadcast = dims.end()[-3] == 1;
  dims.end()[-3] = is_broadcast ? Dim(1) : members;
  dims.insert(dims.end() - 3, is_broadcast ? Dim(1) : groups);
  return dims;
}

bool is_large_mask(const Variable& x) { return x.defined() && size_or_one(x, -1) != 1 && size_or_one(x, -2) != 1; }

bool hides_all(const Variable& bias) {
  return is_constant_number(bias, bias.dtype() == boolean ? 0 : -std::numeric_limits<double>::infinity());
}

// `masks` are the node's optional inputs.
ops::MaskParts mask_parts(MaskSplitter& splitter, const Variables& masks, Dim queries, bool is_causal) {
  ops::MaskParts whole;
  if (masks.empty()) return whole;
  std::ranges::copy(masks, whole.begin());
  const SplitMask bias = splitter(masks[0], queries);
  SplitMask kept = masks.size() > 1 ? splitter(masks[1], queries) : SplitMask();
  if (kept.window && kept.window != bias.window) kept = {.inside = masks[1], .outside = masks[1]};

  ops::MaskParts parts{bias.inside, kept.inside};
  if (is_constant_number(bias.inside, bias.inside.dtype() == boolean ? 1 : 0)) parts[ops::kInsideBias] = {};
  if (kept.inside.defined() && is_constant_number(kept.inside, 1)) parts[ops::kInsideKept] = {};
  if (!bias.window) return parts;
  if (!hides_all(bias.outside)) {
    // The kernel has one window, and what lies after the causal diagonal must stay hidden.
    if (is_causal || is_large_mask(bias.outside) || is_large_mask(kept.outside)) return whole;
    parts[ops::kOutsideBias] = bias.outside;
    parts[ops::kOutsideKept] = kept.outside;
  }
  if (bias.window->start) parts[ops::kStarts] = bias.window->start->built(masks[0].graph(), queries);
  parts[ops::kStops] = bias.window->stop.built(masks[0].graph(), queries);
  return parts;
}

// Puts the weights' factors among the parts. If they are dropout's, where(draws < rate, 0, factor), the kernel draws
// them itself. Returns the attributes "stream" and "dropout".
std::vector<Attribute> add_factors(const Variable& factors, const Shape& scores, ops::MaskParts& parts) {
  std::vector<Attribute> none{std::int64_t{0}, std::vector{0.0, 1.0}};
  if (!factors.defined() || is_constant_number(as_one_number(factors), 1)) return none;
  parts[ops::kFactors] = factors;
  if (computed_by(factors, builtin::where) == nullptr || computed_by(operand_of(factors), builtin::less) == nullptr)
    return none;
  const auto number = [](const Variable& x) { return Access::data(as_one_number(x)).facts.value; };
  const Variable draws = operand_of(operand_of(factors));
  const Tensor rate = number(operand_of(operand_of(factors), 1));
  const Tensor factor = number(operand_of(factors, 2));
  const NodeData* drawing = computed_by(draws, builtin::random_uniform);
  const auto is_one = [](const Tensor& value) { return value.defined() && value.element_count() == 1; };
  if (drawing == nullptr || draws.dtype() != float32 || draws.rank() < 2 || operand_of(draws).rank() != 1 ||
      draws.shape()[-2] != scores[0] || draws.shape()[-1] != scores[1] || !is_one(rate) || !is_one(factor) ||
      !is_constant_number(as_one_number(operand_of(factors, 1)), 0) ||
      drawing->context().attribute("stream").kind() != AttributeKind::integer) {
    return none;
  }
  Dims heads = draws.shape().dims();
  heads.end()[-2] = heads.back() = 1;
  const Attribute stream = drawing->context().attribute("stream");
  parts[ops::kFactors] = {};
  parts[ops::kDrawKey] = operand_of(draws);
  parts[ops::kDrawHeads] = reshaped(arange(draws.graph(), Shape(heads).element_count()), heads);
  return {stream, std::vector{rate.item<double>(), factor.item<double>()}};
}

// Grouped queries: if the keys and the values repeat each head equally often, an axis that is broadcast does that.
// Returns the factors of the query and the key.
std::vector<double> use_sources(Variables& inputs) {
  const Shape key_shape = inputs[1].shape();
  const Shape value_shape = inputs[2].shape();
  const MatrixSource query = source_of(inputs[0], true, false);
  MatrixSource key = source_of(inputs[1], true, true);
  MatrixSource value = source_of(inputs[2], false, true);
  const Dim heads = size_or_one(inputs[1], -3);
  inputs[0] = query.in_shape(inputs[0].shape());
  if (key.repeats == 1 || key.repeats != value.repeats || size_or_one(inputs[2], -3) != heads || !heads.is_static() ||
      heads.size() % key.repeats != 0) {
    key = source_of(inputs[1], true, false);
    inputs[1] = key.in_shape(key_shape);
    inputs[2] = source_of(inputs[2], false, false).in_shape(value_shape);
    return {query.factor, key.factor};
  }
  const Dim groups = heads.size() / key.repeats;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (i != 1 && i != 2) inputs[i] = reshaped(inputs[i], in_groups(inputs[i].shape(), groups, key.repeats));
  }
  inputs[1] = key.in_shape(in_groups(key_shape, groups, 1));
  inputs[2] = value.in_shape(in_groups(value_shape, groups, 1));
  return {query.factor, key.factor};
}

Variables planned_attention(Rewriter& rewriter, const NodeData& node, const Variables& operands, MaskSplitter& splitter,
                            bool with_statistics) {
  const bool is_backward = node.is(builtin::attention_bp);
  const auto masks = operands.begin() + (is_backward ? 4 : 3);
  Variables inputs(operands.begin(), masks);
  const Dim queries = inputs[0].shape()[-2];
  std::int64_t given = 0;
  const bool has_factors = node.context().attribute<bool>("has_factors");
  ops::MaskParts parts = mask_parts(splitter, {masks, operands.end() - (has_factors ? 1 : 0)}, queries,
                                    node.context().attribute<bool>("causal"));
  const std::vector<Attribute> dropout =
      add_factors(has_factors ? operands.back() : Variable(), {queries, inputs[1].shape()[-2]}, parts);
  for (std::size_t part = 0; part < parts.size(); ++part) {
    if (!parts[part].defined()) continue;
    inputs.push_back(parts[part]);
    given |= std::int64_t{1} << part;
  }
  Dims query_dims = rewriter.source().type(node.first_output).shape.dims();
  query_dims.back() = inputs[0].shape()[-1];
  if (inputs[0].shape() != Shape(query_dims)) inputs[0] = broadcast_to(inputs[0], query_dims);

  std::vector<Attribute> attributes = node.attributes;
  attributes.insert(attributes.end(), {Attribute(given), Attribute(use_sources(inputs)), Attribute(with_statistics)});
  attributes.insert(attributes.end(), dropout.begin(), dropout.end());
  Variables forward_inputs = inputs;
  if (is_backward) forward_inputs.erase(forward_inputs.begin() + 3);
  Variables results = build_outputs(rewriter.target(), ops::planned_attention_op(), forward_inputs, attributes);
  if (is_backward) {
    inputs.insert(inputs.begin() + 4, results.begin(), results.end());
    results = build_outputs(rewriter.target(), ops::planned_attention_bp_op(), inputs, attributes);
  }
  results.resize(node.output_count);
  for (Id output = node.first_output; Variable& result : results)
    result = reshaped(result, rewriter.source().type(output++).shape);
  return results;
}

}  // namespace

bool plan_attention(SubgraphData& function) {
  const auto has = [&](const BuiltinOp& op) {
    return std::ranges::any_of(function.order, [&](Id node) { return function.graph->nodes[node].is(op); });
  };
  const bool has_backward = has(builtin::attention_bp);
  if (!has_backward && !has(builtin::attention)) return false;
  MaskSplitter splitter;
  rewrite(function, [&](Rewriter& rewriter, const NodeData& node, const Variables& operands) {
    if (!node.is_any_of(builtin::attention, builtin::attention_bp)) return Variables();
    return planned_attention(rewriter, node, operands, splitter, has_backward);
  });
  // Each backward op has been given a forward op of its own, which the function usually has already.
  merge(function);
  return true;
}

}  // namespace dodiff::compiler
