#pragma once

#include <cstdint>
#include <set>
#include <string_view>

#include "formats/onnx/model.hpp"

// Telling a PyTorch module's parameters from its buffers, which both become initializers.
namespace dodiff::onnx {

enum class Attribution : std::uint8_t { parameter, buffer, unknown };

// The TorchScript exporter keeps only the name of the module's attribute, such as "block.norm.weight".
Attribution attribution_by_name(std::string_view name);

// The newer exporter notes which tensors are parameters or buffers, and from which it has folded others.
void follow_pytorch_notes(const GraphProto& graph, std::set<std::string_view>& weights);

}  // namespace dodiff::onnx
