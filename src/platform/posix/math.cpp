// macOS declares lgamma_r only with this.
#ifndef _REENTRANT
#define _REENTRANT  // NOLINT(bugprone-reserved-identifier, readability-identifier-naming)
#endif

#include "platform/math.hpp"

#include <cmath>

namespace dodiff::platform {

double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

}  // namespace dodiff::platform
