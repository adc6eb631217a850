#pragma once

#include <stdexcept>

namespace dodiff {

/// What the library throws for bad input. The message names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown on reading a rank or an attribute that is known only when the graph runs. A shape rule may let
/// it escape: the node's results then have an unknown rank until planning.
class NotYetKnown : public Error {
 public:
  using Error::Error;
};

}  // namespace dodiff
