#pragma once

#include <set>
#include <string_view>

#include "formats/onnx/model.hpp"

namespace dodiff::onnx {

// The initializers, of the graph and its subgraphs, that become parameters.
std::set<std::string_view> weights_of(const ModelProto& model);

}  // namespace dodiff::onnx
