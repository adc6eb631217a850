#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/error.hpp"
#include "dodiff/shape.hpp"

namespace dodiff {

// One argument of a message. Converting here keeps fmt's templates out of every other file.
struct Text {
  Text(std::string text) : value(std::move(text)) {}
  Text(std::string_view text) : value(text) {}
  Text(const char* text) : value(text) {}
  template <std::integral T>
  Text(T number) : value(std::to_string(number)) {}
  Text(double number);  // the shortest form that reads back the same
  Text(float number);
  template <class Argument>
    requires std::same_as<Argument, Integer> || std::same_as<Argument, Real>
  Text(Argument number) : Text(number.get()) {}
  Text(const Sizes& sizes);
  template <class T>
    requires(!std::is_arithmetic_v<T>) && requires(const T& printable) { to_string(printable); }
  Text(const T& printable) : value(to_string(printable)) {}

  std::string value;
};

std::string format_texts(std::string_view pattern, std::initializer_list<Text> arguments);
[[noreturn]] void fail_with_texts(ErrorKind kind, std::string_view pattern, std::initializer_list<Text> arguments);

// Replaces each {} of the pattern, which may give a width as in {:>8}.
template <class... Arguments>
std::string message(std::string_view pattern, const Arguments&... arguments) {
  return format_texts(pattern, {Text(arguments)...});
}

// Throws Error.
template <class... Arguments>
[[noreturn]] void fail(std::string_view pattern, const Arguments&... arguments) {
  fail_with_texts(ErrorKind::invalid_argument, pattern, {Text(arguments)...});
}
template <class... Arguments>
[[noreturn]] void fail(ErrorKind kind, std::string_view pattern, const Arguments&... arguments) {
  fail_with_texts(kind, pattern, {Text(arguments)...});
}

// In a handler: throws the current Error again, with its kind, and with `context` and a colon before its message.
[[noreturn]] void rethrow_within(std::string_view context);

// A number with that many digits after the point.
std::string fixed(double number, int digits);

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");

// `; did you mean "relu6"?` with the nearest candidate, or nothing if none is near.
std::string suggestion(std::string_view name, const std::vector<std::string>& candidates);

}  // namespace dodiff
