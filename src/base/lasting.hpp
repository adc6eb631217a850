#pragma once

#include <utility>

namespace dodiff {

// Moves a value to memory that is never freed. A local static refers to the result, so that it can still be used from a
// user's static destructor, or by a thread that runs while the program exits.
template <class T>
const T* lasting(T value) {
  return new T(std::move(value));
}

}  // namespace dodiff
