#include "ops/reduce/unrolled_reductions.hpp"

#include <bit>
#include <cmath>

#include "base/sizes.hpp"
#include "ops/support/reduction_rules.hpp"

namespace dodiff::ops {

std::vector<Registers> reduced_groups(const UnrollContext& op) {
  const Sizes sizes = op.shape(0).sizes();
  Sizes kept = sizes;
  for (const std::int64_t axis : reduced_axes(op)) kept[axis] = 1;
  std::vector<Registers> groups(static_cast<std::size_t>(product(kept)));
  auto element = op.input(0).begin();
  for (const std::int64_t group : broadcast_positions(kept, sizes)) {
    groups[group].push_back(*element++);
  }
  return groups;
}

Register product_of(Registers terms) {
  return combined(std::move(terms), [](const Register& a, const Register& b) { return a * b; });
}

Register greatest_of(Registers terms) { return combined(std::move(terms), maximum_of); }
Register least_of(Registers terms) { return combined(std::move(terms), minimum_of); }

Register mean_of(Registers terms) {
  const auto count = static_cast<double>(terms.size());
  const auto scale = static_cast<double>(std::bit_ceil(terms.size()));
  const Register total = sum_of(terms);
  for (Register& term : terms) term = term / scale;
  return where(abs(total) < HUGE_VAL, total / count, sum_of(std::move(terms)) / (count / scale));
}

// Very large or very small terms are first scaled by a power of two, which is exact.
Register norm_of(Registers terms) {
  const bool is_wide = terms.front().dtype() == float64;
  const double bound = is_wide ? 0x1p400 : 0x1p50;
  Registers magnitudes;
  magnitudes.reserve(terms.size());
  for (const Register& term : terms) magnitudes.push_back(abs(term));
  const Register largest =
      combined(std::move(magnitudes), [](const Register& a, const Register& b) { return larger(a, b); });
  const Register one = cast(largest >= 0, largest.dtype());
  const auto factor = [&](double if_large) {
    return where(largest > bound, if_large, where(largest < 1 / bound, 1 / if_large, one));
  };
  const Register scale = factor(1 / (bound * bound));
  for (Register& term : terms) term = (term * scale) * (term * scale);
  return sqrt(sum_of(std::move(terms))) * factor(bound * bound);
}

}  // namespace dodiff::ops
