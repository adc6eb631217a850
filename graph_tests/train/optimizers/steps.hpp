#pragma once

#include "dodiff/compile.hpp"

namespace dodiff::testing {

inline double number(const Variable& stored) { return stored.value().item<double>(); }

inline void take_steps(int count, const Updates& updates) {
  const Function step = compile({}, {}, updates);
  for (int i = 0; i < count; ++i) step();
}

}  // namespace dodiff::testing
