#pragma once

#include <cstdint>

namespace dodiff::codegen {

// The size of the vectors in the machine code that `translated` would make now: 32, 64, or 0 if it would make none.
std::int64_t x86_vector_bytes();

}  // namespace dodiff::codegen
