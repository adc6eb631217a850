#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

// Parameter types for the op functions. C++ converts bool, integers and reals into each other without a word, so
// `softmax(x, 0.5)`, `argmax(x, true)` and `sum(x, 0, 1)` would compile and mean something else. These types refuse that.
namespace dodiff {

/// An axis, a count or a position. It takes any integer, but no bool and no real.
class Integer {
 public:
  template <std::convertible_to<std::int64_t> T>
    requires(!std::same_as<T, bool> && !std::floating_point<T>)
  constexpr Integer(const T& value) : value_(static_cast<std::int64_t>(value)) {}
  constexpr operator std::int64_t() const { return value_; }
  constexpr std::int64_t get() const { return value_; }

 private:
  std::int64_t value_;
};

/// A rate, a slope or a bound. It takes any real or integer, but no bool.
class Real {
 public:
  template <std::convertible_to<double> T>
    requires(!std::same_as<T, bool>)
  constexpr Real(const T& value) : value_(static_cast<double>(value)) {}
  constexpr operator double() const { return value_; }
  constexpr double get() const { return value_; }

 private:
  double value_;
};

/// True or false. It takes no number and no pointer.
class Flag {
 public:
  template <std::convertible_to<bool> T>
    requires(std::same_as<T, bool> || std::is_class_v<T>)
  constexpr Flag(const T& value) : value_(static_cast<bool>(value)) {}
  constexpr operator bool() const { return value_; }
  constexpr bool get() const { return value_; }

 private:
  bool value_;
};

/// An integer type other than bool.
template <class T>
concept WholeNumber = std::integral<T> && !std::same_as<T, bool>;

}  // namespace dodiff
