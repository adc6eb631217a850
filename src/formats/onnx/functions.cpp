// Inlining a model's local functions.
#include <algorithm>

#include "base/message.hpp"
#include "formats/onnx/model.hpp"
#include "graph/builder.hpp"

namespace dodiff::onnx {
namespace {

// Functions that call each other twice can spell more nodes than memory holds.
constexpr std::size_t kMostNodes = 1'000'000;

// NOLINTBEGIN(misc-no-recursion): calls and subgraphs together nest at most kMaxNesting deep

// Counts nodes before they are copied. A function that is given a subgraph may repeat it, and may nest it more deeply.
class Budget {
 public:
  void spend(const std::vector<NodeProto>& nodes, int depth = 0) {
    if (depth > kMaxNesting) fail(ErrorKind::unsupported, "subgraphs are nested more than {} deep", kMaxNesting);
    spent_ += 1 + nodes.size();
    if (spent_ > kMostNodes) fail(ErrorKind::unsupported, "its functions make more than {} nodes", kMostNodes);
    for (const NodeProto& node : nodes) {
      for (const auto& [name, attribute] : node.attributes) {
        if (attribute.graph) spend(attribute.graph->nodes, depth + 1);
      }
    }
  }

 private:
  std::size_t spent_ = 0;
};

// Fits a copy of a function's nodes to one call.
class Binding {
 public:
  Binding(const NodeProto& call, const FunctionProto& function, std::string prefix, Budget& budget)
      : call_(call), function_(function), prefix_(std::move(prefix)), budget_(budget) {
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size()) {
      fail("{} \"{}\" has more inputs or outputs than its function", call.op, call.name());
    }
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
      names_[function.inputs[i]] = i < call.inputs.size() ? call.inputs[i] : "";
    }
  }

  std::vector<NodeProto> body() {
    // A result that is also an argument or another result needs a node to get its name.
    std::vector<NodeProto> aliases;
    for (std::size_t i = 0; i < call_.outputs.size(); ++i) {
      if (call_.outputs[i].empty()) continue;
      const auto [name, is_new] = names_.emplace(function_.outputs[i], call_.outputs[i]);
      if (is_new) continue;
      NodeProto& alias = aliases.emplace_back();
      alias.op = "Identity";
      alias.opset = call_.opset;
      alias.inputs = {name->second};
      alias.outputs = {call_.outputs[i]};
    }
    budget_.spend(function_.nodes);
    if (!aliases.empty()) budget_.spend(aliases);
    std::vector<NodeProto> nodes = function_.nodes;
    for (NodeProto& node : nodes) bind(node);
    nodes.insert(nodes.end(), aliases.begin(), aliases.end());
    return nodes;
  }

 private:
  void rename(std::string& name) const {
    if (const auto found = names_.find(name); found != names_.end()) {
      name = found->second;
    } else if (!name.empty()) {
      name.insert(0, prefix_);
    }
  }

  AttributeProto copy_of(const AttributeProto& given) const {
    if (given.graph) budget_.spend(given.graph->nodes);
    return given;
  }

  void bind(GraphProto& graph) const {
    for (NodeProto& node : graph.nodes) bind(node);
    for (StoredTensor& tensor : graph.initializers) rename(tensor.name);
    for (ValueInfo& input : graph.inputs) rename(input.name);
    for (ValueInfo& output : graph.outputs) rename(output.name);
  }

  void bind(NodeProto& node) const {
    for (std::string& input : node.inputs) rename(input);
    for (std::string& output : node.outputs) rename(output);
    AttributeProtos bound;
    for (auto& [name, attribute] : node.attributes) {
      if (attribute.graph) bind(*attribute.graph);
      if (attribute.reference.empty()) {
        bound[name] = std::move(attribute);
      } else if (call_.attributes.contains(attribute.reference)) {
        bound[name] = copy_of(call_.attributes.at(attribute.reference));
      } else if (function_.defaults.contains(attribute.reference)) {
        bound[name] = copy_of(function_.defaults.at(attribute.reference));
      }
    }
    node.attributes = std::move(bound);
  }

  const NodeProto& call_;
  const FunctionProto& function_;
  std::string prefix_;
  Budget& budget_;
  std::map<std::string, std::string> names_;
};

class Inliner {
 public:
  explicit Inliner(const ModelProto& model) : functions_(model.functions) {}

  std::vector<NodeProto> inlined(std::vector<NodeProto> nodes, int depth) {
    if (depth > kMaxNesting) fail("a function calls itself, or calls are nested more than {} deep", kMaxNesting);
    std::vector<NodeProto> result;
    for (NodeProto& node : nodes) {
      if (const auto function = functions_.find(node.op); function != functions_.end()) {
        Binding binding(node, function->second, message("{}/{}_{}/", node.name(), node.op, calls_++), budget_);
        std::ranges::move(inlined(binding.body(), depth + 1), std::back_inserter(result));
        continue;
      }
      for (auto& [name, attribute] : node.attributes) {
        if (attribute.graph) attribute.graph->nodes = inlined(std::move(attribute.graph->nodes), depth + 1);
      }
      result.push_back(std::move(node));
    }
    return result;
  }

 private:
  const std::map<std::string, FunctionProto>& functions_;
  Budget budget_;
  std::size_t calls_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void inline_functions(ModelProto& model) {
  if (!model.functions.empty()) model.graph.nodes = Inliner(model).inlined(std::move(model.graph.nodes), 0);
}

}  // namespace dodiff::onnx
