#pragma once

#include <set>
#include <string_view>

#include "formats/onnx/model.hpp"

namespace dodiff::onnx {

// The initializers, of the graph and its subgraphs, that become parameters.
std::set<std::string_view> weights_of(const ModelProto& model);

// Whether the node is a BatchNormalization in training mode.
bool is_training_batch_norm(const NodeProto& node);
// The tensors that one such node reads as a running statistic, and nothing else reads. They become state.
std::set<std::string_view> running_statistics_of(const GraphProto& graph);

}  // namespace dodiff::onnx
