#include "compiler/passes/positions.hpp"

#include <algorithm>
#include <cmath>

#include "base/size_symbols.hpp"
#include "base/sizes.hpp"
#include "compiler/passes/rewriter.hpp"

namespace dodiff::compiler {
namespace {

// Sums of a few numbers up to this one are exact in float32.
constexpr std::int64_t kLargestPosition = std::int64_t{1} << 21;

bool is_moderate(Dim number) {
  if (number.is_static()) return std::abs(number.size()) <= kLargestPosition;
  return assume_at_least(number, -kLargestPosition) && assume_at_least(0 - number, -kLargestPosition);
}

// `step` along the only axis of x that is not 1, if that is one of its last two.
std::optional<Positions> along_vector(const Variable& x, std::int64_t step, Dim offset) {
  const Dim count = x.shape().element_count();
  if (step == 0) return Positions{.offset = offset};
  if (count == size_or_one(x, -1)) return Positions{.column = step, .offset = offset};
  return count == size_or_one(x, -2) ? std::optional(Positions{.row = step, .offset = offset}) : std::nullopt;
}

std::optional<Positions> constant_positions(const Variable& x, const Tensor& value) {
  if (value.element_count() == 0 || !along_vector(x, 1, 0)) return std::nullopt;
  const std::vector<double> numbers = value.to_vector<double>();
  const double step = numbers.size() > 1 ? numbers[1] - numbers[0] : 0;
  if (!(std::abs(numbers[0]) <= kLargestPosition) || numbers[0] != std::floor(numbers[0])) return std::nullopt;
  if (step != 0 && std::abs(step) != 1) return std::nullopt;
  for (std::size_t i = 1; i < numbers.size(); ++i) {
    if (numbers[i] != numbers[i - 1] + step) return std::nullopt;
  }
  return along_vector(x, static_cast<std::int64_t>(step), static_cast<std::int64_t>(numbers[0]));
}

std::optional<Positions> rearranged_positions(const Variable& x, const NodeData& node, const Positions& input) {
  const Variable source = operand_of(x);
  if (node.is_any_of(builtin::cast, builtin::broadcast_to)) return input;
  if (node.is(builtin::negative)) return Positions().plus(input, -1);
  if (node.is(builtin::reshape)) {
    if (have_same_matrices(x, source)) return input;
    return along_vector(source, input.row + input.column, 0) && input.row * input.column == 0
               ? along_vector(x, input.row + input.column, input.offset)
               : std::nullopt;
  }
  const std::optional<Dims> starts = slice_starts(x);
  if (!starts || starts->empty()) return std::nullopt;
  return Positions{
      .row = size_or_one(x, -2) == 1 ? 0 : input.row,
      .column = size_or_one(x, -1) == 1 ? 0 : input.column,
      .offset = input.offset + starts->back() * input.column + (x.rank() > 1 ? starts->end()[-2] * input.row : Dim(0))};
}

std::optional<Positions> read_positions(const Variable& x, int depth);

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
std::optional<Positions> computed_positions(const Variable& x, int depth) {
  const Facts& facts = Access::data(x).facts;
  if (facts.value.defined()) return constant_positions(x, facts.value);
  if (facts.contents && facts.contents->size() == 1 && is_plannable(facts.contents->front())) {
    return Positions{.offset = facts.contents->front()};
  }
  const NodeData* node = producer_of(x);
  if (node == nullptr || depth == 0) return std::nullopt;
  if (node->is(builtin::arange)) return Positions{.column = x.shape()[0] == 1 ? 0 : 1};
  const bool is_sum = node->is_any_of(builtin::add, builtin::subtract);
  if (!is_sum &&
      !node->is_any_of(builtin::cast, builtin::broadcast_to, builtin::negative, builtin::reshape, builtin::slice)) {
    return std::nullopt;
  }
  const std::optional<Positions> first = read_positions(operand_of(x), depth - 1);
  if (!first || !is_sum) return first ? rearranged_positions(x, *node, *first) : std::nullopt;
  const std::optional<Positions> second = read_positions(operand_of(x, 1), depth - 1);
  return second ? std::optional(first->plus(*second, node->is(builtin::add) ? 1 : -1)) : std::nullopt;
}

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
std::optional<Positions> read_positions(const Variable& x, int depth) {
  const bool is_wide = x.dtype() == int64 || x.dtype() == float64;
  if (!is_wide && x.dtype() != int32 && x.dtype() != float32) return std::nullopt;
  const std::optional<Positions> found = computed_positions(x, depth);
  if (!found || std::abs(found->row) > 1 || std::abs(found->column) > 1) return std::nullopt;
  const bool is_exact = is_wide || (is_moderate(found->offset) && is_moderate(size_or_one(x, -1) + size_or_one(x, -2)));
  return is_exact ? found : std::nullopt;
}

}  // namespace

std::optional<Positions> positions_in(const Variable& x) {
  constexpr int kMostDepth = 10;
  return read_positions(x, kMostDepth);
}

Dim size_or_one(const Variable& x, int axis) { return x.rank() >= -axis ? x.shape()[axis] : Dim(1); }

bool have_same_matrices(const Variable& a, const Variable& b) {
  return size_or_one(a, -1) == size_or_one(b, -1) && size_or_one(a, -2) == size_or_one(b, -2);
}

std::optional<Dims> slice_starts(const Variable& sliced) {
  const NodeData& node = *computed_by(sliced, builtin::slice);
  const NodeView view(Access::graph_of(sliced), node);
  const InferContext op = view.context();
  if (std::ranges::any_of(op.dims("steps"), [](Dim step) { return step != 1; })) return std::nullopt;
  const Dims given = op.dims("starts");
  const auto& listed = op.attribute<Sizes>("axes");
  const Sizes axes = listed.empty() ? iota(std::ssize(given)) : normalize_axes(listed, sliced.rank());
  Dims starts(static_cast<std::size_t>(sliced.rank()), 0);
  for (std::size_t i = 0; i < axes.size(); ++i) {
    // A start that counts from the end may have been clamped.
    if (!is_plannable(given[i]) || eventual_sign(given[i]).value_or(-1) < 0) return std::nullopt;
    assume_at_least(given[i], 0);
    starts[static_cast<std::size_t>(axes[i])] = given[i];
  }
  return starts;
}

}  // namespace dodiff::compiler
