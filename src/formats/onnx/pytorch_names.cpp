#include "formats/onnx/pytorch_names.hpp"

#include <algorithm>
#include <set>

#include "formats/onnx/pytorch_ties.hpp"

namespace dodiff::onnx {
namespace {

// The TorchScript exporter labels a node with the modules that were called: "/blocks.0/mlp/mlp.2/MatMul" is a node of
// "blocks.0.mlp.2". An entry of a Sequential repeats that Sequential's name.
std::string module_in_label(std::string_view label) {
  if (!label.starts_with('/')) return {};
  std::string module;
  std::string outer;
  for (std::size_t start = 1, end = 0; (end = label.find('/', start)) != std::string_view::npos; start = end + 1) {
    const std::string called(label.substr(start, end - start));
    module += called.starts_with(outer + '.') ? called.substr(outer.size()) : (module.empty() ? "" : ".") + called;
    outer = called;
  }
  return module;
}

std::string outermost_module(const std::string& module) { return module.substr(0, module.find('.')); }

class NameRecovery {
 public:
  explicit NameRecovery(const GraphProto& graph) : graph_(graph) {
    for (const StoredTensor& tensor : graph.initializers) {
      if (!tensor.value.defined()) continue;
      if (!is_folded_by_pytorch(graph, tensor.name)) {
        taken_.insert(tensor.name);
      } else if (tensor.value.rank() > 0 && tensor.value.dtype() != int64) {
        folded_ranks_[tensor.name] = tensor.value.rank();
      }
    }
    for (const NodeProto& node : graph.nodes) {
      for (const std::string& input : node.inputs) {
        if (taken_.contains(input)) note_named_input(node, input);
      }
      // The exporter stores equal tensors once.
      if (node.op != "Identity" || node.inputs.size() != 1) continue;
      if (folded_ranks_.contains(node.inputs[0])) folded_ranks_[node.name()] = folded_ranks_.at(node.inputs[0]);
      if (taken_.contains(node.inputs[0])) taken_.insert(node.name());
    }
  }

  OriginalNames run() {
    OriginalNames names;
    for (const NodeProto& node : graph_.nodes) {
      for (std::size_t index = 0; index < node.inputs.size(); ++index) {
        const std::string& input = node.inputs[index];
        if (node.op == "Identity" || !folded_ranks_.contains(input) || names.contains(input)) continue;
        const bool is_matrix = index > 0 && node.op.find("MatMul") != std::string::npos;
        const std::string source = source_of(input, node, is_matrix);
        if (source.empty()) continue;
        const bool is_transpose = is_matrix && node.op == "MatMul" && folded_ranks_.at(input) == 2 &&
                                  source.ends_with("weight") && taken_.insert(source).second;
        names[input] = {.name = is_transpose ? source : std::string(source).append("/").append(input),
                        .is_transposed = is_transpose};
      }
    }
    return names;
  }

 private:
  // A label lacks the modules that were not called themselves, such as a ModuleDict. A weight's name has them.
  void note_named_input(const NodeProto& node, const std::string& weight) {
    const std::string module = module_in_label(node.label);
    if (module.empty()) return;
    const std::string owner = weight.substr(0, weight.rfind('.'));
    if (owner == module || owner.ends_with('.' + module))
      prefixes_.emplace(outermost_module(module), owner.substr(0, owner.size() - module.size()));
    if (node.op != "Add" || !weight.ends_with("bias")) return;
    for (const std::string& product : node.inputs) biases_.emplace(std::pair(product, module), weight);
  }

  // The newer exporter lists the tensors that it has folded: "['fc.weight']". A quantiser adds a suffix to a name.
  std::string noted_source(const std::string& tensor) const {
    for (std::size_t end = tensor.size(); end != 0 && end != std::string::npos; end = tensor.rfind('_', end - 1)) {
      const auto notes = graph_.tensor_metadata.find(tensor.substr(0, end));
      if (notes == graph_.tensor_metadata.end()) continue;
      const auto found = notes->second.find("pkg.onnxscript.optimizer.folded_from");
      if (found == notes->second.end()) continue;
      const std::string& list = found->second;
      if (std::ranges::count(list, '\'') != 2) return {};
      const std::size_t start = list.find('\'') + 1;
      const std::string source = list.substr(start, list.rfind('\'') - start);
      return is_folded_by_pytorch(graph_, source) ? "" : source;
    }
    return {};
  }

  // The name of the weight if the tensor is the matrix of a linear layer, and otherwise that of the module.
  std::string source_of(const std::string& tensor, const NodeProto& reader, bool is_matrix) const {
    if (std::string noted = noted_source(tensor); !noted.empty()) return noted;
    std::string module = module_in_label(reader.label);
    if (module.empty()) return {};
    if (const auto bias = biases_.find({reader.name(), module}); is_matrix && bias != biases_.end()) {
      return bias->second.substr(0, bias->second.size() - std::string_view("bias").size()) + "weight";
    }
    if (const auto prefix = prefixes_.find(outermost_module(module)); prefix != prefixes_.end())
      module.insert(0, prefix->second);
    // A linear layer has one product. Further ones are numbered.
    const std::string_view own = std::string_view(reader.label).substr(reader.label.rfind('/') + 1);
    const bool is_first = own.substr(own.rfind('_') + 1).find_first_not_of("0123456789") != std::string_view::npos;
    return is_matrix && is_first ? module + ".weight" : module;
  }

  const GraphProto& graph_;
  std::map<std::string, int> folded_ranks_;
  // The names that PyTorch's own tensors have.
  std::set<std::string> taken_;
  // What comes before each outermost module of the labels.
  std::map<std::string, std::string> prefixes_;
  // By the tensor that it is added to, and the module that does so.
  std::map<std::pair<std::string, std::string>, std::string> biases_;
};

}  // namespace

// Tools that optimise or quantise a model put in their own name as the producer. dodiff's exports have the names
// already.
OriginalNames recover_pytorch_names(const ModelProto& model) {
  return model.producer == "dodiff" ? OriginalNames() : NameRecovery(model.graph).run();
}

}  // namespace dodiff::onnx
