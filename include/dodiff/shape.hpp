#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

#include "dodiff/arguments.hpp"
#include "dodiff/compiler.h"
#include "dodiff/dtype.hpp"

/// @file
/// @ingroup tensors
/// Shapes, whose sizes may be integers or names such as "batch".

namespace dodiff {

/// A list of concrete sizes, strides or axes.
using Sizes = std::vector<std::int64_t>;

/// The maximum number of axes of a tensor.
inline constexpr int kMaxRank = 32;

/// The size of one axis. It is an integer, a name such as "batch", an expression of integers and names, or unknown.
class Dim {
 public:
  /// Creates a static size, which is a known integer.
  template <WholeNumber T>
  constexpr Dim(T size) : code_(clamp(static_cast<std::int64_t>(size))) {}
  /// Creates a static size from an Integer argument.
  template <std::same_as<Integer> T>
  constexpr Dim(T size) : code_(clamp(size)) {}
  /// Creates a named size, whose value is known only at run time.
  DODIFF_API Dim(const char* name);
  /// Creates a named size from a string.
  DODIFF_API Dim(const std::string& name);
  /// Returns an unknown size. Two unknown sizes may differ at run time.
  static constexpr Dim unknown() { return {}; }

  /// Returns whether the size is a known integer.
  constexpr bool is_static() const { return code_ >= kLeastInteger; }
  /// Returns whether the size is unknown. A named size does not count as unknown.
  constexpr bool is_unknown() const { return code_ == kUnknown; }
  /// Returns the size as an integer. Throws NotYetKnown if the size is not static.
  DODIFF_API std::int64_t size() const;

  /// Returns whether both are the same expression. To compare the actual sizes, use provably_equal().
  constexpr bool operator==(const Dim&) const = default;

 private:
  friend struct DimCodec;
  static constexpr std::int64_t kUnknown = std::numeric_limits<std::int64_t>::min();
  static constexpr std::int64_t kLeastInteger = kUnknown / 2;
  static constexpr std::int64_t clamp(std::int64_t size) { return size < kLeastInteger ? kLeastInteger : size; }
  constexpr Dim() = default;

  std::int64_t code_ = kUnknown;
};

/// A list of sizes, which may be named or unknown.
using Dims = std::vector<Dim>;

/// @{
/// Does arithmetic on sizes. If either size is unknown, the result is unknown.
DODIFF_API Dim operator+(Dim a, Dim b);
DODIFF_API Dim operator-(Dim a, Dim b);
DODIFF_API Dim operator*(Dim a, Dim b);
/// @}

/// Returns `a / b`, rounded down.
DODIFF_API Dim floor_divide(Dim a, Dim b);
/// Returns the size that results from broadcasting `a` with `b`. Throws if they are incompatible.
DODIFF_API Dim broadcast(Dim a, Dim b);
/// Returns whether the sizes are equal for all values of their names.
constexpr bool provably_equal(Dim a, Dim b) { return a == b && !a.is_unknown(); }
/// Returns whether the sizes differ for all values of their names.
DODIFF_API bool provably_different(Dim a, Dim b);
/// Formats a size, such as "3", "batch" or "2*batch+1". An unknown size is "?".
DODIFF_API std::string to_string(Dim dim);

/// The shape of a variable. Each size may be an integer, named or unknown, and even the rank may be unknown. Without a
/// known rank, the methods that return sizes or the rank throw NotYetKnown.
class Shape {
 public:
  /// Creates the shape of a scalar.
  Shape() = default;
  /// @{
  /// Creates a shape with these sizes.
  Shape(std::initializer_list<Dim> dims) : dims_(dims) {}
  Shape(Dims dims) : dims_(std::move(dims)) {}
  Shape(const Sizes& sizes) : dims_(sizes.begin(), sizes.end()) {}
  /// @}

  /// Returns a shape whose number of axes is known only at run time.
  DODIFF_API static Shape unknown_rank();

  /// Returns whether the number of axes is known.
  bool has_rank() const { return has_rank_; }
  /// Returns whether every size is a known integer.
  DODIFF_API bool is_static() const;

  /// Returns the size of each axis.
  DODIFF_API const Dims& dims() const&;
  /// Returns a copy when the shape is a temporary, so that a loop over `x.shape().dims()` is safe.
  Dims dims() const&& { return dims(); }
  /// Returns the number of axes.
  int rank() const { return static_cast<int>(dims().size()); }
  /// Returns the size of one axis. A negative axis counts from the end. Throws if the axis is out of range.
  DODIFF_API Dim operator[](Integer axis) const;
  /// Returns the product of the sizes.
  DODIFF_API Dim element_count() const;
  /// Returns the sizes as integers. Throws NotYetKnown if the shape is not static.
  DODIFF_API Sizes sizes() const;

  /// Returns whether both have the same size expressions. To compare the actual shapes, use provably_equal().
  bool operator==(const Shape&) const = default;

 private:
  Dims dims_;
  bool has_rank_ = true;
};

/// Returns the shape that results from broadcasting `a` with `b`, as in NumPy. Throws if they are incompatible.
DODIFF_API Shape broadcast(const Shape& a, const Shape& b);
/// Returns whether the shapes are equal for all values of their named sizes. It is false if a rank is unknown.
DODIFF_API bool provably_equal(const Shape& a, const Shape& b);
/// Returns whether the shapes differ for all values of their named sizes. It is false if a rank is unknown.
DODIFF_API bool provably_different(const Shape& a, const Shape& b);
/// Formats a shape, such as `[batch, 3]`. A shape of unknown rank is `[...]`.
DODIFF_API std::string to_string(const Shape& shape);

/// An element type and a shape.
struct TensorType {
  /// The element type.
  DType dtype = float32;
  /// The shape.
  Shape shape{};
  /// Returns whether the element types are equal and the shapes have the same size expressions.
  bool operator==(const TensorType&) const = default;
};

/// Formats a type, such as `float32[batch, 3]`.
DODIFF_API std::string to_string(const TensorType& type);

}  // namespace dodiff
