#include <algorithm>
#include <optional>
#include <unordered_map>
#include <utility>

#include "base/error_parts.hpp"
#include "base/lasting.hpp"
#include "formats/file/file.hpp"
#include "formats/file/json_numbers.hpp"
#include "formats/graph/graph_json.hpp"
#include "formats/graph/json_values.hpp"
#include "formats/graph/table_constants.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/name_index.hpp"
#include "ops/nn/layers.hpp"

namespace dodiff {
namespace {

using Weights = std::optional<NamedTensors>;

// A list that may be left out when it is empty.
std::span<const Json> list_at(const Json& object, std::string_view key) {
  const Json* const member = object.find(key);
  return member == nullptr ? std::span<const Json>() : member->list();
}

// The name in an attribute `{"variable": name}`, or null for any other attribute.
const Json* variable_in(const Json& attribute) {
  return attribute.kind == Json::Kind::object ? attribute.find("variable") : nullptr;
}

VariableKind read_kind(const Json& value) {
  std::vector<std::string> names;
  for (const VariableKind kind :
       {VariableKind::placeholder, VariableKind::parameter, VariableKind::state, VariableKind::constant}) {
    if (to_string(kind) == value.text()) return kind;
    names.emplace_back(to_string(kind));
  }
  const std::string nearest = suggestion(value.text(), names);
  value.reject(
      message("unknown kind {}{}", value.shown(), nearest.empty() ? "; the kinds are " + join(names) : nearest));
}

// Builds a graph or one subgraph. The graph is anonymous meanwhile, so that no made-up name takes one of the file's,
// and so that the builder's errors call a node what the file does.
class GraphReader {
 public:
  GraphReader(const Json& object, const Weights& weights, bool is_subgraph)
      : object_(object), ops_(list_at(object, "ops")), weights_(weights), is_subgraph_(is_subgraph) {}

  Graph read_graph() {
    build();
    graph_.set_outputs(variables_named(list_at(object_, "outputs")));
    return graph_;
  }

  Subgraph read_subgraph() {
    object_.allow_keys({"inputs", "variables", "ops", "outputs"});
    build();
    const Ids inputs = ids_in(data_, variables_named(list_at(object_, "inputs")));
    Ids sorted = inputs;
    std::ranges::sort(sorted);
    if (sorted != ids_in(data_, graph_.placeholders())) {
      object_.reject(R"(a subgraph's "inputs" must list each of its placeholders once, and nothing else)");
    }
    const Ids outputs = ids_in(data_, variables_named(object_.at("outputs").list()));
    data_.closed = true;
    return Access::subgraph(SubgraphData(data_.shared_from_this(), inputs, outputs));
  }

 private:
  static constexpr std::size_t kNoOp = -1;
  struct Definition {
    const Json* name;
    std::size_t op = kNoOp;
    Id variable = kNoId;  // once it is built
  };
  // An op that waits for those which it reads.
  struct Visit {
    std::size_t op;
    std::vector<const Json*> unread;
  };

  void build() {
    const std::span<const Json> variables = list_at(object_, "variables");
    definitions_.reserve(variables.size() + ops_.size());
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const Json& entry = variables[i];
      Definition& definition = *entry.placing(message("variables[{}]", i), [&] {
        if (entry.find("name") == nullptr) entry.allow_keys(variable_keys());
        return &define(entry.at("name"), kNoOp);
      });
      const std::string& name = definition.name->token;
      definition.variable =
          entry.placing(message("variable \"{}\"", name), [&] { return add_variable(entry, name).id(); });
    }
    for (std::size_t op = 0; op < ops_.size(); ++op) {
      try {
        declare_op(op);
      } catch (const Error& error) {
        ops_[op].reject_within(message("ops[{}]", op), error);
      }
    }
    add_ops_in_order();
    for (const Json& op : ops_) note_origin(op);
    index_names();
    if (!is_subgraph_) add_dropout_keys(data_);
  }

  Definition& define(const Json& name, std::size_t op) {
    if (name.text().empty()) name.reject("a name cannot be empty");
    const auto [entry, is_new] = definitions_.emplace(name.token, Definition{.name = &name, .op = op});
    if (!is_new)
      name.reject(message("{} is defined twice; it is also on line {}", name.shown(), entry->second.name->line));
    return entry->second;
  }

  Definition& definition_of(const Json& name) {
    if (const auto found = definitions_.find(name.text()); found != definitions_.end()) return found->second;
    std::vector<std::string> names;
    names.reserve(definitions_.size());
    for (const auto& [known, definition] : definitions_) names.emplace_back(known);
    std::ranges::sort(names);
    name.reject(message("no variable or op {}defines {}{}", is_subgraph_ ? "of this subgraph " : "", name.shown(),
                        suggestion(name.token, names)));
  }

  Variable variable_named(const Json& name) { return Access::variable(data_, definition_of(name).variable); }

  Variables variables_named(std::span<const Json> names) {
    Variables variables;
    for (const Json& name : names) variables.push_back(variable_named(name));
    return variables;
  }

  static const std::vector<std::string>& variable_keys() {
    static const auto& keys =
        *lasting(std::vector<std::string>{"name", "kind", "dtype", "shape", "data", "nan_bits", "tensor", "sizes"});
    return keys;
  }

  Variable add_variable(const Json& entry, const std::string& name) {
    entry.allow_keys(variable_keys());
    const VariableKind kind = read_kind(entry.at("kind"));
    const TensorType type{.dtype = dtype_named(entry.at("dtype").text()), .shape = read_shape(entry.at("shape"))};
    if (kind == VariableKind::placeholder) return add_fed(entry, name, type);
    if (is_subgraph_ && kind != VariableKind::constant) fail("a subgraph holds no {}; give it one as an input", kind);
    if (!type.shape.is_static()) fail("a {} needs a shape of integers, not {}", kind, type.shape);
    if (entry.find("sizes") != nullptr) fail(R"(only a placeholder has "sizes")");

    const Json* const key = entry.find("tensor");
    if (key != nullptr && entry.find("data") != nullptr) fail(R"(it has both "data" and "tensor")");
    // It is not copied, so loading needs no more memory than the weights have.
    const Tensor value = key == nullptr ? read_data(entry, type) : stored_tensor(*key, type);
    return kind == VariableKind::constant ? add_constant(data_, value, name) : add_stored(data_, kind, value, name);
  }

  Variable add_fed(const Json& entry, const std::string& name, const TensorType& type) {
    for (const char* key : {"data", "nan_bits", "tensor"}) {
      if (entry.find(key) != nullptr) fail("a placeholder is fed, so it has no \"{}\"", key);
    }
    Variable variable = graph_.placeholder(name, type.dtype, type.shape);
    if (const Json* sizes = entry.find("sizes")) {
      Dims contents = read_dims(*sizes);
      if (!is_subgraph_ || !may_hold_sizes(type) || type.shape.element_count() != contents.size()) {
        sizes->reject(R"("sizes" is for a subgraph's short integer input, and has one entry for each element)");
      }
      Access::data(variable).replace_facts(Shared(Facts{.type = type, .contents = std::move(contents)}));
    }
    return variable;
  }

  const Tensor& stored_tensor(const Json& key, const TensorType& type) const {
    if (!weights_) key.reject(R"(it names a "tensor", but the file has no "weights")");
    const auto found = weights_->find(key.text());
    if (found == weights_->end()) {
      std::vector<std::string> names;
      for (const auto& [name, tensor] : *weights_) names.push_back(name);
      key.reject(message("the weights have no tensor {}{}", key.shown(), suggestion(key.token, names)));
    }
    if (found->second.type() != type) fail("it is {}, but its tensor in the weights is {}", type, found->second.type());
    return found->second;
  }

  void declare_op(std::size_t index) {
    static const auto& keys = *lasting(std::vector<std::string>{"op", "inputs", "outputs", "attrs", "origin"});
    const Json& op = ops_[index];
    op.allow_keys(keys);
    op.at("op").text();
    if (op.at("outputs").list().empty()) op.reject("an op needs a name for each of its outputs");
    for (const Json& output : op.at("outputs").items) define(output, index);
  }

  static const std::string& name_of(const Json& op) { return op.at("outputs").items[0].token; }

  // Runs `action`, and names the op in any error.
  template <class Action>
  static auto within(const Json& op, const Action& action) {
    try {
      return action();
    } catch (const Error& error) {
      op.reject_within(message("{} \"{}\"", op.at("op").token, name_of(op)), error);
    }
  }

  // The names that an op reads, the last first.
  static std::vector<const Json*> reads_of(const Json& op) {
    std::vector<const Json*> names;
    for (const Json& input : list_at(op, "inputs")) names.push_back(&input);
    if (const Json* attributes = op.find("attrs")) {
      for (const Json& attribute : attributes->members()) {
        if (const Json* name = variable_in(attribute)) names.push_back(name);
      }
    }
    std::ranges::reverse(names);
    return names;
  }

  // Adds the ops in the file's order, except that each comes after the ops that it reads.
  void add_ops_in_order() {
    std::vector<bool> entered(ops_.size());
    std::vector<Visit> path;
    const auto enter = [&](std::size_t op) {
      entered[op] = true;
      path.push_back({.op = op, .unread = within(ops_[op], [&] { return reads_of(ops_[op]); })});
    };
    for (std::size_t first = 0; first < ops_.size(); ++first) {
      if (!entered[first]) enter(first);
      while (!path.empty()) {
        Visit& visit = path.back();
        if (visit.unread.empty()) {
          add_op(ops_[visit.op]);
          path.pop_back();
          continue;
        }
        const Definition read = within(ops_[visit.op], [&] { return definition_of(*visit.unread.back()); });
        visit.unread.pop_back();
        if (read.variable != kNoId) continue;
        if (entered[read.op]) reject_cycle(path, read.op);
        enter(read.op);
      }
    }
  }

  [[noreturn]] void reject_cycle(const std::vector<Visit>& path, std::size_t start) const {
    constexpr std::size_t kMostShown = 8;
    std::vector<std::string> names;
    for (auto visit = std::ranges::find(path, start, &Visit::op); visit != path.end(); ++visit) {
      if (names.size() <= kMostShown)
        names.push_back(names.size() < kMostShown ? json_string(name_of(ops_[visit->op])) : "...");
    }
    names.push_back(names.front());
    ops_[start].reject(message("the ops form a cycle, in which each reads the next: {}", join(names, " -> ")));
  }

  Attribute read_attribute(const Json& value, AttributeKind kind) {
    if (const Json* name = variable_in(value)) {
      value.allow_keys({"variable"});
      return variable_named(*name);
    }
    return kind == AttributeKind::subgraph ? GraphReader(value, weights_, true).read_subgraph()
                                           : read_literal(value, kind);
  }

  std::vector<Attribute> read_attributes(const Json& op, const OpDef& record) {
    Attributes given;
    if (const Json* attributes = op.find("attrs")) {
      for (const Json& value : attributes->items) {
        const std::size_t index = value.placing({}, [&] { return attribute_index(record, value.key); });
        given.emplace(value.key, value.placing(message("attribute \"{}\"", value.key),
                                               [&] { return read_attribute(value, record.attributes[index].kind); }));
      }
    }
    return complete_attributes(record, given);
  }

  static const OpDef& record_of(const Json& op) {
    try {
      return op_named(op.at("op").token);
    } catch (const Error& error) {
      op.at("op").reject_within(message("the op of \"{}\" is not registered", name_of(op)),
                                with_kind(error, ErrorKind::unsupported));
    }
  }

  void add_op(const Json& op) {
    const OpDef& record = record_of(op);
    std::vector<Attribute> attributes = within(op, [&] { return read_attributes(op, record); });
    const Variables inputs = variables_named(list_at(op, "inputs"));
    data_.label = name_of(op);
    const NodeData& node =
        data_.nodes[op.placing({}, [&] { return build_node(data_, record, inputs, std::move(attributes)); })];
    const std::vector<Json>& outputs = op.at("outputs").items;
    if (outputs.size() != node.output_count) {
      within(op, [&] { fail("the number of outputs must be {}, not {}", node.output_count, outputs.size()); });
    }
    for (const Id output : node.outputs()) {
      const Json& name = outputs[output - node.first_output];
      data_.variables[output].replace_name(Shared(std::string(name.token)));
      definition_of(name).variable = output;
    }
  }

  void note_origin(const Json& op) {
    const Json* const origin = op.find("origin");
    if (origin == nullptr) return;
    const Id forward = within(op, [&] { return definition_of(*origin).variable; });
    data_.nodes[data_.variables[definition_of(op.at("outputs").items[0]).variable].node].origin =
        data_.variables[forward].node;
  }

  // An attribute such as ["batch", 10] adds variables that the file does not name.
  void index_names() {
    data_.anonymous = false;
    for (Id id = 0; id < data_.variables.size(); ++id) {
      VariableData& variable = data_.variables[id];
      if (variable.erased) continue;
      if (data_.variables.size() != definitions_.size() && definitions_.at(variable.name).variable != id) {
        std::string name = message("{}/size_{}", variable.name, id);
        while (definitions_.contains(name)) name += '_';
        variable.replace_name(Shared(std::move(name)));
      }
      index_name(data_, variable.name, id);
    }
    data_.label.clear();
  }

  const Json& object_;
  std::span<const Json> ops_;
  const Weights& weights_;
  bool is_subgraph_;
  Graph graph_ = anonymous_graph();
  GraphData& data_ = Access::data(graph_);
  std::unordered_map<std::string_view, Definition> definitions_;
};

// Comes before any other check, since a newer version may have keys and ops that this one does not know.
void check_version(const Json& root) {
  const Json* const format = root.kind == Json::Kind::object ? root.find("format") : nullptr;
  if (format == nullptr) root.reject(R"(this JSON is not a graph file: it has no "format": "dodiff")");
  if (format->text() != "dodiff") format->reject(message(R"(the "format" is {}, not "dodiff")", format->shown()));
  const Json& version = root.at("version");
  if (integer_of(version) > kGraphFormatVersion) {
    version.reject(message("version {} is newer than this dodiff reads, which is version {}; upgrade dodiff",
                           version.token, kGraphFormatVersion),
                   ErrorKind::unsupported);
  }
  if (integer_of(version) < 1) version.reject(message("there is no version {}; the first is 1", version.token));
}

Metadata read_metadata(const Json& object) {
  Metadata metadata;
  for (const Json& member : object.members()) {
    if (member.kind == Json::Kind::text) {
      metadata.emplace(member.key, member.token);
      continue;
    }
    if (member.kind != Json::Kind::list) member.reject_kind("a string or a list of strings");
    std::vector<std::string> texts;
    texts.reserve(member.items.size());
    member.placing(json_string(member.key), [&] {
      for (const Json& item : member.items) texts.push_back(item.text());
    });
    metadata.emplace(member.key, std::move(texts));
  }
  return metadata;
}

// A save over the file may soon remove its weights, so they are read before the long parse. If that fails, they are
// read again in their turn, and the error has its place.
Weights read_weights_early(std::string_view text, const std::function<NamedTensors(const std::string&)>& read_weights) {
  const std::string name = weights_in_head(text);
  try {
    return name.empty() ? Weights() : read_weights(name);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::out_of_memory) throw;
    return {};
  }
}

}  // namespace

const std::vector<std::string>& graph_file_keys() {
  static const auto& keys = *lasting(
      std::vector<std::string>{"format", "version", "weights", "metadata", "variables", "ops", "outputs", "$schema"});
  return keys;
}

Graph read_graph(std::string_view text, const std::function<NamedTensors(const std::string&)>& read_weights) {
  if (const std::string_view format = format_of(text); !format.empty() && format != "JSON")
    reject_format(text, "a graph file");
  Weights weights = read_weights_early(text, read_weights);
  const Json root = Json::parse(text);
  check_version(root);
  root.allow_keys(graph_file_keys());
  if (const Json* name = root.find("weights"); name != nullptr && !weights)
    weights = name->placing("its weights", [&] { return read_weights(name->text()); });
  Graph graph = GraphReader(root, weights, false).read_graph();
  if (const Json* metadata = root.find("metadata")) {
    graph.set_metadata(metadata->placing("its metadata", [&] { return read_metadata(*metadata); }));
  } else {
    migrate_table_constants(graph);
  }
  return graph;
}

}  // namespace dodiff
