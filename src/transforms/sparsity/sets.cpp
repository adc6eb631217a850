#include "transforms/sparsity/sets.hpp"

#include <algorithm>
#include <bit>

namespace dodiff::sparsity {
namespace {

constexpr std::size_t kRecentUnions = std::size_t{1} << 14U;

constexpr std::uint32_t half_width(std::uint32_t middle) { return middle & (0U - middle); }
constexpr std::uint64_t packed(Set a, Set b) {
  return static_cast<std::uint64_t>(a) | (static_cast<std::uint64_t>(b) << 32U);
}

}  // namespace

Set Sets::leaf(std::uint32_t middle, std::uint64_t mask) {
  return Set{nodes_.add({.contents = mask, .middle = middle, .size = static_cast<std::uint32_t>(std::popcount(mask))})};
}

Set Sets::branch(std::uint32_t middle, Set lower, Set upper) {
  return Set{
      nodes_.add({.contents = packed(lower, upper), .middle = middle, .size = node(lower).size + node(upper).size})};
}

Set Sets::single(std::int64_t number) {
  return leaf(static_cast<std::uint32_t>((number / 64 * 2) + 1), std::uint64_t{1} << (number % 64));
}

std::pair<Set, Set> Sets::halves(Set set) const {
  const Node& whole = node(set);
  if (whole.middle % 2 == 1) return {};
  return {Set{static_cast<std::uint32_t>(whole.contents)}, Set{static_cast<std::uint32_t>(whole.contents >> 32U)}};
}

Set Sets::unite(Set a, Set b) {
  if (a == b || b == Set::none) return a;
  if (a == Set::none) return b;
  if (half_width(node(a).middle) < half_width(node(b).middle)) std::swap(a, b);
  const std::uint32_t wide = node(a).middle;
  const std::uint32_t narrow = node(b).middle;
  if (wide == narrow) return wide % 2 == 1 ? leaf(wide, node(a).contents | node(b).contents) : unite_branches(a, b);
  if (std::max(wide, narrow) - std::min(wide, narrow) < half_width(wide)) {
    const auto [lower, upper] = halves(a);
    return narrow < wide ? branch(wide, unite(lower, b), upper) : branch(wide, lower, unite(upper, b));
  }
  const std::uint32_t split = std::bit_floor(wide ^ narrow);
  const std::uint32_t middle = (wide & ~(split - 1)) | split;
  return wide < narrow ? branch(middle, a, b) : branch(middle, b, a);
}

// Many elements may unite sets that are nearly the same two large ones, so recent unions are remembered.
Set Sets::unite_branches(Set a, Set b) {
  if (b < a) std::swap(a, b);
  recent_unions_.resize(kRecentUnions);
  Union& recent = recent_unions_[((packed(a, b) * 0x9E3779B97F4A7C15U) >> 40U) % kRecentUnions];
  if (recent.a == a && recent.b == b) return recent.result;
  const auto [a_lower, a_upper] = halves(a);
  const auto [b_lower, b_upper] = halves(b);
  const Set lower = unite(a_lower, b_lower);
  const Set upper = unite(a_upper, b_upper);
  recent = {.a = a, .b = b, .result = branch(node(a).middle, lower, upper)};
  return recent.result;
}

// Uniting neighbours in rounds makes fewer intermediate nodes than a running union would.
Set Sets::unite(std::span<Set> sets) {
  for (std::size_t gap = 1; gap < sets.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < sets.size(); i += 2 * gap) sets[i] = unite(sets[i], sets[i + gap]);
  }
  return sets.empty() ? Set::none : sets.front();
}

void Sets::list(Set set, std::vector<std::int32_t>& numbers) const {
  if (const auto [lower, upper] = halves(set); lower != Set::none) {
    list(lower, numbers);
    list(upper, numbers);
    return;
  }
  const auto first = static_cast<std::int32_t>(node(set).middle / 2 * 64);
  for (std::uint64_t mask = node(set).contents; mask != 0; mask &= mask - 1) {
    numbers.push_back(first + std::countr_zero(mask));
  }
}

}  // namespace dodiff::sparsity
