#include "formats/onnx/roles.hpp"

#include <algorithm>
#include <array>

#include "formats/import/weights.hpp"

namespace dodiff::onnx {
namespace {

// A letter for each input, of which the last also serves those after it: weight, setting, addend, factor, mean,
// part, '.' for any other, and '-' for one whose elements are not read.
struct Roles {
  std::string_view op;
  std::string_view inputs;
};

constexpr auto kRoles = std::to_array<Roles>({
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

char letter_for(const NodeProto& node, std::size_t input) {
  const auto* const roles = std::ranges::find(kRoles, node.op, &Roles::op);
  return roles == kRoles.end() ? '.' : roles->inputs[std::min(input, roles->inputs.size() - 1)];
}

Role role_of(char letter) {
  switch (letter) {
    case 'w': return Role::weight;
    case 's': return Role::setting;
    case 'a': return Role::addend;
    case 'f': return Role::factor;
    case 'm': return Role::subtrahend;
    case 'p': return Role::part;
    default: return Role::other;
  }
}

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
        const char letter = letter_for(node, input);
        if (letter != '-' && !node.inputs[input].empty())
          reader.inputs.push_back({node.inputs[input], role_of(letter)});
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

std::set<std::string_view> weights_of(const GraphProto& graph) {
  Survey survey;
  survey.add(graph);
  return find_weights(survey.stored, survey.readers);
}

}  // namespace dodiff::onnx
