#include "compiler/passes/mask_structure.hpp"

#include <algorithm>
#include <cstring>
#include <limits>

#include "compiler/passes/positions.hpp"
#include "compiler/passes/rewriter.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/passes/symbolic.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/folding.hpp"

namespace dodiff::compiler {
namespace {

SplitMask unsplit(const Variable& x) { return {.inside = x, .outside = x}; }

Variable flag_in(GraphData& graph, bool value) { return add_constant(graph, Tensor::scalar(value)); }

bool is_pure_elementwise(const NodeData& node) {
  return node.op->loop && !node.op->has(Trait::random) && !node.op->has(Trait::has_effect);
}

// A constant whose matrices all have one value up to a diagonal, and another after it.
std::optional<SplitMask> split_triangle(const Variable& x, const Tensor& value) {
  if (size_or_one(x, -2) == 1 || value.element_count() == 0) return std::nullopt;
  const std::int64_t rows = x.shape()[-2].size();
  const std::int64_t columns = x.shape()[-1].size();
  const auto size = static_cast<std::int64_t>(size_of(x.dtype()));
  const auto* bytes = static_cast<const char*>(value.bytes());
  const auto elements = [&](std::int64_t first, std::int64_t count) {
    return std::string_view(bytes + first * size, static_cast<std::size_t>(count * size));
  };
  const std::array corners{elements((rows - 1) * columns, 1), elements(columns - 1, 1)};
  const auto run_in = [&](std::int64_t row) {
    std::int64_t count = 0;
    while (count < columns && elements(row * columns + count, 1) == corners[0]) ++count;
    return count;
  };
  if (corners[0] == corners[1]) return std::nullopt;
  const std::int64_t offset = run_in(0) > 0 ? run_in(0) : run_in(rows - 1) - (rows - 1);
  // Each row is a part of this one.
  std::string pattern;
  for (std::int64_t i = 0; i < 2 * columns; ++i) pattern += corners[i < columns ? 0 : 1];
  for (std::int64_t row = 0; row < value.element_count() / columns; ++row) {
    const std::int64_t skipped = columns - std::clamp<std::int64_t>(row % rows + offset, 0, columns);
    if (!std::string_view(pattern)
             .substr(static_cast<std::size_t>(skipped * size))
             .starts_with(elements(row * columns, columns))) {
      return std::nullopt;
    }
  }
  const auto scalar = [&](std::string_view element) {
    const Tensor number = Tensor::empty(x.dtype(), {});
    std::memcpy(number.bytes(), element.data(), element.size());
    return add_constant(Access::graph_of(x), number);
  };
  return SplitMask{scalar(corners[0]), scalar(corners[1]), KeyWindow{.stop = {.by_row = true, .offset = offset}}};
}

// If `a` holds the keys' positions, returns the bound t such that comparing a with b compares each position with t.
std::optional<KeyBound> threshold_of(const Variable& a, const Variable& b) {
  const std::optional<Positions> left = positions_in(a);
  if (!left) return std::nullopt;
  if (const std::optional<Positions> right = positions_in(b)) {
    const Positions difference = left->plus(*right, -1);
    if (difference.column != 1 || (difference.row != 0 && difference.row != -1)) return std::nullopt;
    return KeyBound{.by_row = difference.row != 0, .offset = 0 - difference.offset};
  }
  if (left->column != 1 || left->row > 0 || is_floating(b.dtype()) || size_or_one(b, -1) != 1) return std::nullopt;
  return KeyBound{.base = b, .by_row = left->row != 0, .offset = 0 - left->offset};
}

std::optional<SplitMask> split_comparison(const Variable& x, const NodeData& node) {
  if (!node.is_any_of(builtin::less, builtin::less_equal, builtin::greater, builtin::greater_equal))
    return std::nullopt;
  bool holds_before = node.is_any_of(builtin::less, builtin::less_equal);
  std::optional<KeyBound> stop = threshold_of(operand_of(x, 0), operand_of(x, 1));
  if (!stop) {
    stop = threshold_of(operand_of(x, 1), operand_of(x, 0));
    holds_before = !holds_before;
  }
  if (!stop) return std::nullopt;
  if (holds_before == node.is_any_of(builtin::less_equal, builtin::greater_equal)) stop->offset = stop->offset + 1;
  GraphData& graph = Access::graph_of(x);
  return SplitMask{flag_in(graph, holds_before), flag_in(graph, !holds_before), KeyWindow{.stop = *stop}};
}

// The elementwise node on other operands. What constants decide is left out, so that hidden parts stay recognisable.
Variable recomputed(const NodeData& node, const Variables& operands) {
  if (node.is(builtin::where)) {
    if (is_constant_number(operands[0], 1)) return operands[1];
    if (is_constant_number(operands[0], 0)) return operands[2];
  }
  for (std::size_t i = 0; operands.size() == 2 && i < 2; ++i) {
    const bool is_and = node.is(builtin::logical_and);
    if (is_and || node.is(builtin::logical_or)) {
      if (is_constant_number(operands[i], is_and ? 0 : 1)) return operands[i];
      if (is_constant_number(operands[i], is_and ? 1 : 0)) return operands[1 - i];
    }
    if (node.is(builtin::add) && is_constant_number(operands[i], -std::numeric_limits<double>::infinity()))
      return operands[i];
  }
  GraphData& graph = Access::graph_of(operands[0]);
  Variable result = build_outputs(graph, *node.op, operands, node.attributes)[0];
  if (result.shape().element_count() != 1) return result;
  std::vector<Tensor> values;
  values.reserve(operands.size());
  for (const Variable& operand : operands) values.push_back(Access::data(operand).facts.value);
  const std::vector<Tensor> folded = run_early(graph, Access::data(result).node, values);
  return folded.empty() ? result : add_constant(graph, folded[0]);
}

// A sliding window: of two operands of `and`, one is false from some key on, and the other before some key. The same
// for `or` and true.
std::optional<SplitMask> split_band(const NodeData& node, const SplitMask& ending, const SplitMask& starting) {
  const double deciding = node.is(builtin::logical_and) ? 0 : 1;
  if (!ending.window || !starting.window || ending.window->start || starting.window->start ||
      !is_constant_number(ending.outside, deciding) || !is_constant_number(starting.inside, deciding)) {
    return std::nullopt;
  }
  return SplitMask{recomputed(node, {ending.inside, starting.outside}), ending.outside,
                   KeyWindow{.start = starting.window->stop, .stop = ending.window->stop}};
}

// An operand with another window than the first is taken whole.
SplitMask split_elementwise(const Variable& x, const NodeData& node, const std::vector<SplitMask>& operands) {
  if (node.is_any_of(builtin::logical_and, builtin::logical_or)) {
    if (std::optional<SplitMask> band = split_band(node, operands[0], operands[1])) return *band;
    if (std::optional<SplitMask> band = split_band(node, operands[1], operands[0])) return *band;
  }
  std::optional<KeyWindow> window;
  Variables inside;
  Variables outside;
  bool is_changed = false;
  for (const SplitMask& operand : operands) {
    const Variable original = operand_of(x, inside.size());
    if (!window) window = operand.window;
    const bool fits = !operand.window || operand.window == window;
    inside.push_back(fits ? operand.inside : original);
    outside.push_back(fits ? operand.outside : original);
    is_changed = is_changed || inside.back().id() != original.id();
  }
  if (window) return {recomputed(node, inside), recomputed(node, outside), window};
  return unsplit(is_changed ? recomputed(node, inside) : x);
}

template <class Change>
SplitMask with_changed_parts(SplitMask mask, const Change& change) {
  mask.inside = change(mask.inside);
  mask.outside = mask.window ? change(mask.outside) : mask.inside;
  if (!mask.window) return mask;
  for (KeyBound* bound : {&mask.window->stop, mask.window->start ? &*mask.window->start : nullptr}) {
    if (bound != nullptr && bound->base.defined()) bound->base = change(bound->base);
  }
  return mask;
}

// The leading axes of x, and the last two of `part`.
Shape with_matrices_of(const Variable& x, const Variable& part) {
  Dims dims = x.shape().dims();
  dims.resize(static_cast<std::size_t>(std::max(x.rank() - 2, 0)), 1);
  dims.insert(dims.end(), {size_or_one(part, -2), size_or_one(part, -1)});
  return dims;
}

SplitMask split_reshape(const Variable& x, const SplitMask& input) {
  return with_changed_parts(input, [&](const Variable& part) {
    const Shape matrix{size_or_one(part, -2), size_or_one(part, -1)};
    if (part.shape().element_count() == matrix.element_count()) return part.rank() > 2 ? reshaped(part, matrix) : part;
    const Shape whole = with_matrices_of(operand_of(x), part);
    return reshaped(part.shape() == whole ? part : broadcast_to(part, whole), with_matrices_of(x, part));
  });
}

SplitMask split_slice(const Variable& x, const Dims& starts, const SplitMask& input) {
  const Shape source = operand_of(x).shape();
  SplitMask mask = with_changed_parts(input, [&](Variable part) {
    for (int axis = -std::min(part.rank(), x.rank()); axis < 0; ++axis) {
      const Dim start = starts.end()[axis];
      if (part.shape()[axis] == 1 || x.shape()[axis] == source[axis]) continue;
      part = slice(part, start, start + x.shape()[axis], axis);
    }
    return part;
  });
  if (!mask.window) return mask;
  for (KeyBound* bound : {&mask.window->stop, mask.window->start ? &*mask.window->start : nullptr}) {
    if (bound == nullptr) continue;
    bound->offset = bound->offset - starts.back() + (bound->by_row ? starts.end()[-2] : Dim(0));
    bound->by_row = bound->by_row && x.shape()[-2] != 1;
  }
  return mask;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
Variable one_number_in(const Variable& x, int depth) {
  if (const Tensor value = Access::data(x).facts.value; value.defined()) {
    if (value.rank() == 0 || value.element_count() == 0) return value.rank() == 0 ? x : Variable();
    const Tensor first = Tensor::empty(x.dtype(), {});
    const auto* bytes = static_cast<const char*>(value.bytes());
    if (std::memcmp(bytes, bytes + first.byte_count(), value.byte_count() - first.byte_count()) != 0) return {};
    std::memcpy(first.bytes(), bytes, first.byte_count());
    return add_constant(Access::graph_of(x), first);
  }
  const NodeData* node = Access::graph_of(x).producer(x.id());
  if (node == nullptr || depth == 0) return {};
  if (node->is_any_of(builtin::broadcast_to, builtin::reshape, builtin::identity))
    return one_number_in(operand_of(x), depth - 1);
  if (!is_pure_elementwise(*node)) return {};
  Variables operands;
  while (operands.size() < node->operand_count) {
    operands.push_back(one_number_in(operand_of(x, operands.size()), depth - 1));
    if (!operands.back().defined()) return {};
  }
  const Variable result = recomputed(*node, operands);
  return Access::data(result).facts.value.defined() ? result : Variable();
}

}  // namespace

Variable as_one_number(const Variable& x) {
  constexpr int kMostDepth = 6;
  const Variable number = one_number_in(x, kMostDepth);
  return number.defined() ? number : x;
}

bool is_constant_number(const Variable& x, double number) {
  const Tensor& value = Access::data(x).facts.value;
  return value.defined() && value.element_count() == 1 && value.item<double>() == number;
}

bool KeyBound::operator==(const KeyBound& other) const {
  const auto id_of = [](const Variable& x) { return x.defined() ? x.id() : kNoId; };
  return id_of(base) == id_of(other.base) && by_row == other.by_row && offset == other.offset;
}

Variable KeyBound::built(const Graph& graph, Dim rows) const {
  Variable bound = spelled_sizes(Access::data(graph), {int64, {}}, {offset});
  if (by_row) bound = reshape(arange(graph, rows), Dims{rows, 1}) + bound;
  if (!base.defined()) return bound;
  // Adding to the greatest integer would wrap around.
  constexpr std::int64_t kBeyondAnyKey = std::int64_t{1} << 48;
  return minimum(maximum(cast(base, int64), -kBeyondAnyKey), kBeyondAnyKey) + bound;
}

SplitMask MaskSplitter::operator()(const Variable& mask, Dim queries) {
  constexpr int kMostDepth = 32;
  has_one_query_ = queries == 1;
  return split(mask, kMostDepth);
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
SplitMask MaskSplitter::split(const Variable& x, int depth) {
  const bool is_small = size_or_one(x, -1) == 1 || (size_or_one(x, -2) == 1 && !has_one_query_);
  if (is_small || depth == 0) return unsplit(as_one_number(x));
  const std::pair key(x.id(), has_one_query_);
  if (const auto found = known_.find(key); found != known_.end()) return found->second;
  SplitMask mask = unsplit(x);
  if (const Tensor value = Access::data(x).facts.value; value.defined()) {
    mask = split_triangle(x, value).value_or(mask);
  } else if (const NodeData* node = producer_of(x)) {
    mask = split_computed(x, *node, depth - 1);
  }
  return known_[key] = mask;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
SplitMask MaskSplitter::split_computed(const Variable& x, const NodeData& node, int depth) {
  if (node.is(builtin::broadcast_to)) return split(operand_of(x), depth);
  if (node.is_any_of(builtin::reshape, builtin::slice)) {
    const Variable source = operand_of(x);
    const bool is_slice = node.is(builtin::slice);
    const std::optional<Dims> starts = is_slice ? slice_starts(x) : std::nullopt;
    if (is_slice ? !starts : !have_same_matrices(x, source)) return unsplit(x);
    const SplitMask input = split(source, depth);
    if (!input.window && input.inside.id() == source.id()) return unsplit(x);
    return starts ? split_slice(x, *starts, input) : split_reshape(x, input);
  }
  if (!is_pure_elementwise(node)) return unsplit(x);
  if (std::optional<SplitMask> compared = split_comparison(x, node)) return *compared;
  std::vector<SplitMask> operands;
  operands.reserve(node.operand_count);
  for (std::size_t i = 0; i < node.operand_count; ++i) operands.push_back(split(operand_of(x, i), depth));
  return split_elementwise(x, node, operands);
}

}  // namespace dodiff::compiler
