#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include "dodiff/compiler.h"

/// @file
/// @ingroup graphs
/// The exceptions that the library throws.

namespace dodiff {

/// The category of an error. It lets a caller handle some errors and not others.
enum class DODIFF_EXCEPTION ErrorKind : std::uint8_t {
  invalid_argument,  ///< A type, shape, name or setting is wrong.
  out_of_range,      ///< An index in the data is outside its axis.
  unsupported,       ///< A model uses an op or a feature that cannot be imported or exported.
  not_yet_known,     ///< A value is known only at run time. See NotYetKnown.
  numerical,         ///< The values have no valid result: for example, a matrix is singular or a loss is not finite.
  file,              ///< A file cannot be read or written, or its contents are invalid.
  out_of_memory,     ///< There is not enough memory.
};

/// The exception that the library throws for bad input. The message names the cause.
class DODIFF_EXCEPTION Error : public std::runtime_error {
 public:
  /// Creates an error whose cause is the whole message.
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::invalid_argument)
      : std::runtime_error(message), kind_(kind), cause_length_(message.size()) {}
  /// Adds context before and after the message of `inner`. The kind and the cause stay the same.
  Error(const std::string& before, const Error& inner, const std::string& after = {})
      : std::runtime_error(before + inner.what() + after),
        kind_(inner.kind_),
        cause_start_(before.size() + inner.cause_start_),
        cause_length_(inner.cause_length_) {}

  /// Returns the error's category.
  ErrorKind kind() const { return kind_; }
  /// Returns the part of the message that says what is wrong, without the file and node names around it.
  std::string_view cause() const {
    // A zero byte in a name ends the message early.
    const std::string_view text = what();
    return text.substr(std::min(cause_start_, text.size()), cause_length_);
  }

 private:
  ErrorKind kind_;
  std::size_t cause_start_ = 0;
  std::size_t cause_length_;
};

/// Thrown when code reads a rank or an attribute that is known only at run time. A shape rule does not need to catch
/// it: the node's results then have an unknown rank until the graph is planned.
class DODIFF_EXCEPTION NotYetKnown : public Error {
 public:
  /// Creates the error with this message.
  explicit NotYetKnown(const std::string& message) : Error(message, ErrorKind::not_yet_known) {}
  /// Adds context before the message of `inner`.
  NotYetKnown(const std::string& before, const NotYetKnown& inner) : Error(before, inner) {}
};

}  // namespace dodiff
