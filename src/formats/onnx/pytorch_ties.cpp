#include "formats/onnx/pytorch_ties.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "formats/file/file.hpp"

namespace dodiff::onnx {
namespace {

bool has_reals(const Tensor& value) {
  return value.defined() && is_floating(value.dtype()) && value.element_count() > 0;
}

std::string_view element_of(const Tensor& value, std::int64_t index) {
  const std::size_t width = size_of(value.dtype());
  return bytes_of(value).substr(static_cast<std::size_t>(index) * width, width);
}

bool is_uniform(const Tensor& value) {
  const std::string_view bytes = bytes_of(value);
  const std::size_t width = size_of(value.dtype());
  return bytes.substr(width) == bytes.substr(0, bytes.size() - width);
}

// Returns whether untrained parameters commonly start with this value: zeros, or a vector that repeats one number, as a
// norm's scales and PReLU's slopes do. Parameters of any other value are not equal by chance.
bool is_initial_value(const Tensor& value) {
  if (!is_uniform(value)) return false;
  const auto number = Tensor::borrow(value.dtype(), {}, value.bytes()).item<double>();
  if (number == 0) return true;
  if (value.rank() == 2) return false;
  if (value.element_count() == 1) return number == 1 || number == 0.25;
  return std::ranges::count(value.shape(), value.element_count()) == 1;
}

// The N of a tensor or node inside "layers.N" of nn.TransformerEncoder or nn.TransformerDecoder. Those layers start as
// copies of one, and are never tied.
std::optional<std::string> transformer_layer(std::string_view name) {
  constexpr std::string_view kList = "layers.";
  constexpr auto kModules = std::to_array<std::string_view>({"self_attn", "multihead_attn", "linear1", "linear2"});
  const std::size_t list = name.rfind(kList);
  if (list == std::string_view::npos) return std::nullopt;
  name.remove_prefix(list + kList.size());
  const std::size_t end = name.find_first_of("./");
  const auto follows = [&](std::string_view module) { return name.substr(end + 1).starts_with(module); };
  if (end == std::string_view::npos || std::ranges::none_of(kModules, follows)) return std::nullopt;
  return std::string(name.substr(0, name.find_first_not_of("0123456789")));
}

// A folded tensor has lost its module's name, but the node that reads it has not.
std::map<std::string, std::string> transformer_layers(const GraphProto& graph) {
  std::map<std::string, std::string> layers;
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& input : node.inputs) {
      const std::optional<std::string> layer =
          transformer_layer(is_folded_by_pytorch(graph, input) ? node.label : input);
      if (layer) layers.emplace(input, *layer);
    }
  }
  return layers;
}

// Gives an initializer to each Identity of a tensor that is only equal to its source. The others stay tied.
void part_equal_weights(GraphProto& graph) {
  struct Source {
    Tensor value;
    bool is_initial;
    // The initializer that holds this value for each transformer layer.
    std::map<std::string, std::string> holders{};
  };
  const std::map<std::string, std::string> layers = transformer_layers(graph);
  std::map<std::string, Source> sources;
  for (const StoredTensor& tensor : graph.initializers) {
    if (!has_reals(tensor.value)) continue;
    Source source{.value = tensor.value, .is_initial = is_initial_value(tensor.value)};
    if (layers.contains(tensor.name)) source.holders[layers.at(tensor.name)] = tensor.name;
    sources.emplace(tensor.name, std::move(source));
  }
  std::set<std::string> parted;
  for (NodeProto& node : graph.nodes) {
    if (node.op != "Identity" || node.inputs.size() != 1 || !sources.contains(node.inputs[0])) continue;
    Source& source = sources.at(node.inputs[0]);
    if (!source.is_initial) {
      if (source.holders.empty() || !layers.contains(node.name())) continue;
      node.inputs[0] = source.holders.emplace(layers.at(node.name()), node.name()).first->second;
      if (node.inputs[0] != node.name()) continue;
    }
    graph.initializers.push_back({.name = node.name(), .value = source.value});
    parted.insert(node.name());
  }
  std::erase_if(graph.nodes,
                [&](const NodeProto& node) { return node.op == "Identity" && parted.contains(node.name()); });
}

// The type and the first row or column of a matrix, by which its transpose is looked up.
std::string key_of(const Tensor& matrix, bool transposed) {
  const std::int64_t rows = matrix.shape()[transposed ? 1 : 0];
  const std::int64_t columns = matrix.shape()[transposed ? 0 : 1];
  std::string key = to_string(TensorType{.dtype = matrix.dtype(), .shape = {rows, columns}});
  for (std::int64_t column = 0; column < columns; ++column)
    key += element_of(matrix, transposed ? column * rows : column);
  return key;
}

bool is_transpose_of(const Tensor& a, const Tensor& b) {
  const std::int64_t rows = a.shape()[0];
  const std::int64_t columns = a.shape()[1];
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      if (element_of(a, row * columns + column) != element_of(b, column * rows + row)) return false;
    }
  }
  return true;
}

// Computes a folded transpose from its weight again, as for an output layer that shares an embedding's table.
void unfold_transposes(GraphProto& graph) {
  const auto is_matrix = [](const Tensor& value) {
    return has_reals(value) && value.rank() == 2 && !is_uniform(value);
  };
  std::map<std::string, StoredTensor> weights;
  for (const StoredTensor& tensor : graph.initializers) {
    if (is_matrix(tensor.value) && !is_folded_by_pytorch(graph, tensor.name)) {
      weights.emplace(key_of(tensor.value, true), tensor);
    }
  }
  std::set<std::string> unfolded;
  for (const StoredTensor& tensor : graph.initializers) {
    if (!is_matrix(tensor.value) || !is_folded_by_pytorch(graph, tensor.name)) continue;
    const auto weight = weights.find(key_of(tensor.value, false));
    if (weight == weights.end() || !is_transpose_of(tensor.value, weight->second.value)) continue;
    NodeProto& node = graph.nodes.emplace_back();
    node.op = "Transpose";
    node.opset = kNewestOpset;
    node.inputs = {weight->second.name};
    node.outputs = {tensor.name};
    unfolded.insert(tensor.name);
  }
  std::erase_if(graph.initializers, [&](const StoredTensor& tensor) { return unfolded.contains(tensor.name); });
  std::erase_if(graph.inputs, [&](const ValueInfo& input) { return unfolded.contains(input.name); });
}

}  // namespace

bool is_folded_by_pytorch(const GraphProto& graph, const std::string& name) {
  const auto notes = graph.tensor_metadata.find(name);
  return name.starts_with("onnx::") || name.starts_with("val_") ||
         name.find_first_not_of("0123456789") == std::string::npos ||
         (notes != graph.tensor_metadata.end() && notes->second.contains("pkg.onnxscript.optimizer.folded_from"));
}

void restore_pytorch_ties(GraphProto& graph) {
  part_equal_weights(graph);
  unfold_transposes(graph);
}

}  // namespace dodiff::onnx
