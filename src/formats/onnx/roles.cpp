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
      if (tensor.value.defined())
        stored.push_back({.name = tensor.name, .value = tensor.value, .literal = tensor.literal});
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

std::string_view note_in(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? std::string_view() : found->second;
}

// `sources` lists names in quotes, and the signature has a line for each of the module's parameters.
bool names_a_parameter(std::string_view sources, std::string_view signature) {
  for (std::size_t start = sources.find('\''); start != std::string_view::npos;) {
    const std::size_t end = sources.find('\'', start + 1);
    if (end == std::string_view::npos) break;
    const std::string line = ": PARAMETER target=" + std::string(sources.substr(start, end + 1 - start));
    if (signature.find(line) != std::string_view::npos) return true;
    start = sources.find('\'', end + 1);
  }
  return false;
}

// PyTorch's newer exporter notes which tensors are parameters or buffers, and from which it has folded others.
void follow_pytorch_notes(const GraphProto& graph, std::set<std::string_view>& weights) {
  const std::string_view signature = note_in(graph.metadata, "pkg.torch.export.ExportedProgram.graph_signature");
  for (const StoredTensor& tensor : graph.initializers) {
    const auto notes = graph.tensor_metadata.find(tensor.name);
    if (notes == graph.tensor_metadata.end() || !tensor.value.defined() || !is_floating(tensor.value.dtype())) continue;
    const std::string_view kind = note_in(notes->second, "pkg.torch.export.graph_signature.InputSpec.kind");
    const std::string_view sources = note_in(notes->second, "pkg.onnxscript.optimizer.folded_from");
    if (kind == "PARAMETER") {
      weights.insert(tensor.name);
    } else if (!kind.empty() || (!sources.empty() && !signature.empty() && !names_a_parameter(sources, signature))) {
      weights.erase(tensor.name);
    }
  }
}

}  // namespace

std::set<std::string_view> weights_of(const ModelProto& model) {
  Survey survey;
  survey.add(model.graph);
  // Some exporters write every tensor as a Constant node. These two write none that they train so.
  const bool keeps_them_apart = model.producer == "pytorch" || model.producer == "dodiff";
  if (!keeps_them_apart && std::ranges::all_of(survey.stored, &StoredValue::literal)) {
    for (StoredValue& tensor : survey.stored) tensor.literal = false;
  }
  std::set<std::string_view> weights = find_weights(survey.stored, survey.readers);
  for (const StoredValue& tensor : survey.stored) {
    if (keeps_them_apart && tensor.literal) weights.erase(tensor.name);
  }
  follow_pytorch_notes(model.graph, weights);
  return weights;
}

}  // namespace dodiff::onnx
