#pragma once

#include <sys/types.h>

#include <cerrno>
#include <system_error>

namespace dodiff::platform {

static_assert(sizeof(off_t) == 8, "a 32-bit system needs _FILE_OFFSET_BITS=64");

// The cause in errno, if a call has just failed.
inline std::error_code error_if(bool has_failed) {
  return has_failed ? std::error_code(errno, std::generic_category()) : std::error_code();
}

// Repeats a call for as long as signals interrupt it.
template <class Call>
auto uninterrupted(const Call& call) {
  while (true) {
    const auto result = call();
    if (result >= 0 || errno != EINTR) return result;
  }
}

}  // namespace dodiff::platform
