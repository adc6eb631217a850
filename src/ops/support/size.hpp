#pragma once

#include <concepts>
#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/support/rules.hpp"

// Arithmetic on sizes inside a decomposition. It adds nodes only where a size is not yet known.
namespace dodiff::ops {

class Size {
 public:
  template <std::integral T>
  Size(T number) : number_(static_cast<std::int64_t>(number)) {}
  // An integer variable with one element.
  explicit Size(const Variable& variable);
  // The size of one of x's axes.
  Size(const Variable& x, std::int64_t axis);
  // An attribute that holds one integer.
  Size(const OpContext& op, std::string_view attribute);

  bool is_known() const { return !variable_.defined(); }
  bool is(std::int64_t number) const { return is_known() && number_ == number; }
  // Throws NotYetKnown unless is_known().
  std::int64_t number() const;
  Dim dim() const { return is_known() ? Dim(number_) : Dim::unknown(); }
  Variable scalar(const Graph& graph, DType dtype = int64) const;
  operator Integers() const { return is_known() ? Integers(number_) : Integers(variable_); }

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  // Rounded down.
  friend Size operator/(const Size& a, const Size& b);
  friend Size least(const Size& a, const Size& b);
  friend Size greatest(const Size& a, const Size& b);
  friend Integers integers_of(const std::vector<Size>& sizes);

 private:
  static Size combined(const char* op, const Size& a, const Size& b, Dim (*combine)(Dim, Dim));

  std::int64_t number_ = 0;
  Variable variable_;  // int64[1]
};

using SizeList = std::vector<Size>;

Integers integers_of(const SizeList& sizes);
Size product_of(const SizeList& sizes);
// The sizes of x's axes [begin, end), where an end that is not positive counts from the rank.
SizeList axis_sizes(const Variable& x, int begin = 0, int end = 0);
// Each of the integers. Throws NotYetKnown if not even their number is known.
SizeList listed_sizes(const Graph& graph, const Integers& integers);
// `first` and then `second`.
SizeList operator|(SizeList first, const SizeList& second);

// `dtype`, which is floating, or float64 if float32 may not count to `count`. Arithmetic on reals is vectorised, and
// that on integers is not.
DType counting_type(const Size& count, DType dtype = float32);

Variable reshaped(const Variable& x, const SizeList& sizes);
Variable filled(const Variable& like, const SizeList& sizes, double value);
// The positions [begin, end) of one axis.
Variable sliced(const Variable& x, std::int64_t axis, const Size& begin, const Size& end);

}  // namespace dodiff::ops
