#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

/// @file
/// @ingroup graphs
/// Parameter types of the op functions.
///
/// C++ silently converts between bool, integers and floating-point numbers, so `softmax(x, 0.5)`, `argmax(x, true)` and
/// `sum(x, 0, 1)` would compile with the wrong meaning. These types make such calls a compile error.

namespace dodiff {

/// An argument that is an axis, a count or an index. It accepts any integer, but no bool or floating-point number.
class Integer {
 public:
  /// Wraps `value`.
  template <std::convertible_to<std::int64_t> T>
    requires(!std::same_as<T, bool> && !std::floating_point<T>)
  constexpr Integer(const T& value) : value_(static_cast<std::int64_t>(value)) {}
  /// Returns the value.
  constexpr operator std::int64_t() const { return value_; }
  /// Returns the value, without relying on an implicit conversion.
  constexpr std::int64_t get() const { return value_; }

 private:
  std::int64_t value_;
};

/// An argument such as a rate, a slope or a bound. It accepts any floating-point number or integer, but no bool.
class Real {
 public:
  /// Wraps `value`.
  template <std::convertible_to<double> T>
    requires(!std::same_as<T, bool>)
  constexpr Real(const T& value) : value_(static_cast<double>(value)) {}
  /// Returns the value.
  constexpr operator double() const { return value_; }
  /// Returns the value, without relying on an implicit conversion.
  constexpr double get() const { return value_; }

 private:
  double value_;
};

/// An argument that is true or false. It accepts no number or pointer.
class Flag {
 public:
  /// Wraps `value`.
  template <std::convertible_to<bool> T>
    requires(std::same_as<T, bool> || std::is_class_v<T>)
  constexpr Flag(const T& value) : value_(static_cast<bool>(value)) {}
  /// Returns the value.
  constexpr operator bool() const { return value_; }
  /// Returns the value, without relying on an implicit conversion.
  constexpr bool get() const { return value_; }

 private:
  bool value_;
};

/// An integer type other than bool.
template <class T>
concept WholeNumber = std::integral<T> && !std::same_as<T, bool>;

}  // namespace dodiff
