#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace dodiff {

/// What went wrong, for a caller that handles some errors and not others.
enum class ErrorKind : std::uint8_t {
  invalid_argument,  ///< a wrong type, shape, index, name or setting
  not_yet_known,     ///< see NotYetKnown
  numerical,         ///< the values allow no result, such as a singular matrix or a loss that is not finite
  file,              ///< a file cannot be read or written, or its contents are wrong
  out_of_memory,
};

/// What the library throws for bad input. The message names the cause.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, ErrorKind kind = ErrorKind::invalid_argument)
      : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

/// Thrown on reading a rank or an attribute that is known only when the graph runs. A shape rule may let
/// it escape: the node's results then have an unknown rank until planning.
class NotYetKnown : public Error {
 public:
  explicit NotYetKnown(const std::string& message) : Error(message, ErrorKind::not_yet_known) {}
};

}  // namespace dodiff
