#pragma once

#include <string_view>

#include "base/message.hpp"

namespace dodiff {

// The state variable of this name is int64[2]: the seed, and a count that each run which reads it moves on.
inline constexpr std::string_view kRandomStateName = "random_state";

// Throws for that name. Any other parameter or state that had it would give the same draws on every run.
inline void require_storable_name(std::string_view name) {
  if (name == kRandomStateName) fail("the name \"{}\" is kept for a state of type int64[2] that counts the runs", name);
}

}  // namespace dodiff
