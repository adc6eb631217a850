// Bringing a model into the one form that the importer walks.
#include <algorithm>
#include <set>

#include "base/message.hpp"
#include "formats/onnx/model.hpp"
#include "formats/onnx/pytorch_ties.hpp"

namespace dodiff::onnx {
namespace {

StoredTensor literal_of(const NodeProto& node) {
  StoredTensor tensor;
  for (const auto& [name, attribute] : node.attributes) {
    const auto shape = [single = !name.ends_with('s')](std::int64_t count) { return single ? Sizes{} : Sizes{count}; };
    if (name == "value" || name == "sparse_value") tensor = attribute.tensor;
    if (name.starts_with("value_int")) tensor.value = Tensor(shape(std::ssize(attribute.integers)), attribute.integers);
    if (name.starts_with("value_float")) tensor.value = Tensor(shape(std::ssize(attribute.reals)), attribute.reals);
    if (name.starts_with("value_string")) {
      tensor.problem = Error("the element type string is not supported", ErrorKind::unsupported);
    }
  }
  tensor.name = node.name();
  tensor.literal = true;
  return tensor;
}

void store_constants(GraphProto& graph) {
  std::erase_if(graph.nodes, [&](const NodeProto& node) {
    if (node.op == "Constant") graph.initializers.push_back(literal_of(node));
    return node.op == "Constant" || node.name().empty();
  });
}

// The standard asks for this order, and tools that edit models do not always keep it.
void sort_nodes(std::vector<NodeProto>& nodes) {
  std::map<std::string_view, std::size_t> producers;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    for (const std::string& output : nodes[node].outputs) {
      if (!output.empty() && !producers.emplace(output, node).second) fail("two nodes compute \"{}\"", output);
    }
  }
  std::vector<std::size_t> waiting(nodes.size());
  std::vector<std::vector<std::size_t>> readers(nodes.size());
  std::set<std::size_t> ready;
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    const auto wait_for = [&](const std::string& name) {
      if (!producers.contains(name)) return;
      readers[producers[name]].push_back(node);
      ++waiting[node];
    };
    std::ranges::for_each(nodes[node].inputs, wait_for);
    std::ranges::for_each(nodes[node].captures, wait_for);
    if (waiting[node] == 0) ready.insert(node);
  }
  std::vector<NodeProto> sorted;
  while (!ready.empty()) {
    const std::size_t node = ready.extract(ready.begin()).value();
    sorted.push_back(std::move(nodes[node]));
    for (const std::size_t reader : readers[node]) {
      if (--waiting[reader] == 0) ready.insert(reader);
    }
  }
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    if (waiting[node] > 0) fail("\"{}\" is computed from a cycle of nodes", nodes[node].name());
  }
  nodes = std::move(sorted);
}

// Returns the names that the graph reads and does not define.
// NOLINTNEXTLINE(misc-no-recursion): subgraphs nest at most kMaxNesting deep
std::set<std::string> normalize_graph(GraphProto& graph) {
  store_constants(graph);
  std::set<std::string> outer;
  for (const ValueInfo& output : graph.outputs) outer.insert(output.name);
  for (NodeProto& node : graph.nodes) {
    for (auto& [name, attribute] : node.attributes) {
      if (attribute.graph) std::ranges::copy(normalize_graph(*attribute.graph), std::back_inserter(node.captures));
    }
    outer.insert(node.inputs.begin(), node.inputs.end());
    outer.insert(node.captures.begin(), node.captures.end());
  }
  sort_nodes(graph.nodes);
  outer.erase("");
  for (const ValueInfo& input : graph.inputs) outer.erase(input.name);
  for (const StoredTensor& tensor : graph.initializers) outer.erase(tensor.name);
  for (const NodeProto& node : graph.nodes) {
    for (const std::string& output : node.outputs) outer.erase(output);
  }
  return outer;
}

}  // namespace

void normalize(ModelProto& model) {
  if (model.producer == "pytorch") restore_pytorch_ties(model.graph);
  normalize_graph(model.graph);
}

}  // namespace dodiff::onnx
