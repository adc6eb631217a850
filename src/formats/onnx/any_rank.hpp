#pragma once

#include "formats/onnx/call.hpp"

namespace dodiff::onnx {

// Converts a node. If that needs the rank of an input that has none, as after branches that differ in rank, the node is
// converted for each rank that suits it, and planning picks one.
Values convert_for_any_rank(const Call& call, const Converter& converter);

}  // namespace dodiff::onnx
