#include "formats/onnx/roles.hpp"

#include <algorithm>
#include <array>

#include "formats/import/weights.hpp"

namespace dodiff::onnx {
namespace {

constexpr auto kRoles = std::to_array<InputRoles>({
    {"Add", "a"},
    {"Attention", "wwws"},
    {"BatchNormalization", ".wws"},
    {"CastLike", ".-"},
    {"Clip", ".s"},
    {"Concat", "p"},
    {"Conv", ".w"},
    {"ConvTranspose", ".w"},
    {"DeformConv", ".w.w."},
    {"DequantizeLinear", "s"},
    {"Div", "fs"},
    {"Dropout", ".s"},
    {"Einsum", "w"},
    {"Expand", ".-"},
    {"GRU", ".wwwsp"},
    {"Gather", "w-"},
    {"Gemm", "w"},
    {"GroupNormalization", ".w"},
    {"InstanceNormalization", ".w"},
    {"LSTM", ".wwwsppw"},
    {"LayerNormalization", ".w"},
    {"MatMul", "w"},
    {"Mul", "f"},
    {"PRelu", ".w"},
    {"Pad", ".s"},
    {"Pow", ".s"},
    {"QuantizeLinear", ".s"},
    {"RMSNormalization", ".w"},
    {"RNN", ".wwwsp"},
    {"Reshape", ".-"},
    {"Resize", ".s"},
    {"Shape", "-"},
    {"Size", "-"},
    {"Slice", ".-"},
    {"Sqrt", "s"},
    {"Sub", "am"},
    {"Sum", "a"},
    {"Tile", ".-"},
    {"Upsample", ".s"},
});

struct Survey {
  std::vector<StoredValue> stored;
  std::vector<Reader> readers;

  // NOLINTNEXTLINE(misc-no-recursion): subgraphs nest at most kMaxNesting deep
  void add(const GraphProto& graph) {
    for (const StoredTensor& tensor : graph.initializers) {
      if (tensor.value) stored.push_back({.name = tensor.name, .value = tensor.value, .literal = tensor.literal});
    }
    for (const NodeProto& node : graph.nodes) {
      Reader reader{.outputs = {node.outputs.begin(), node.outputs.end()}};
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        const std::optional<Role> role = role_of(kRoles, node.op, input);
        if (role && !node.inputs[input].empty()) reader.inputs.push_back({node.inputs[input], *role});
      }
      for (const std::string& capture : node.captures) reader.inputs.push_back({capture, Role::setting});
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph) add(*attribute.graph);
      }
      if (!reader.inputs.empty()) readers.push_back(std::move(reader));
    }
  }
};

}  // namespace

std::set<std::string_view> weights_of(const ModelProto& model) {
  Survey survey;
  survey.add(model.graph);
  // Some exporters write every tensor as a Constant node. PyTorch writes none that it trains so.
  const bool from_pytorch = model.producer == "pytorch";
  if (!from_pytorch && std::ranges::all_of(survey.stored, &StoredValue::literal)) {
    for (StoredValue& tensor : survey.stored) tensor.literal = false;
  }
  std::set<std::string_view> weights = find_weights(survey.stored, survey.readers);
  for (const StoredValue& tensor : survey.stored) {
    if (from_pytorch && tensor.literal) weights.erase(tensor.name);
  }
  return weights;
}

}  // namespace dodiff::onnx
