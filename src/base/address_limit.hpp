#pragma once

#include <cstdint>

#include "dodiff/error.hpp"

// A block that is too large to address is an out_of_memory error. Unlike a failed allocation, it depends on sizes
// alone.
namespace dodiff {

[[noreturn]] void fail_past_address_limit(double bytes, std::uint64_t limit);
bool is_past_address_limit(const Error& error);

}  // namespace dodiff
