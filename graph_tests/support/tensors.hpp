#pragma once

#include <cstdint>
#include <vector>

#include "dodiff/tensor.hpp"

namespace dodiff::testing {

using Tensors = std::vector<Tensor>;

inline Tensor reals(const std::vector<double>& values) { return {{std::ssize(values)}, values}; }
inline Tensor integers(const Sizes& values) { return {{std::ssize(values)}, values}; }
inline Tensor drawn(const Sizes& sizes, std::uint64_t seed = 0) { return Tensor::uniform(float64, sizes, seed, -1, 1); }

}  // namespace dodiff::testing
