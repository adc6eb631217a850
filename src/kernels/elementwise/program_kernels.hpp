#pragma once

#include <cstddef>
#include <cstdint>

#include "dodiff/kernel.hpp"
#include "kernels/elementwise/program.hpp"

namespace dodiff::kernels {

// The walks must fit one IndexSpace.
Kernel program_kernel(const Program& program);

// Runs `first`, a tiled kernel of `first_inputs` inputs whose result has rows of `columns`, and the program on each
// tile that it finishes. That result is the program's input 0, and lies in output number `first_output`, which may be
// one past the program's own. The program's other inputs follow first's. It has no sums, and no axis within a row.
Kernel with_epilogue(Kernel first, std::size_t first_inputs, std::size_t first_output, std::int64_t columns,
                     const Program& program);

}  // namespace dodiff::kernels
