#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace dodiff {

/// What went wrong, for a caller that handles some errors and not others.
enum class ErrorKind : std::uint8_t {
  invalid_argument,  ///< a wrong type, shape, name or setting
  out_of_range,      ///< an index in the data lies outside its axis
  unsupported,       ///< a model uses an op or a feature that cannot be imported or exported
  not_yet_known,     ///< see NotYetKnown
  numerical,         ///< the values allow no result, such as a singular matrix or a loss that is not finite
  file,              ///< a file cannot be read or written, or its contents are wrong
  out_of_memory,
};

/// What the library throws for bad input. The message names the cause.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::invalid_argument)
      : std::runtime_error(message), kind_(kind), cause_length_(message.size()) {}
  /// The same error, with more context around its message.
  Error(const std::string& before, const Error& inner, const std::string& after = {})
      : std::runtime_error(before + inner.what() + after),
        kind_(inner.kind_),
        cause_start_(before.size() + inner.cause_start_),
        cause_length_(inner.cause_length_) {}

  ErrorKind kind() const { return kind_; }
  /// The part of the message that says what is wrong, without the names of the files and nodes around it.
  std::string_view cause() const { return {what() + cause_start_, cause_length_}; }

 private:
  ErrorKind kind_;
  std::size_t cause_start_ = 0;
  std::size_t cause_length_;
};

/// Thrown on reading a rank or an attribute that is known only when the graph runs. A shape rule may let
/// it escape: the node's results then have an unknown rank until planning.
class NotYetKnown : public Error {
 public:
  explicit NotYetKnown(const std::string& message) : Error(message, ErrorKind::not_yet_known) {}
  NotYetKnown(const std::string& before, const NotYetKnown& inner) : Error(before, inner) {}
};

}  // namespace dodiff
