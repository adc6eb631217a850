#pragma once

#include "formats/onnx/model.hpp"

namespace dodiff::onnx {

// PyTorch's exporters blur which weights are shared. They store equal tensors once and give the rest as Identity nodes,
// whether or not they were one parameter, and they fold the transpose of a weight into a tensor of its own. This leaves
// one initializer for each parameter of the exported module.
void restore_pytorch_ties(GraphProto& graph);

// Whether the exporter computed this initializer from others, and made up its name.
bool is_folded_by_pytorch(const GraphProto& graph, const std::string& name);

}  // namespace dodiff::onnx
