#include "formats/onnx/importer.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "formats/import/names.hpp"
#include "formats/import/unsupported.hpp"
#include "formats/onnx/metadata.hpp"
#include "formats/onnx/packed.hpp"
#include "formats/onnx/pytorch_names.hpp"
#include "formats/onnx/roles.hpp"
#include "formats/onnx/scope.hpp"
#include "graph/builder.hpp"

namespace dodiff::onnx {
namespace {

Names tensor_names(const GraphProto& graph) {
  Names names;
  for (const ValueInfo& input : graph.inputs) names.push_back(input.name);
  for (const StoredTensor& tensor : graph.initializers) names.push_back(tensor.name);
  for (const NodeProto& node : graph.nodes) names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

// Calls `visit` for the nodes, and for those that their subgraphs need.
// NOLINTNEXTLINE(misc-no-recursion): subgraphs nest at most kMaxNesting deep
void visit_deeply(const std::vector<const NodeProto*>& nodes, const std::function<void(const NodeProto&)>& visit) {
  for (const NodeProto* node : nodes) {
    visit(*node);
    for (const auto& [name, attribute] : node->attributes) {
      if (attribute.graph) visit_deeply(Selection(*attribute.graph, output_names(*attribute.graph)).nodes, visit);
    }
  }
}

// Old models also list their initializers as inputs.
std::vector<const ValueInfo*> fed_inputs(const GraphProto& graph) {
  std::set<std::string> stored;
  for (const StoredTensor& tensor : graph.initializers) stored.insert(tensor.name);
  std::vector<const ValueInfo*> inputs;
  for (const ValueInfo& input : graph.inputs) {
    if (!stored.contains(input.name)) inputs.push_back(&input);
  }
  return inputs;
}

std::vector<DeclaredInput> declared_inputs(const GraphProto& graph) {
  std::vector<DeclaredInput> inputs;
  for (const ValueInfo* input : fed_inputs(graph)) {
    attempt(false, [&] { inputs.push_back({.name = input->name, .type = input->type()}); });
  }
  return inputs;
}

std::set<std::string> fed_names(const ImportOptions& options) {
  std::set<std::string> names;
  for (const auto& [name, type] : options.inputs) names.insert(name);
  return names;
}

class Importer {
 public:
  Importer(const ModelProto& model, const ImportOptions& options)
      : model_(model.graph),
        options_(options),
        wanted_(options.outputs.empty() ? output_names(model_) : options.outputs),
        needed_(model_, wanted_, fed_names(options)),
        weights_(weights_of(model)),
        context_{.batch = {declared_inputs(model_), options}, .has_steady_loops = model.producer == "dodiff"},
        scope_(context_) {}

  Graph run() {
    check_request();
    for (const ValueInfo& output : model_.outputs) context_.output_shapes.emplace(output.name, output.shape);
    add_inputs();
    add_initializers();
    add_inner_placeholders();
    visit_deeply(needed_.nodes, [&](const NodeProto& node) { add_inner_weights(node); });
    add_nodes();
    Variables outputs;
    for (const std::string& name : wanted_) {
      if (!scope_[name].tensor.defined())
        fail(ErrorKind::unsupported, "\"{}\" is not a tensor, and sequences and optionals cannot be fetched", name);
      outputs.push_back(scope_[name].tensor);
    }
    // Only the first output is checked, since the others may be statistics of the whole batch.
    if (options_.outputs.empty()) context_.batch.require_batch_kept(wanted_.front(), outputs.front().shape());
    context_.graph.set_outputs(outputs);
    return context_.graph;
  }

 private:
  // A whole model keeps the tensors that its outputs do not need too, as far as they can be had.
  bool is_kept(const std::string& name) const {
    return options_.outputs.empty() || needed_.names.contains(name) || options_.inputs.contains(name);
  }

  void check_request() const {
    if (wanted_.empty()) fail("its graph has no outputs");
    const Names names = tensor_names(model_);
    for (const std::string& name : wanted_) {
      if (std::ranges::count(names, name) == 0) fail("it has no tensor named \"{}\"{}", name, suggestion(name, names));
    }
    UnsupportedOps unsupported;
    visit_deeply(needed_.nodes, [&](const NodeProto& node) {
      if (converter_for(node.op) == nullptr) unsupported.add(node.op, node.name());
    });
    unsupported.report();
  }

  void add_placeholder(const std::string& name, const TensorType& type) {
    scope_.define(name, context_.graph.placeholder(name, type.dtype, type.shape));
  }

  void add_inputs() {
    for (const ValueInfo* input : fed_inputs(model_)) {
      if (!is_kept(input->name)) continue;
      attempt(needed_.names.contains(input->name) || options_.inputs.contains(input->name),
              [&] { add_placeholder(input->name, context_.batch.type_of({input->name, input->type()})); });
    }
  }

  void add_initializers() {
    const std::set<std::string_view> statistics = running_statistics_of(model_);
    for (const StoredTensor& tensor : model_.initializers) {
      const bool is_weight = weights_.contains(tensor.name);
      const auto fed = options_.inputs.find(tensor.name);
      const bool is_replaced = fed != options_.inputs.end() && !(is_weight && fed->second == tensor.value.type());
      if (!is_kept(tensor.name) || is_replaced) continue;
      attempt(needed_.names.contains(tensor.name), [&] {
        // Tensors that are equal share their memory until they are trained.
        GraphData& graph = Access::data(context_.graph);
        const bool is_state = statistics.contains(tensor.name) && !is_half(tensor.get().dtype());
        const VariableKind kind = is_state ? VariableKind::state : VariableKind::parameter;
        scope_.define(tensor.name, is_state || is_weight
                                       ? add_stored(graph, kind, tensor.get(), tensor.name)
                                       : stored_value(tensor, add_constant(graph, tensor.get(), tensor.name)));
      });
    }
  }

  void add_inner_placeholders() {
    for (const std::string& name : tensor_names(model_)) {
      if (options_.inputs.contains(name) && !scope_.defines(name)) add_placeholder(name, options_.inputs.at(name));
    }
  }

  void add_inner_weights(const NodeProto& node) {
    for (const auto& [name, attribute] : node.attributes) {
      if (!attribute.graph) continue;
      for (const StoredTensor& tensor : attribute.graph->initializers) {
        if (!tensor.value.defined() || !weights_.contains(tensor.name)) continue;
        context_.inner_weights[&tensor] =
            context_.graph.parameter(free_name(Access::data(context_.graph), tensor.name), tensor.value);
      }
    }
  }

  void add_nodes() {
    auto next_needed = needed_.nodes.begin();
    const auto is_open = [&](const std::string& name) { return !name.empty() && !scope_.defines(name); };
    for (const NodeProto& node : model_.nodes) {
      if (next_needed != needed_.nodes.end() && *next_needed == &node) {
        ++next_needed;
        scope_.add(node);
      } else if (options_.outputs.empty() && std::ranges::any_of(node.outputs, is_open)) {
        attempt(false, [&] { scope_.add(node); });
      }
    }
  }

  const GraphProto& model_;
  const ImportOptions& options_;
  Names wanted_;
  Selection needed_;
  std::set<std::string_view> weights_;
  Context context_;
  Scope scope_;
};

}  // namespace

Graph import_model(std::string_view contents, const std::string& path, const ImportOptions& options,
                   OnnxOutline* outline) {
  ModelProto model = read_model(contents, path, outline);
  inline_functions(model);
  const OriginalNames originals = recover_pytorch_names(model);
  normalize(model);
  Graph graph = Importer(model, options).run();
  add_metadata(model.metadata, graph);
  add_original_names(graph, originals);
  return graph;
}

}  // namespace dodiff::onnx
