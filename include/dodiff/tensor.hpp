#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/dtype.hpp"
#include "dodiff/shape.hpp"

/// @file
/// @ingroup tensors
/// Tensors: arrays that hold actual values.

namespace dodiff {

/// Holds any C++ number exactly. A large integer is not rounded to a double.
class Scalar {
 public:
  /// Stores `value`.
  template <Number T>
  Scalar(T value) {
    if constexpr (std::floating_point<T>) {
      bits_ = std::bit_cast<std::uint64_t>(static_cast<double>(value));
    } else {
      dtype_ = std::is_signed_v<T> ? int64 : uint64;
      bits_ = static_cast<std::uint64_t>(value);
    }
  }

  /// Returns the type in which the number is stored: float64, int64 or uint64.
  DType dtype() const { return dtype_; }
  /// Returns a pointer to the number, which has the type dtype().
  const void* bytes() const { return &bits_; }

 private:
  DType dtype_ = float64;
  std::uint64_t bits_ = 0;
};

/// A `std::span` of a tensor's elements that also keeps them alive.
template <class T>
class Elements : public std::span<T> {
 public:
  /// Creates an empty span.
  Elements() = default;
  /// Creates a span of `elements` that keeps `owner` alive.
  Elements(std::span<T> elements, std::shared_ptr<const void> owner)
      : std::span<T>(elements), owner_(std::move(owner)) {}
  /// Points the span at other elements. It keeps its owner, because the new elements may be part of the old ones.
  Elements& operator=(std::span<T> elements) {
    std::span<T>::operator=(elements);
    return *this;
  }

  /// @{
  /// Returns a part of the span, as in `std::span`. The part also keeps the elements alive.
  Elements subspan(std::size_t offset, std::size_t count = std::dynamic_extent) const {
    return {std::span<T>::subspan(offset, count), owner_};
  }
  Elements first(std::size_t count) const { return subspan(0, count); }
  Elements last(std::size_t count) const { return subspan(this->size() - count); }
  /// @}

 private:
  std::shared_ptr<const void> owner_;
};

/// A dense, row-major array.
///
/// Copies of a tensor share its elements, and you can write to the elements even through a const tensor. Use clone()
/// for an independent copy. Every view of the elements keeps them alive. A raw pointer is valid as long as a tensor or
/// a view holds the elements.
class Tensor {
 public:
  /// Creates an undefined tensor. You may only assign to it or call defined().
  Tensor() = default;

  /// Creates a tensor with a copy of `values`. Their number must match `shape`.
  template <Element T>
  Tensor(Sizes shape, const std::vector<T>& values) : Tensor(to_fill(dtype_of<T>, std::move(shape), values.size())) {
    std::copy(values.begin(), values.end(), data<T>());
  }
  /// Creates a tensor from numbers in braces, whose type it takes: `Tensor({3}, {1., 2., 3.})` is float64.
  template <Element T>
  Tensor(Sizes shape, std::initializer_list<T> values) : Tensor(to_fill(dtype_of<T>, std::move(shape), values.size())) {
    std::copy(values.begin(), values.end(), data<T>());
  }

  /// Creates a tensor of rank 0.
  template <Element T>
  static Tensor scalar(T value) {
    Tensor result = empty(dtype_of<T>, {});
    *result.data<T>() = value;
    return result;
  }
  /// Creates a tensor with uninitialised elements.
  DODIFF_API static Tensor empty(DType dtype, Sizes shape);
  /// Creates a tensor filled with zeros.
  DODIFF_API static Tensor zeros(DType dtype, Sizes shape);
  /// Creates a tensor filled with `value`, which is converted as in cast().
  DODIFF_API static Tensor full(DType dtype, Sizes shape, Scalar value);
  /// Draws random values uniformly from `[low, high)`. A seed gives the same values on every platform.
  DODIFF_API static Tensor uniform(DType dtype, Sizes shape, Integer seed, double low, double high);
  /// Draws random values uniformly from `[0, 1)`.
  static Tensor uniform(DType dtype, Sizes shape, Integer seed) { return uniform(dtype, std::move(shape), seed, 0, 1); }
  /// Draws random values from the normal distribution with this mean and standard deviation.
  DODIFF_API static Tensor normal(DType dtype, Sizes shape, Integer seed, double mean, double deviation);
  /// Draws random values from the standard normal distribution.
  static Tensor normal(DType dtype, Sizes shape, Integer seed) { return normal(dtype, std::move(shape), seed, 0, 1); }

  /// Wraps your memory without copying it. The memory must stay valid while the tensor is in use. Pass an `owner` to
  /// let the tensor keep it alive.
  DODIFF_API static Tensor borrow(DType dtype, Sizes shape, void* data, std::shared_ptr<const void> owner = {});
  /// Wraps your memory without copying it, and takes the element type from the pointer.
  template <Element T>
  static Tensor borrow(Sizes shape, T* data) {
    return borrow(dtype_of<T>, std::move(shape), data);
  }

  /// Returns false for a default-constructed tensor. To test a tensor's value, use `item<bool>()`.
  bool defined() const { return storage_ != nullptr; }
  /// Returns the element type.
  DODIFF_API DType dtype() const;
  /// Returns the size of each axis.
  DODIFF_API const Sizes& shape() const&;
  /// Returns a copy when the tensor is a temporary, so that a loop over `eval(x).shape()` is safe.
  Sizes shape() const&& { return shape(); }
  /// Returns the element type and the shape.
  TensorType type() const { return {dtype(), shape()}; }
  /// Returns the number of axes.
  int rank() const { return static_cast<int>(shape().size()); }
  /// Returns the number of elements.
  DODIFF_API std::int64_t element_count() const;
  /// Returns the total size of the elements, in bytes.
  DODIFF_API std::size_t byte_count() const;

  /// Returns an untyped pointer to the elements.
  DODIFF_API void* bytes() const;
  /// Returns a pointer to the elements. Throws if `T` is not the element type.
  template <Element T>
  T* data() const {
    return static_cast<T*>(bytes_as(dtype_of<T>));
  }
  /// Returns the elements as a span that keeps them alive. Throws if `T` is not the element type.
  template <Element T>
  Elements<T> values() const {
    return {{data<T>(), static_cast<std::size_t>(element_count())}, storage_};
  }
  /// Returns the single element, converted to `T`. Throws unless the tensor has exactly one element.
  template <Element T>
  T item() const {
    T result{};
    read_item(dtype_of<T>, &result);
    return result;
  }
  /// Returns a copy of the elements, converted to `T`.
  template <Element T>
  std::vector<T> to_vector() const {
    const Elements<T> all = cast(dtype_of<T>).template values<T>();
    return {all.begin(), all.end()};
  }

  /// Returns a deep copy, which shares no elements with this tensor.
  DODIFF_API Tensor clone() const;
  /// Returns a copy with another element type. A floating-point value rounds to the nearest value of a floating-point
  /// type. For an integer type, it rounds towards zero and saturates.
  DODIFF_API Tensor cast(DType dtype) const;
  /// Returns a view of the same elements with another shape.
  DODIFF_API Tensor reshaped(Sizes shape) const;
  /// Returns a view of the rows `[begin, end)` along the first axis.
  DODIFF_API Tensor rows(std::int64_t begin, std::int64_t end) const;
  /// Returns whether this tensor owns its elements and shares them with no other tensor or view.
  DODIFF_API bool is_unique() const;

 private:
  struct Storage;
  DODIFF_API static Tensor to_fill(DType dtype, Sizes shape, std::size_t count);
  DODIFF_API const Storage& storage() const;
  DODIFF_API void* bytes_as(DType dtype) const;
  DODIFF_API void read_item(DType dtype, void* result) const;

  std::shared_ptr<const Storage> storage_;
};

/// Returns whether both tensors have the same type, the same shape and the same bits.
DODIFF_API bool identical(const Tensor& a, const Tensor& b);
/// Formats the tensor's type and its elements as nested lists. The middle of a large tensor is left out.
DODIFF_API std::string to_string(const Tensor& tensor);
/// Writes the text of to_string(const Tensor&) to a stream.
DODIFF_API std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace dodiff

// The range algorithms treat Elements as they treat a std::span. Doxygen cannot parse these, so it skips them.
/// @cond
template <class T>
inline constexpr bool std::ranges::enable_borrowed_range<dodiff::Elements<T>> = true;
template <class T>
inline constexpr bool std::ranges::enable_view<dodiff::Elements<T>> = true;
/// @endcond
