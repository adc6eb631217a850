#pragma once

#include <cstdint>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup ops
/// Local response normalisation.

namespace dodiff {

/// Options for lrn().
struct LrnOptions {
  /// The number of channels on each side of the window's centre.
  std::int64_t radius = 5;
  /// The constant that is added to the scaled sum.
  double bias = 1;
  /// The factor for the sum of squares. It is not divided by the window's size.
  double alpha = 1;
  /// The exponent.
  double beta = 0.5;
  /// The channel axis.
  Integer axis = -1;
  /// Extends the window by one channel at its upper end. This gives it an even size, which ONNX allows.
  bool even = false;
};

/// Computes `x * (bias + alpha * s)^-beta`, where s is the sum of `x^2` within `radius` positions along `axis`.
DODIFF_API Variable lrn(const Input& x, const LrnOptions& options = {});

}  // namespace dodiff
