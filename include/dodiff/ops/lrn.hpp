#pragma once

#include <cstdint>

#include "dodiff/graph.hpp"

namespace dodiff {

struct LrnOptions {
  std::int64_t radius = 5;
  double bias = 1;
  /// It is not divided by the window's size.
  double alpha = 1;
  double beta = 0.5;
  std::int64_t axis = -1;
  /// Makes the window's size even, as ONNX allows, with one more channel above.
  bool even = false;
};

/// Local response normalisation: x (bias + alpha * the sum of x^2 within `radius` along `axis`)^-beta.
Variable lrn(const Input& x, const LrnOptions& options = {});

}  // namespace dodiff
