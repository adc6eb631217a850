#pragma once

#include <algorithm>
#include <bit>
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

/// Any C++ number, held exactly: a large integer does not pass through a double.
class Scalar {
 public:
  template <Number T>
  Scalar(T value) {
    if constexpr (std::floating_point<T>) {
      bits_ = std::bit_cast<std::uint64_t>(static_cast<double>(value));
    } else {
      dtype_ = std::is_signed_v<T> ? int64 : uint64;
      bits_ = static_cast<std::uint64_t>(value);
    }
  }

  /// float64, int64 or uint64.
  DType dtype() const { return dtype_; }
  /// The number, in that type.
  const void* bytes() const { return &bits_; }

 private:
  DType dtype_ = float64;
  std::uint64_t bits_ = 0;
};

/// A span of a tensor's elements that keeps them alive.
template <class T>
class Elements : public std::span<T> {
 public:
  Elements() = default;
  Elements(std::span<T> elements, std::shared_ptr<const void> owner)
      : std::span<T>(elements), owner_(std::move(owner)) {}
  /// Points at other elements. It still holds its owner, as they may be a part of the same ones.
  Elements& operator=(std::span<T> elements) {
    std::span<T>::operator=(elements);
    return *this;
  }

  /// As in std::span. The parts keep the elements alive too.
  Elements subspan(std::size_t offset, std::size_t count = std::dynamic_extent) const {
    return {std::span<T>::subspan(offset, count), owner_};
  }
  Elements first(std::size_t count) const { return subspan(0, count); }
  Elements last(std::size_t count) const { return subspan(this->size() - count); }

 private:
  std::shared_ptr<const void> owner_;
};

/// A dense row-major array. Copies share their elements, which even a const tensor lets one write; clone() does not.
/// Every view of the elements keeps them alive. A raw pointer is valid while a tensor or a view holds them.
class Tensor {
 public:
  /// No tensor: only assignment and defined() may be used.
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
  static Tensor full(DType dtype, Sizes shape, Scalar value);
  /// Seeded draws from [low, high), by default [0, 1). They are the same on every platform.
  static Tensor uniform(DType dtype, Sizes shape, Integer seed, double low, double high);
  static Tensor uniform(DType dtype, Sizes shape, Integer seed) { return uniform(dtype, std::move(shape), seed, 0, 1); }
  /// Seeded draws from a normal distribution, by default the standard one.
  static Tensor normal(DType dtype, Sizes shape, Integer seed, double mean, double deviation);
  static Tensor normal(DType dtype, Sizes shape, Integer seed) { return normal(dtype, std::move(shape), seed, 0, 1); }

  /// The caller's memory, not copied. It must outlive the tensor's use, unless `owner` keeps it alive.
  static Tensor borrow(DType dtype, Sizes shape, void* data, std::shared_ptr<const void> owner = {});
  template <Element T>
  static Tensor borrow(Sizes shape, T* data) {
    return borrow(dtype_of<T>, std::move(shape), data);
  }

  /// False for a default-constructed tensor. To test a value, use `item<bool>()`.
  bool defined() const { return storage_ != nullptr; }
  DType dtype() const;
  const Sizes& shape() const&;
  /// A copy, so that a loop over `eval(x).shape()` outlives the tensor.
  Sizes shape() const&& { return shape(); }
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
  /// The same, as a span that keeps them alive.
  template <Element T>
  Elements<T> values() const {
    return {{data<T>(), static_cast<std::size_t>(element_count())}, storage_};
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
    const Elements<T> all = cast(dtype_of<T>).template values<T>();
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

/// The range algorithms treat Elements as they treat a std::span.
template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<dodiff::Elements<T>> = true;
template <class T>
inline constexpr bool std::ranges::enable_view<dodiff::Elements<T>> = true;
