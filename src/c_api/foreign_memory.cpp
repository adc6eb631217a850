#include "c_api/foreign_memory.hpp"

#include <cstring>

#include "c_api/arguments.hpp"

namespace dodiff::c_api {
namespace {

struct ForeignOwner {
  ForeignOwner() = default;
  ForeignOwner(const ForeignOwner&) = delete;
  ForeignOwner& operator=(const ForeignOwner&) = delete;
  ~ForeignOwner() {
    if (deleter != nullptr) deleter(context);
  }

  dodiff_deleter deleter = nullptr;
  void* context = nullptr;
};

// The stride of an axis of size 1 does not matter, and producers differ in it.
bool lies_row_major(const ForeignMemory& memory) {
  std::int64_t expected = 1;
  for (std::size_t axis = memory.sizes.size(); memory.strides != nullptr && axis-- > 0;) {
    if (memory.sizes[axis] != 1 && memory.strides[axis] != expected) return false;
    expected *= memory.sizes[axis];
  }
  return true;
}

Tensor gathered(const ForeignMemory& memory) {
  Tensor copy = Tensor::empty(memory.dtype, memory.sizes);
  if (lies_row_major(memory)) {
    std::memcpy(copy.bytes(), memory.data, copy.byte_count());
    return copy;
  }
  const std::size_t width = size_of(memory.dtype);
  auto* target = static_cast<std::byte*>(copy.bytes());
  Sizes position(memory.sizes.size());
  std::int64_t offset = 0;
  for (std::int64_t left = copy.element_count(); left > 0; --left, target += width) {
    std::memcpy(target, static_cast<const std::byte*>(memory.data) + (offset * static_cast<std::int64_t>(width)),
                width);
    for (std::size_t axis = position.size(); axis-- > 0;) {
      if (++position[axis] < memory.sizes[axis]) {
        offset += memory.strides[axis];
        break;
      }
      offset -= (memory.sizes[axis] - 1) * memory.strides[axis];
      position[axis] = 0;
    }
  }
  return copy;
}

}  // namespace

Sizes sizes_of(const std::int64_t* sizes, std::int64_t rank) {
  if (rank > kMaxRank) {
    throw Error("a tensor has at most " + std::to_string(kMaxRank) + " axes, not " + std::to_string(rank));
  }
  const std::span<const std::int64_t> all = array_of(sizes, rank, "sizes");
  return {all.begin(), all.end()};
}

Tensor outline(DType dtype, const Sizes& sizes) {
  alignas(sizeof(double)) static std::byte unread{};
  return Tensor::borrow(dtype, sizes, &unread);
}

SharedTensor adopt(const ForeignMemory& memory, std::int32_t flags) {
  if ((flags & ~(DODIFF_READ_ONLY | DODIFF_ALLOW_COPY)) != 0) {
    throw Error(std::to_string(flags) + " is not a combination of dodiff_tensor_flags");
  }
  const bool is_empty = outline(memory.dtype, memory.sizes).element_count() == 0;
  require_pointer(memory.data != nullptr || is_empty, "data");
  const bool is_aligned = reinterpret_cast<std::uintptr_t>(memory.data) % size_of(memory.dtype) == 0;
  const auto owner = std::make_shared<ForeignOwner>();
  SharedTensor result{.tensor = {}, .read_only = (flags & DODIFF_READ_ONLY) != 0};
  if (is_empty) {
    result.tensor = Tensor::empty(memory.dtype, memory.sizes);
  } else if (is_aligned && lies_row_major(memory)) {
    result.tensor = Tensor::borrow(memory.dtype, memory.sizes, memory.data, owner);
  } else if ((flags & DODIFF_ALLOW_COPY) != 0) {
    // What was written to the copy would never reach the caller's memory.
    result = {.tensor = gathered(memory), .read_only = true};
  } else {
    throw Error(std::string("the memory cannot be shared, because it is ") +
                    (is_aligned ? "not dense and row-major" : "not aligned for its element type") +
                    "; pass DODIFF_ALLOW_COPY to copy it",
                ErrorKind::unsupported);
  }
  owner->deleter = memory.deleter;
  owner->context = memory.context;
  return result;
}

}  // namespace dodiff::c_api
