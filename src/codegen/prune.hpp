#pragma once

#include "codegen/program.hpp"

namespace dodiff::codegen {

// Dead code elimination. It also calls only the sine or only the cosine where the other is not needed.
void prune(Program& program);

}  // namespace dodiff::codegen
