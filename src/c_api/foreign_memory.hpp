#pragma once

#include <cstdint>

#include "c_api/handles.hpp"

namespace dodiff::c_api {

// Elements that belong to the caller.
struct ForeignMemory {
  DType dtype = float32;
  Sizes sizes{};
  // In elements. Null means row-major.
  const std::int64_t* strides = nullptr;
  void* data = nullptr;
  dodiff_deleter deleter = nullptr;
  void* context = nullptr;
};

Sizes sizes_of(const std::int64_t* sizes, std::int64_t rank);
// A tensor with no memory, which gives the counts of elements and bytes. Throws if the sizes cannot be a tensor's.
Tensor outline(DType dtype, const Sizes& sizes);

// A tensor of that memory, or a copy if `flags` allow one and it is needed. The deleter is never called if this throws.
SharedTensor adopt(const ForeignMemory& memory, std::int32_t flags);

}  // namespace dodiff::c_api
