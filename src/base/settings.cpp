#include "base/settings.hpp"

#include <cmath>

#include "base/message.hpp"

namespace dodiff {

void check_setting(std::string_view name, double value) {
  if (!std::isfinite(value) || value < 0) fail("{} must be finite and not negative, but is {}", name, value);
}

void check_fraction(std::string_view name, double value) {
  if (!(value >= 0 && value < 1)) fail("{} must be at least 0 and below 1, but is {}", name, value);
}

void check_count(std::string_view name, std::int64_t value) {
  if (value < 1) fail("{} must be at least 1, but is {}", name, value);
}

}  // namespace dodiff
