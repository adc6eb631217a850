#pragma once

#include <string>

#include "dodiff/error.hpp"

namespace dodiff {

// An error taken apart, for the few places that change its kind or its text. Others use rethrow_within.
struct ErrorParts {
  explicit ErrorParts(const Error& error);
  Error joined() const { return {before, Error(cause, kind), after}; }

  ErrorKind kind;
  std::string before;
  std::string cause;
  std::string after;
};

// The same message and cause, with another kind.
Error with_kind(const Error& error, ErrorKind kind);

}  // namespace dodiff
