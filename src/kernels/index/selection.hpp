#pragma once

#include <cstdint>

#include "dodiff/kernel.hpp"
#include "dodiff/shape.hpp"

// Kernels whose results have a size that depends on the data. One that is given the wrong `count` throws.
namespace dodiff::kernels {

// From a tensor to how many of its elements are not zero.
Kernel count_nonzero(const TensorType& type);
// From a tensor to the places of those elements.
Kernel nonzero(const TensorType& type, std::int64_t count);

// From a tensor to each element's place among the distinct elements in rising order, and their count.
Kernel unique_inverse(const TensorType& type);
// From a tensor and those places to the distinct elements, where each first occurs, and how often it does.
Kernel unique(const TensorType& type, std::int64_t count);

}  // namespace dodiff::kernels
