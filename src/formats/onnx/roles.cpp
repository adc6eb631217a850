#include "formats/onnx/roles.hpp"

#include <algorithm>
#include <array>

#include "formats/import/weights.hpp"
#include "formats/onnx/pytorch_buffers.hpp"
#include "formats/onnx/pytorch_ties.hpp"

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
    {"DequantizeLinear", ".s"},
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
    {"RotaryEmbedding", ".s"},
    {"Shape", "-"},
    {"SimplifiedLayerNormalization", ".w"},
    {"Size", "-"},
    {"Slice", ".-"},
    {"Sqrt", "s"},
    {"Sub", "am"},
    {"Sum", "a"},
    {"Tile", ".-"},
    {"Upsample", ".s"},
    {"com.microsoft.Attention", ".wws"},
    {"com.microsoft.BiasAdd", ".w."},
    {"com.microsoft.BiasGelu", ".w"},
    {"com.microsoft.BiasSplitGelu", ".w"},
    {"com.microsoft.DynamicQuantizeMatMul", ".sssw"},
    {"com.microsoft.EmbedLayerNormalization", "..wwwww."},
    {"com.microsoft.FastGelu", ".w"},
    {"com.microsoft.FusedConv", ".ww."},
    {"com.microsoft.FusedGemm", "w"},
    {"com.microsoft.FusedMatMul", "w"},
    {"com.microsoft.GroupQueryAttention", "...ssssssssw"},
    {"com.microsoft.MatMulBnb4", ".s"},
    {"com.microsoft.MatMulIntegerToFloat", "..ssssw"},
    {"com.microsoft.MatMulNBits", ".ssssw"},
    {"com.microsoft.MultiHeadAttention", "wwwws"},
    {"com.microsoft.QAttention", "..ws"},
    {"com.microsoft.QEmbedLayerNormalization", "..s"},
    {"com.microsoft.RotaryEmbedding", ".s"},
    {"com.microsoft.SkipLayerNormalization", "aaw"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", "aaw"},
    {"com.microsoft.TransposeMatMul", "w"},
});

struct Survey {
  std::vector<StoredValue> stored;
  std::vector<Reader> readers;
  // The scales that DynamicQuantizeLinear gives. What multiplies one is the scale of a quantised weight.
  std::set<std::string_view> dynamic_scales;

  // NOLINTNEXTLINE(misc-no-recursion): subgraphs nest at most kMaxNesting deep
  void add(const GraphProto& graph) {
    for (const StoredTensor& tensor : graph.initializers) {
      if (tensor.value.defined())
        stored.push_back({.name = tensor.name, .value = tensor.value, .doubtful = tensor.literal});
    }
    for (const NodeProto& node : graph.nodes) {
      Reader reader{.outputs = {node.outputs.begin(), node.outputs.end()}};
      if (node.op == "DynamicQuantizeLinear" && node.outputs.size() > 1) dynamic_scales.insert(node.outputs[1]);
      const auto is_scale = [&](const std::string& input) { return dynamic_scales.contains(input); };
      const bool is_setting =
          node.stops_gradient || (node.op != "com.microsoft.QAttention" && std::ranges::any_of(node.inputs, is_scale));
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        const std::optional<Role> role = is_setting ? Role::setting : role_of(kRoles, node.op, input);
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

bool is_training_batch_norm(const NodeProto& node) {
  if (node.op != "BatchNormalization") return false;
  if (node.opset < 14) return node.outputs.size() > 1 && !node.outputs[1].empty();
  const auto mode = node.attributes.find("training_mode");
  return mode != node.attributes.end() && !mode->second.integers.empty() && mode->second.integers.front() != 0;
}

std::set<std::string_view> running_statistics_of(const GraphProto& graph) {
  std::map<std::string_view, int> reads;
  std::set<std::string_view> statistics;
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& name : node.inputs) ++reads[name];
    for (const std::string& name : node.captures) ++reads[name];
    if (is_training_batch_norm(node) && node.inputs.size() == 5) statistics.insert({node.inputs[3], node.inputs[4]});
  }
  std::erase_if(statistics, [&](std::string_view name) { return reads[name] > 1; });
  return statistics;
}

std::set<std::string_view> weights_of(const ModelProto& model) {
  Survey survey;
  survey.add(model.graph);
  // Some exporters write every tensor as a Constant node. PyTorch and dodiff never write a trained tensor that way.
  const bool keeps_them_apart = model.producer == "pytorch" || model.producer == "dodiff";
  const bool are_all_literal = std::ranges::all_of(survey.stored, &StoredValue::doubtful);
  std::set<std::string_view> fixed;
  for (StoredValue& tensor : survey.stored) {
    if (keeps_them_apart && tensor.doubtful) fixed.insert(tensor.name);
    if (are_all_literal) tensor.doubtful = false;
    if (model.producer != "pytorch" || is_folded_by_pytorch(model.graph, std::string(tensor.name))) continue;
    const Attribution attribution = attribution_by_name(tensor.name);
    if (attribution == Attribution::buffer) fixed.insert(tensor.name);
    if (attribution == Attribution::unknown) tensor.doubtful = true;
  }
  std::set<std::string_view> weights = find_weights(survey.stored, survey.readers);
  for (const std::string_view name : fixed) weights.erase(name);
  follow_pytorch_notes(model.graph, weights);
  return weights;
}

}  // namespace dodiff::onnx
