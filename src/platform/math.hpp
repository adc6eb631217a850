#pragma once

namespace dodiff::platform {

// std::lgamma, for any number of threads. On POSIX systems that one writes the sign to a global variable.
double log_gamma(double x);

}  // namespace dodiff::platform
