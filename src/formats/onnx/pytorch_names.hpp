#pragma once

#include "formats/onnx/model.hpp"
#include "graph/original_names.hpp"

namespace dodiff::onnx {

// PyTorch's exporters make up a name for each tensor that they fold, such as "onnx::MatMul_123". This finds the module
// that such a tensor came from. The transposed weight of a linear layer gets its name back: "layers.0.q_proj.weight".
// Any other keeps its own name behind that of its source, as in "layer1.0.conv1/onnx::Conv_7".
OriginalNames recover_pytorch_names(const ModelProto& model);

}  // namespace dodiff::onnx
