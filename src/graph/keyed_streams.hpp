#pragma once

#include <cstdint>

namespace dodiff {

// The streams of ops that draw from a key of the program's start here, where a graph's own count never gets.
inline constexpr std::int64_t kFirstKeyedStream = std::int64_t{1} << 62;
constexpr bool is_keyed(std::int64_t stream) { return stream >= kFirstKeyedStream; }

}  // namespace dodiff
