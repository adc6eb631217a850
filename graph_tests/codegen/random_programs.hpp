#pragma once

#include <cstddef>
#include <cstdint>

#include "codegen/program.hpp"

namespace dodiff::testing {

// A program that reads and writes the kDataBytes at `data` in its frame.
struct RandomProgram {
  static constexpr std::size_t kDataBytes = 8192;

  codegen::Program program;
  std::int64_t data;
};

// It has every instruction, nested loops and branches, and more live values than a processor has registers. It never
// looks at the bits of a NaN, and stores 0 in place of one.
RandomProgram random_program(std::uint64_t seed, std::int64_t lanes = 1, codegen::Type lane_type = codegen::Type::f64);

}  // namespace dodiff::testing
