#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <string>
#include <vector>

#include "dodiff/arguments.hpp"
#include "dodiff/dtype.hpp"

namespace dodiff {

/// Concrete sizes, strides or axes.
using Sizes = std::vector<std::int64_t>;

/// The most axes that a tensor may have.
inline constexpr int kMaxRank = 32;

/// The size of one axis: an integer, a name such as "batch", an expression of those, or unknown.
class Dim {
 public:
  template <WholeNumber T>
  constexpr Dim(T size) : code_(clamp(static_cast<std::int64_t>(size))) {}
  template <std::same_as<Integer> T>
  constexpr Dim(T size) : code_(clamp(size)) {}
  Dim(const char* name);
  Dim(const std::string& name);
  /// A size about which nothing is known. Two unknown sizes need not be equal.
  static constexpr Dim unknown() { return {}; }

  constexpr bool is_static() const { return code_ >= kLeastInteger; }
  constexpr bool is_unknown() const { return code_ == kUnknown; }
  /// The integer. Throws NotYetKnown unless is_static().
  std::int64_t size() const;

  /// Whether both are written alike. Use provably_equal to compare sizes.
  constexpr bool operator==(const Dim&) const = default;

 private:
  friend struct DimCodec;
  static constexpr std::int64_t kUnknown = std::numeric_limits<std::int64_t>::min();
  static constexpr std::int64_t kLeastInteger = kUnknown / 2;
  static constexpr std::int64_t clamp(std::int64_t size) { return size < kLeastInteger ? kLeastInteger : size; }
  constexpr Dim() = default;

  std::int64_t code_ = kUnknown;
};

using Dims = std::vector<Dim>;

/// An unknown size makes the result unknown.
Dim operator+(Dim a, Dim b);
Dim operator-(Dim a, Dim b);
Dim operator*(Dim a, Dim b);
/// a / b, rounded down.
Dim floor_divide(Dim a, Dim b);
/// The size that broadcasting gives. Throws if the two cannot be broadcast.
Dim broadcast(Dim a, Dim b);
/// Whether the sizes are equal, whatever their names stand for.
constexpr bool provably_equal(Dim a, Dim b) { return a == b && !a.is_unknown(); }
/// Whether the sizes differ, whatever their names stand for.
bool provably_different(Dim a, Dim b);
/// "3", "batch", "2*batch+1", or "?" for an unknown size.
std::string to_string(Dim dim);

/// The sizes of a variable's axes, as far as they are known. The default is a scalar's.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<Dim> dims) : dims_(dims) {}
  Shape(Dims dims) : dims_(std::move(dims)) {}
  Shape(const Sizes& sizes) : dims_(sizes.begin(), sizes.end()) {}
  /// A shape whose number of axes is known only when the graph runs.
  static Shape unknown_rank();

  bool has_rank() const { return has_rank_; }
  /// Whether every size is an integer.
  bool is_static() const;

  /// The rest throws NotYetKnown without a rank.
  const Dims& dims() const&;
  /// A copy, so that a loop over `x.shape().dims()` outlives the shape.
  Dims dims() const&& { return dims(); }
  int rank() const { return static_cast<int>(dims().size()); }
  /// A negative axis counts from the end. Throws if it is out of range.
  Dim operator[](std::int64_t axis) const;
  Dim element_count() const;
  /// Throws NotYetKnown unless is_static().
  Sizes sizes() const;

  /// Whether both are written alike.
  bool operator==(const Shape&) const = default;

 private:
  Dims dims_;
  bool has_rank_ = true;
};

/// NumPy's broadcasting. Throws if the two cannot be broadcast.
Shape broadcast(const Shape& a, const Shape& b);
/// As for sizes. Without a rank, nothing is proved.
bool provably_equal(const Shape& a, const Shape& b);
bool provably_different(const Shape& a, const Shape& b);
/// "[batch, 3]", or "[...]" without a rank.
std::string to_string(const Shape& shape);

/// An element type and a shape.
struct TensorType {
  DType dtype = float32;
  Shape shape{};
  bool operator==(const TensorType&) const = default;
};

/// "float32[batch, 3]".
std::string to_string(const TensorType& type);

}  // namespace dodiff
