#include "formats/tensorflow/importer.hpp"

#include <algorithm>
#include <utility>

#include "base/message.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/import/names.hpp"
#include "formats/import/unsupported.hpp"
#include "formats/tensorflow/call.hpp"
#include "formats/tensorflow/node_index.hpp"
#include "formats/tensorflow/roles.hpp"
#include "graph/builder.hpp"

namespace dodiff::tensorflow {
namespace {

// Up to this version of the format, a placeholder with no dimensions has any shape.
constexpr std::int64_t kLastVersionWithoutScalars = 21;

bool is_placeholder(const NodeDef& node) { return node.op == "Placeholder" || node.op == "PlaceholderV2"; }

// The options, with each input under its shorter spelling.
ImportOptions normalized(ImportOptions options) {
  decltype(options.inputs) inputs;
  for (const auto& [name, type] : options.inputs) inputs.emplace(Endpoint(name).name(), type);
  options.inputs = std::move(inputs);
  return options;
}

// TensorFlow does not say that two open sizes are equal, so each gets a name of its own.
Shape with_named_sizes(const Shape& shape, std::string owner, bool& has_batch) {
  if (!shape.has_rank()) return shape;
  // std::isalnum would depend on the locale.
  const auto is_alphanumeric = [](char letter) {
    return (letter >= '0' && letter <= '9') || (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
  };
  for (char& letter : owner) letter = is_alphanumeric(letter) ? letter : '_';
  Dims dims = shape.dims();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (!dims[axis].is_unknown()) continue;
    dims[axis] = axis == 0 && !std::exchange(has_batch, true) ? "batch" : message("size_{}_{}", owner, axis);
  }
  return dims;
}

// A placeholder of unknown rank can have only that which an op that reads it takes.
Shape implied_shape(const GraphDef& graph, const NodeDef& placeholder) {
  static const std::map<std::string_view, std::size_t> kRanks{
      {"AvgPool", 4}, {"AvgPool3D", 5}, {"Conv2D", 4},    {"Conv3D", 5},         {"DepthwiseConv2dNative", 4},
      {"MatMul", 2},  {"MaxPool", 4},   {"MaxPool3D", 5}, {"ResizeBilinear", 4}, {"ResizeNearestNeighbor", 4}};
  for (const NodeDef& node : graph.nodes) {
    if (!node.inputs.empty() && node.inputs.front().node == placeholder.name && kRanks.contains(node.op)) {
      return Dims(kRanks.at(node.op), Dim::unknown());
    }
  }
  return Shape::unknown_rank();
}

std::vector<DeclaredInput> declared_inputs(const GraphDef& graph, const ImportOptions& options) {
  std::vector<DeclaredInput> inputs;
  bool has_batch = false;
  for (const NodeDef& node : graph.nodes) {
    if (!is_placeholder(node)) continue;
    attempt(false, [&] {
      Shape shape = node.shape("shape");
      const bool may_be_old = graph.producer > 0 || options.inputs.contains(node.name);
      if (shape == Shape() && graph.producer <= kLastVersionWithoutScalars && may_be_old) shape = Shape::unknown_rank();
      shape = with_named_sizes(shape.has_rank() ? shape : implied_shape(graph, node), node.name, has_batch);
      inputs.push_back({.name = node.name, .type = {.dtype = node.dtype("dtype"), .shape = shape}});
    });
  }
  return inputs;
}

class Importer {
 public:
  Importer(const GraphDef& model, const ImportOptions& options)
      : index_(model),
        options_(normalized(options)),
        declared_(declared_inputs(model, options_)),
        batch_(declared_, options_) {
    for (const NodeDef& node : model.nodes) all_.push_back(&node);
    all_ = index_.needed_by(all_, [](const Endpoint& /*input*/) { return false; });
    for (const auto& [name, type] : options.inputs) spellings_[Endpoint(name).name()] = name;
  }

  Graph run() {
    const Nodes wanted = wanted_nodes();
    const Nodes needed = index_.needed_by(wanted, [&](const Endpoint& input) { return is_fed(input); });
    require_support(needed);
    read_constants(needed);
    add_fed_variables();
    // A whole model keeps the nodes that its outputs do not need too, as far as they can be had.
    const std::set<const NodeDef*> required(needed.begin(), needed.end());
    for (const NodeDef* node : all_) {
      if (required.contains(node) || options_.outputs.empty()) attempt(required.contains(node), [&] { add(*node); });
    }
    graph_.set_outputs(options_.outputs.empty() ? results_of(index_.sinks()) : requested_outputs());
    return graph_;
  }

 private:
  bool is_fed(const Endpoint& result) const { return options_.inputs.contains(result.name()); }

  Nodes wanted_nodes() const {
    std::vector<Endpoint> results(options_.outputs.begin(), options_.outputs.end());
    if (results.empty()) {
      for (const NodeDef* sink : index_.sinks()) results.emplace_back(sink->name, 0);
    }
    if (results.empty()) fail("its graph has no outputs");
    Nodes nodes;
    for (const Endpoint& result : results) {
      const NodeDef& node = index_[result.node];
      if (!is_fed(result)) nodes.push_back(&node);
    }
    return nodes;
  }

  static void require_support(const Nodes& nodes) {
    UnsupportedOps unsupported;
    for (const NodeDef* node : nodes) {
      if (node->op == "VariableV2" || node->op == "Variable" || node->op == "VarHandleOp") {
        fail(ErrorKind::unsupported, "it is not frozen: \"{}\" is a variable, whose value the file does not hold",
             node->name);
      }
      if (node->op != "Const" && !is_placeholder(*node) && converter_for(node->op) == nullptr) {
        unsupported.add(node->op, node->name);
      }
    }
    unsupported.report();
  }

  // Those that the outputs need come first, so that no others use up the budget.
  void read_constants(const Nodes& needed) {
    const auto read = [&](const NodeDef* node) {
      if (node->op != "Const" || constants_.contains(node->name)) return;
      attempt(false, [&] { constants_.emplace(node->name, node->tensor("value", budget_)); });
    };
    std::ranges::for_each(needed, read);
    std::ranges::for_each(all_, read);
    weights_ = weights_of(all_, constants_);
  }

  Variable add_stored(const NodeDef& node, const std::string& name) {
    const auto found = constants_.find(node.name);
    const Tensor value = found != constants_.end() ? found->second : node.tensor("value", budget_);
    return weights_.contains(node.name) ? graph_.parameter(name, value)
                                        : add_constant(Access::data(graph_), value, name);
  }

  Variable add_input(const NodeDef& node, const std::string& name) const {
    const auto found = std::ranges::find(declared_, node.name, &DeclaredInput::name);
    const TensorType type =
        found != declared_.end() ? batch_.type_of(*found) : TensorType{node.dtype("dtype"), node.shape("shape")};
    return graph_.placeholder(name, type.dtype, type.shape);
  }

  void add_fed_variables() {
    for (const auto& [name, type] : options_.inputs) {
      const NodeDef* const node = index_.find(Endpoint(name).node);
      if (node == nullptr) continue;
      const std::string& spelling = spellings_.at(name);
      if (is_placeholder(*node)) {
        results_[name] = add_input(*node, spelling);
      } else if (weights_.contains(name) && constants_.at(name).type() == type) {
        results_[name] = add_stored(*node, spelling);
      } else {
        results_[name] = graph_.placeholder(spelling, type.dtype, type.shape);
      }
    }
  }

  Variable result(const Endpoint& endpoint) const {
    const auto found = results_.find(endpoint.name());
    if (found != results_.end()) return found->second;
    if (index_.find(endpoint.node) == nullptr) fail("there is no node \"{}\"; is the file cut short?", endpoint.node);
    if (!added_.contains(endpoint.node)) fail("\"{}\" is computed from itself", endpoint.node);
    fail("\"{}\" has no result {}", endpoint.node, endpoint.index);
  }

  Variables convert(const NodeDef& node) {
    if (node.op == "Const" || is_placeholder(node)) {
      if (is_fed({node.name, 0})) return {};
      return {node.op == "Const" ? add_stored(node, {}) : add_input(node, {})};
    }
    const Converter* const converter = converter_for(node.op);
    if (converter == nullptr) fail(ErrorKind::unsupported, "the op is not supported");
    Call call{.node = node, .graph = graph_, .inputs = {}, .known = known_, .batch = batch_};
    for (const Endpoint& input : node.inputs) call.inputs.push_back(result(input));
    return (*converter)(call);
  }

  void add(const NodeDef& node) {
    GraphData& graph = Access::data(graph_);
    const std::size_t first_new = graph.variables.size();
    Transaction transaction(graph);
    Variables outputs;
    std::set<Id> seen;
    try {
      const NameScope inside(graph_, node.name);
      for (Variable output : convert(node)) {
        const bool has_a_name = output.id() < first_new || !seen.insert(output.id()).second;
        if (has_a_name) output = identity(output);
        batch_.require_samples_apart(output.shape());
        outputs.push_back(is_fed({node.name, outputs.size()}) ? Variable() : known_.folded(output));
      }
    } catch (const Error& error) {
      throw in_node(node.op, node.name, error);
    }
    transaction.keep(outputs);
    added_.insert(node.name);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (!outputs[index].defined()) continue;
      const std::string name = Endpoint(node.name, index).name();
      take_name(outputs[index], name);
      results_[name] = outputs[index];
    }
  }

  Variables results_of(const Nodes& nodes) const {
    Variables outputs;
    for (const NodeDef* node : nodes) {
      // A batch norm's other results are statistics for its training.
      const bool has_more = !node->op.starts_with("FusedBatchNorm");
      for (Endpoint next(node->name, 0); results_.contains(next.name()) && (next.index == 0 || has_more);
           ++next.index) {
        outputs.push_back(result(next));
      }
    }
    return outputs;
  }

  // Each has the name by which it was asked for.
  Variables requested_outputs() const {
    Variables outputs;
    for (const std::string& name : options_.outputs) {
      const Variable output = result(Endpoint(name));
      outputs.push_back(graph_.contains(name) ? graph_[name] : identity(output).named(name));
    }
    return outputs;
  }

  NodeIndex index_;
  ImportOptions options_;
  std::vector<DeclaredInput> declared_;
  BatchLift batch_;
  // Each after those that it reads.
  Nodes all_;
  // How the caller wrote each of the inputs.
  std::map<std::string, std::string> spellings_;
  ExpansionBudget budget_;
  std::map<std::string_view, Tensor> constants_;
  std::set<std::string_view> weights_;

  Graph graph_;
  KnownValues known_;
  std::set<std::string_view> added_;
  std::map<std::string, Variable> results_;
};

}  // namespace

Graph import_model(std::string_view contents, const ImportOptions& options) {
  const GraphDef model = read_graph_def(contents);
  return Importer(model, options).run();
}

}  // namespace dodiff::tensorflow
