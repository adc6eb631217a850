// No target builds this file: it is compiled only for Windows.
#include "platform/math.hpp"

#include <cmath>

namespace dodiff::platform {

double log_gamma(double x) { return std::lgamma(x); }

}  // namespace dodiff::platform
