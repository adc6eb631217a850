#pragma once

#include <cstdint>
#include <string_view>

// Checks of the numbers in a user's options. Each throws an error that names the option.
namespace dodiff {

// Finite and not negative.
void check_setting(std::string_view name, double value);
// At least 0 and below 1.
void check_fraction(std::string_view name, double value);
// At least 1.
void check_count(std::string_view name, std::int64_t value);

}  // namespace dodiff
