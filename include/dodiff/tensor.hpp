#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dodiff/dtype.hpp"
#include "dodiff/shape.hpp"

namespace dodiff {

/// A dense row-major array. Copies share their elements, which even a const tensor lets one write; clone() does not.
/// A pointer or span to the elements, or the reference that shape() gives, does not keep them alive.
class Tensor {
 public:
  /// No tensor: only assignment and operator bool may be used.
  Tensor() = default;

  /// A copy of `values`, which must fill `shape`.
  template <Element T>
  Tensor(Sizes shape, const std::vector<T>& values) : Tensor(to_fill(dtype_of<T>, std::move(shape), values.size())) {
    std::copy(values.begin(), values.end(), data<T>());
  }

  /// A tensor of rank 0.
  template <Element T>
  static Tensor scalar(T value) {
    Tensor result = empty(dtype_of<T>, {});
    *result.data<T>() = value;
    return result;
  }
  /// Elements that are not yet set.
  static Tensor empty(DType dtype, Sizes shape);
  static Tensor zeros(DType dtype, Sizes shape);
  /// `value` is converted as by `cast`.
  static Tensor full(DType dtype, Sizes shape, double value);
  /// Seeded draws from [low, high), the same on every platform.
  static Tensor uniform(DType dtype, Sizes shape, std::uint64_t seed, double low = 0, double high = 1);
  /// Seeded draws from a normal distribution.
  static Tensor normal(DType dtype, Sizes shape, std::uint64_t seed, double mean = 0, double deviation = 1);

  /// The caller's memory, not copied. It must outlive the tensor's use, unless `owner` keeps it alive.
  static Tensor borrow(DType dtype, Sizes shape, void* data, std::shared_ptr<const void> owner = {});
  template <Element T>
  static Tensor borrow(Sizes shape, T* data) {
    return borrow(dtype_of<T>, std::move(shape), data);
  }

  explicit operator bool() const { return storage_ != nullptr; }
  DType dtype() const;
  const Sizes& shape() const;
  TensorType type() const { return {dtype(), shape()}; }
  int rank() const { return static_cast<int>(shape().size()); }
  std::int64_t element_count() const;
  std::size_t byte_count() const;

  /// The elements, untyped.
  void* bytes() const;
  /// The elements. Throws unless T is their type.
  template <Element T>
  T* data() const {
    return static_cast<T*>(bytes_as(dtype_of<T>));
  }
  /// The same, with their number.
  template <Element T>
  std::span<T> values() const {
    return {data<T>(), static_cast<std::size_t>(element_count())};
  }
  /// The only element, converted to T. Throws if there is not exactly one.
  template <Element T>
  T item() const {
    T result{};
    read_item(dtype_of<T>, &result);
    return result;
  }
  /// A copy of the elements, converted to T.
  template <Element T>
  std::vector<T> to_vector() const {
    const Tensor converted = cast(dtype_of<T>);
    const std::span<T> all = converted.values<T>();
    return {all.begin(), all.end()};
  }

  /// A copy with elements of its own.
  Tensor clone() const;
  /// A converted copy. Reals round to the nearest real, and towards zero to an integer, saturating.
  Tensor cast(DType dtype) const;
  /// The same elements, shared, in another shape.
  Tensor reshaped(Sizes shape) const;
  /// Rows [begin, end) of the first axis, shared.
  Tensor rows(std::int64_t begin, std::int64_t end) const;
  /// Whether this tensor owns its elements and no other can reach them.
  bool is_unique() const;

 private:
  struct Storage;
  static Tensor to_fill(DType dtype, Sizes shape, std::size_t count);
  const Storage& storage() const;
  void* bytes_as(DType dtype) const;
  void read_item(DType dtype, void* result) const;

  std::shared_ptr<const Storage> storage_;
};

/// Whether type, shape and every bit agree.
bool identical(const Tensor& a, const Tensor& b);
/// The type and the nested elements; the middle of a large tensor is left out.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace dodiff
