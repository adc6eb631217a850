#pragma once

namespace dodiff::tools {

// The bytes a second that all cores together read from memory, at best.
double read_bandwidth();

}  // namespace dodiff::tools
