#pragma once

#include <cstdint>

#include "dodiff/dtype.hpp"

namespace dodiff::kernels {

// Converts the first of `count` contiguous elements with whole vectors, to the bits that `convert_elements` gives.
// Returns how many that were: none, unless one type is float32 and the other is a half type, a byte or int32.
std::int64_t convert_vectors(DType from, const void* source, DType to, void* target, std::int64_t count);

}  // namespace dodiff::kernels
