#include "compiler/sizes/guards.hpp"

#include <algorithm>
#include <limits>

#include "graph/inference.hpp"

namespace dodiff::compiler {
namespace {

// Whether the sizes are those that were foretold, as far as any were.
bool are_as_foretold(const Dims& foretold, const Dims& found) {
  return std::ranges::equal(foretold, found, [](Dim a, Dim b) { return !a.is_static() || a == b; });
}

bool is_as_foretold(const TensorType& foretold, const TensorType& found) {
  return foretold.dtype == found.dtype &&
         (!foretold.shape.has_rank() ||
          (found.shape.has_rank() && are_as_foretold(foretold.shape.dims(), found.shape.dims())));
}

}  // namespace

Guards::Guards(Assumptions assumptions) : rules_(std::move(assumptions.rules)) {
  // Well below what any tensor may have, so that only planning on numbers meets that limit.
  constexpr std::int64_t kMostElements = std::int64_t{1} << 44;
  ranges_.reserve(assumptions.equal.size() + assumptions.at_least.size() + assumptions.shapes.size());
  for (const auto& [a, b] : assumptions.equal) ranges_.push_back({table_.add(a - b), 0, 0});
  for (const auto& [size, least] : assumptions.at_least)
    ranges_.push_back({table_.add(size), least, std::numeric_limits<std::int64_t>::max()});
  for (Dims& dims : assumptions.shapes) {
    std::erase(dims, Dim(0));
    ranges_.push_back({table_.add_product(dims), 0, kMostElements});
  }
  for (Assumptions::Rule& rule : rules_) {
    table_.track(*rule.op, rule.attributes);
    for (Facts& facts : rule.inputs) table_.track(facts);
    for (Facts& facts : rule.results) table_.track(facts);
  }
}

bool Guards::holds(const Assumptions::Rule& rule) {
  inputs_.clear();
  for (const Facts& input : rule.inputs) inputs_.push_back(&input);
  const InferContext op({*rule.op, rule.attributes}, inputs_);
  try {
    if (!std::ranges::equal(rule.results, rule.op->infer(op), is_as_foretold, &Facts::type)) return false;
    if (!rule.results.front().contents) return true;
    const std::optional<Dims> contents = rule.op->contents(op);
    return contents && are_as_foretold(*rule.results.front().contents, *contents);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::out_of_memory) throw;
    return false;
  }
}

bool Guards::hold(std::span<const std::int64_t> symbols) {
  const auto is_within = [&](const Range& range) {
    return table_[range.size] >= range.least && table_[range.size] <= range.most;
  };
  return table_.evaluate(symbols) && std::ranges::all_of(ranges_, is_within) &&
         std::ranges::all_of(rules_, [&](const Assumptions::Rule& rule) { return holds(rule); });
}

}  // namespace dodiff::compiler
