#include "formats/tensorflow/roles.hpp"

#include <algorithm>
#include <array>

#include "formats/import/weights.hpp"

namespace dodiff::tensorflow {
namespace {

constexpr auto kRoles = std::to_array<InputRoles>({
    {"Add", "a"},
    {"AddN", "a"},
    {"AddV2", "a"},
    {"BatchMatMul", "w"},
    {"BatchMatMulV2", "w"},
    {"BatchMatMulV3", "w"},
    {"BiasAdd", ".w"},
    {"BroadcastTo", ".-"},
    {"ClipByValue", ".s"},
    {"ConcatV2", "p"},
    {"Conv2D", ".w"},
    {"Conv2DBackpropInput", "-w."},
    {"Conv3D", ".w"},
    {"DepthwiseConv2dNative", ".w"},
    {"Einsum", "w"},
    {"FusedBatchNorm", ".wws"},
    {"FusedBatchNormV2", ".wws"},
    {"FusedBatchNormV3", ".wws"},
    {"Gather", "w-"},
    {"GatherV2", "w-"},
    {"MatMul", "w"},
    {"Mul", "f"},
    {"OnesLike", "-"},
    {"PlaceholderWithDefault", "s"},
    {"Pow", ".s"},
    {"Rank", "-"},
    {"RealDiv", "fs"},
    {"Reshape", ".-"},
    {"Rsqrt", "s"},
    {"Shape", "-"},
    {"Size", "-"},
    {"Slice", ".-"},
    {"Sqrt", "s"},
    {"StopGradient", "s"},
    {"StridedSlice", ".-"},
    {"Sub", "am"},
    {"Tile", ".-"},
    {"ZerosLike", "-"},
});

// TensorFlow names a value that is written in the model's code after the argument that takes it.
bool is_literal(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('/') + 1);
  return name.ends_with("/x") || name.ends_with("/y") || last.starts_with("Const") || last.starts_with("zeros") ||
         last.starts_with("ones");
}

}  // namespace

std::set<std::string_view> weights_of(const std::vector<const NodeDef*>& nodes,
                                      const std::map<std::string_view, Tensor>& constants) {
  std::vector<StoredValue> stored;
  stored.reserve(constants.size());
  for (const auto& [name, value] : constants)
    stored.push_back({.name = name, .value = value, .doubtful = is_literal(name)});
  std::vector<Reader> readers;
  for (const NodeDef* node : nodes) {
    Reader reader{.outputs = {node->name}};
    for (std::size_t input = 0; input < node->inputs.size(); ++input) {
      if (const std::optional<Role> role = role_of(kRoles, node->op, input)) {
        reader.inputs.push_back({.name = node->inputs[input].node, .role = *role});
      }
    }
    if (!reader.inputs.empty()) readers.push_back(std::move(reader));
  }
  return find_weights(stored, readers);
}

}  // namespace dodiff::tensorflow
