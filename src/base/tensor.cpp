#include "dodiff/tensor.hpp"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#endif

#include <cstring>
#include <new>
#include <utility>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "platform/memory.hpp"

namespace dodiff {

struct Tensor::Storage {
  DType dtype = float32;
  // Whether the elements lie in this record's own allocation.
  bool owns = false;
  Sizes shape;
  std::int64_t count = 0;
  void* data = nullptr;
  std::shared_ptr<const void> owner;
};

namespace {

// Makes room for the elements after a shared_ptr's control block, so that a tensor is one allocation.
template <class T>
struct TrailingAllocator {
  using value_type = T;

  TrailingAllocator(std::size_t trailing_bytes, void** trailing) : bytes(trailing_bytes), start(trailing) {}
  template <class Other>
  TrailingAllocator(const TrailingAllocator<Other>& other) : bytes(other.bytes), start(other.start) {}

  T* allocate(std::size_t count) {
    // Aligning by hand is several times faster than an aligned operator new.
    std::size_t room = bytes + kAlignment - 1;
    void* block = ::operator new((count * sizeof(T)) + room, std::nothrow);
    if (block == nullptr) fail(ErrorKind::out_of_memory, "out of memory: cannot allocate a tensor of {} bytes", bytes);
    *start = static_cast<T*>(block) + count;
    std::align(kAlignment, bytes, *start, room);
    platform::ask_for_huge_pages(*start, bytes);
#ifdef ASAN_POISON_MEMORY_REGION
    // What aligning leaves over would hide a short overrun from the address sanitizer.
    ASAN_POISON_MEMORY_REGION(static_cast<std::byte*>(*start) + bytes, room - bytes);
#endif
    return static_cast<T*>(block);
  }
  void deallocate(T* block, std::size_t /*count*/) { ::operator delete(block); }
  bool operator==(const TrailingAllocator& /*other*/) const { return true; }

  std::size_t bytes;
  void** start;
};

std::int64_t checked_count(const Sizes& shape) {
  if (shape.size() > kMaxRank) fail("a tensor has at most {} axes, not {}", kMaxRank, shape.size());
  return product(shape);
}

}  // namespace

Tensor Tensor::empty(DType dtype, Sizes shape) {
  const std::int64_t count = checked_count(shape);
  void* data = nullptr;
  const TrailingAllocator<Storage> allocator(memory_for(count, size_of(dtype)), &data);
  std::shared_ptr<Storage> storage = std::allocate_shared<Storage>(allocator);
  *storage = {.dtype = dtype, .owns = true, .shape = std::move(shape), .count = count, .data = data, .owner = {}};
  Tensor result;
  result.storage_ = std::move(storage);
  return result;
}

Tensor Tensor::borrow(DType dtype, Sizes shape, void* data, std::shared_ptr<const void> owner) {
  const std::int64_t count = checked_count(shape);
  // Throws if no memory can be that long, so byte_count() never wraps.
  memory_for(count, size_of(dtype));
  if (data == nullptr && count > 0) fail("cannot borrow a null pointer as {}{}", dtype, shape);
  if ((reinterpret_cast<std::uintptr_t>(data) & (size_of(dtype) - 1)) != 0) {
    fail("cannot borrow memory that is not aligned for {}", dtype);
  }
  Tensor result;
  result.storage_ = std::make_shared<Storage>(Storage{.dtype = dtype,
                                                      .owns = false,
                                                      .shape = std::move(shape),
                                                      .count = count,
                                                      .data = data,
                                                      .owner = std::move(owner)});
  return result;
}

Tensor Tensor::to_fill(DType dtype, Sizes shape, std::size_t count) {
  const std::int64_t needed = checked_count(shape);
  if (std::cmp_not_equal(needed, count)) fail("the shape {} needs {} values, not {}", shape, needed, count);
  return empty(dtype, std::move(shape));
}

Tensor Tensor::zeros(DType dtype, Sizes shape) {
  Tensor result = empty(dtype, std::move(shape));
  std::memset(result.bytes(), 0, result.byte_count());
  return result;
}

Tensor Tensor::full(DType dtype, Sizes shape, Scalar value) {
  Tensor result = empty(dtype, std::move(shape));
  with_element(dtype, [&]<class T>(T element) {
    convert_elements(value.dtype(), value.bytes(), dtype, &element, 1);
    std::ranges::fill(result.values<T>(), element);
  });
  return result;
}

const Tensor::Storage& Tensor::storage() const {
  if (storage_ == nullptr) fail("the tensor is null: it was never given a value");
  return *storage_;
}

DType Tensor::dtype() const { return storage().dtype; }
const Sizes& Tensor::shape() const& { return storage().shape; }
std::int64_t Tensor::element_count() const { return storage().count; }
std::size_t Tensor::byte_count() const { return static_cast<std::size_t>(element_count()) * size_of(dtype()); }
void* Tensor::bytes() const { return storage().data; }

void* Tensor::bytes_as(DType dtype) const {
  if (dtype != storage().dtype) fail("cannot read a {} tensor as {}", type(), dtype);
  return bytes();
}

void Tensor::read_item(DType dtype, void* result) const {
  if (element_count() != 1) fail("item() needs exactly one element, but the tensor is {}", type());
  convert_elements(storage().dtype, bytes(), dtype, result, 1);
}

Tensor Tensor::clone() const { return cast(dtype()); }

Tensor Tensor::cast(DType dtype) const {
  Tensor result = empty(dtype, shape());
  convert_elements(storage().dtype, bytes(), dtype, result.bytes(), element_count());
  return result;
}

Tensor Tensor::reshaped(Sizes shape) const {
  if (checked_count(shape) != element_count()) fail("cannot reshape a {} tensor to {}", type(), shape);
  // A view of a view holds the first owner, so that no chain builds up.
  return borrow(dtype(), std::move(shape), bytes(), storage_->owns ? storage_ : storage_->owner);
}

Tensor Tensor::rows(std::int64_t begin, std::int64_t end) const {
  if (rank() == 0 || begin < 0 || begin > end || end > shape()[0]) {
    fail(ErrorKind::out_of_range, "rows [{}, {}) are out of range for a {} tensor", begin, end, type());
  }
  Sizes sizes = shape();
  const std::size_t offset = static_cast<std::size_t>(begin * product(std::span(sizes).subspan(1))) * size_of(dtype());
  sizes[0] = end - begin;
  return borrow(dtype(), std::move(sizes), static_cast<std::byte*>(bytes()) + offset,
                storage_->owns ? storage_ : storage_->owner);
}

bool Tensor::is_unique() const {
  if (!storage().owns) return false;
  // use_count() alone is a relaxed load. The copy's increment orders this thread after the last other holder.
  return std::shared_ptr<const Storage>(storage_).use_count() == 2;
}

bool identical(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  return a.element_count() == 0 || std::memcmp(a.bytes(), b.bytes(), a.byte_count()) == 0;
}

}  // namespace dodiff
