#pragma once

#include <cstdint>

namespace dodiff::platform {

std::int64_t process_id();

// The most physical memory that the process has held, in bytes.
std::int64_t peak_resident_bytes();

}  // namespace dodiff::platform
