#pragma once

#include <cstddef>
#include <vector>

#include "codegen/program.hpp"

namespace dodiff::codegen {

// How a program's instructions nest, and how long each value is needed.
struct Liveness {
  explicit Liveness(const Program& program);

  // The position of the first phi that the assignments before a control instruction give values to.
  Value first_phi(const Program& program, Value control) const;

  // For begin_loop and end_loop, the other one. For begin_if, its begin_else, and for that its end_if. For an exit, the
  // end_loop.
  Values partner;
  // The last position at which a value is read. One from outside a loop is read until the loop's end.
  Values last;
};

// Places in memory, each of which holds one value at a time.
struct Cells {
  // Gives a cell to each marked value.
  Cells(const Program& program, const Liveness& liveness, const std::vector<bool>& needs_cell);

  Values of;  // by value
  std::size_t count = 0;
};

}  // namespace dodiff::codegen
