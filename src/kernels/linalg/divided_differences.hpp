#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace dodiff::kernels {

struct ScalarFunction {
  enum class Kind : std::uint8_t { exp, log, power };
  Kind kind;
  double exponent = 1;  // of a power
};

inline constexpr std::size_t kMostPoints = 7;

// The divided difference f[x0, ..., xk] of 1 to kMostPoints points, which may be close or equal.
double divided_difference(const ScalarFunction& function, std::span<const double> points);

}  // namespace dodiff::kernels
