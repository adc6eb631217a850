#include "graph/builder.hpp"

#include <algorithm>
#include <utility>

#include "base/message.hpp"
#include "base/size_symbols.hpp"
#include "graph/cell.hpp"
#include "graph/facts_pool.hpp"
#include "graph/inference.hpp"
#include "graph/keyed_streams.hpp"
#include "graph/literals.hpp"
#include "graph/name_index.hpp"
#include "graph/named_sizes.hpp"
#include "graph/reserved_names.hpp"

namespace dodiff {
namespace {

// The id keeps made-up names apart from each other, and from those that people choose.
std::string made_up_name(const GraphData& graph, std::string_view stem, std::size_t id) {
  if (graph.anonymous) return graph.label;
  std::string name = graph.scope;
  name.append(stem).append(1, '_').append(std::to_string(id));
  while (has_variable(graph, name)) name += '_';
  return name;
}

void require_open(const GraphData& graph) {
  if (graph.closed) {
    fail("a variable made inside a branch, loop or other lambda is used after it; return the variable instead");
  }
}

void require_free(const GraphData& graph, std::string_view name) {
  if (has_variable(graph, name)) fail("the graph already has a variable named \"{}\"", name);
}

// Erasing a variable must not fail, so its empty facts are made before the first variable is. They are never freed.
const Shared<Facts>& no_facts() {
  static const auto* const none = new Shared(Facts());
  return *none;
}

Id append(GraphData& graph, const Shared<std::string>& name, const Shared<Facts>& facts, VariableKind kind) {
  no_facts();
  const std::size_t id = graph.variables.size();
  if (id >= kNoId) fail("the graph has too many variables");
  graph.variables.emplace_back(name, facts, kind).generation = graph.generation;
  try {
    index_name(graph, *name, static_cast<Id>(id));
  } catch (...) {
    graph.variables.pop_back();
    throw;
  }
  return static_cast<Id>(id);
}

// The node and its outputs, or neither. `add_output(i)` appends the variable for output i.
template <class AddOutput>
Id append(GraphData& graph, NodeData&& node, std::size_t outputs, const AddOutput& add_output) {
  const auto id = static_cast<Id>(graph.nodes.size());
  const auto first_output = static_cast<Id>(graph.variables.size());
  node.first_output = first_output;
  node.output_count = static_cast<std::uint32_t>(outputs);
  try {
    for (Id output = 0; output < outputs; ++output) {
      add_output(output);
      graph.variables.back().node = id;
    }
    graph.nodes.push_back(std::move(node));
  } catch (...) {
    for (; graph.variables.size() > first_output; graph.variables.pop_back())
      forget_name(graph, graph.variables.back().name);
    throw;
  }
  return id;
}

// Whether a plan will work out these integers from the sizes of its inputs. An attribute holds them as they are.
bool are_symbolic(const Dims& dims) {
  return std::ranges::any_of(dims, is_symbolic) && std::ranges::all_of(dims, [](Dim dim) { return is_plannable(dim); });
}

// Most results have the type of an operand.
Shared<Facts> shared_result(GraphData& graph, const NodeData& node, Facts result) {
  for (const Id input : std::span(node.inputs).first(std::min<std::size_t>(node.inputs.size(), 2))) {
    if (same_facts(graph.variables[input].facts, result)) return graph.variables[input].shared_facts();
  }
  return pooled(graph, std::move(result));
}

// Turns attributes that come from variables into literals where their values are known, and into inputs where not.
void attach_attributes(GraphData& graph, NodeData& node) {
  for (std::size_t i = 0; i < node.attributes.size(); ++i) {
    Attribute& attribute = node.attributes[i];
    if (attribute.kind() != AttributeKind::variable) continue;
    const Variable source = attribute.as<Variable>();
    const Facts& facts = Access::data(source).facts;
    if (std::optional<Attribute> literal = literal_attribute(node.op->attributes[i], facts)) {
      attribute = std::move(*literal);
    } else if (facts.contents && are_symbolic(*facts.contents)) {
      attribute = *facts.contents;
    } else {
      node.inputs.push_back(localize(graph, source));
      attribute = Variable();
    }
  }
}

// Updates the graph's next random stream and its nesting depth for a new node.
void absorb(GraphData& graph, const NodeData& node) {
  for (const Attribute& attribute : node.attributes) {
    if (attribute.kind() != AttributeKind::subgraph) continue;
    const GraphData& inner = *Access::data(attribute.as<Subgraph>()).graph;
    if (inner.nesting >= kMaxNesting) fail("subgraphs are nested more than {} deep", kMaxNesting);
    graph.nesting = std::max(graph.nesting, inner.nesting + 1);
    graph.next_stream = std::max(graph.next_stream, inner.next_stream);
  }
  const bool has_stream = node.op->has(Trait::random) || node.is(builtin::dropout_layer);
  if (has_stream && node.context().attribute("stream").kind() == AttributeKind::integer) {
    const std::int64_t stream = node.context().attribute<std::int64_t>("stream");
    if (stream >= graph.next_stream && !is_keyed(stream)) graph.next_stream = stream + 1;
  }
}

std::string describe_next_node(const GraphData& graph, std::string_view op) {
  return message("{} \"{}\"", op, made_up_name(graph, op, graph.variables.size()));
}

Id build_by_name(GraphData& graph, std::string_view op, const Variables& inputs, const Attributes& attributes) {
  const OpDef& record = op_named(op);
  std::vector<Attribute> all;
  try {
    all = complete_attributes(record, attributes);
  } catch (const Error&) {
    rethrow_within(describe_next_node(graph.innermost(), op));
  }
  return build_node(graph, record, inputs, std::move(all));
}

}  // namespace

Id add_leaf(GraphData& graph, Leaf leaf) {
  require_open(graph);
  if (leaf.name.empty()) {
    leaf.name = made_up_name(graph, to_string(leaf.kind), graph.variables.size());
  } else {
    require_free(graph, leaf.name);
  }
  const Id id = append(graph, Shared(std::move(leaf.name)), pooled(graph, std::move(leaf.facts)), leaf.kind);
  graph.variables.back().cell = std::move(leaf.cell);
  graph.variables.back().captured = leaf.captured;
  return id;
}

Variable add_placeholder(GraphData& graph, TensorType type, std::string name) {
  Leaf leaf{.name = std::move(name), .facts = {.type = std::move(type)}, .kind = VariableKind::placeholder};
  return Access::variable(graph, add_leaf(graph, std::move(leaf)));
}

Variable add_constant(GraphData& graph, const Tensor& value, std::string name) {
  Leaf leaf{.name = std::move(name), .facts = facts_of(value), .kind = VariableKind::constant};
  return Access::variable(graph, add_leaf(graph, std::move(leaf)));
}

Variable add_stored(GraphData& graph, VariableKind kind, Tensor value, std::string name) {
  Leaf leaf{.name = std::move(name), .facts = {.type = value.type()}, .kind = kind};
  const bool is_random_state =
      leaf.name == kRandomStateName && kind == VariableKind::state && leaf.facts.type == TensorType{int64, {2}};
  if (!is_random_state) require_storable_name(leaf.name);
  leaf.cell = std::make_shared<Cell>(std::move(value), is_random_state);
  return Access::variable(graph, add_leaf(graph, std::move(leaf)));
}

Id localize(GraphData& graph, const Variable& variable) {
  const GraphData& home = Access::graph_of(variable);
  if (&home == &graph) return variable.id();
  require_open(home);
  if (!graph.parent) fail("{} belongs to another graph", variable);
  const Id outer = localize(*graph.parent, variable);
  if (const auto found = graph.local_of_outer.find(outer); found != graph.local_of_outer.end()) return found->second;

  const VariableData& source = graph.parent->variables[outer];
  // Short integers are copied, as they may be sizes. Other constants stay outside, where they can be thawed or fed.
  const bool copied = source.kind == VariableKind::constant && may_hold_sizes(source.facts.type);
  Leaf leaf{.name = has_variable(graph, source.name) ? "" : source.name,
            .facts = copied ? source.facts : Facts{.type = source.facts.type, .contents = source.facts.contents},
            .kind = copied ? VariableKind::constant : VariableKind::placeholder,
            .captured = true};
  const Id local = add_leaf(graph, std::move(leaf));
  if (!copied) graph.captures.emplace_back(outer, local);
  graph.local_of_outer.emplace(outer, local);
  return local;
}

Id build_node(GraphData& graph, const OpDef& op, const Variables& inputs, std::vector<Attribute> attributes) {
  GraphData& target = graph.innermost();
  NodeData node{.op = &op,
                .attributes = std::move(attributes),
                .operand_count = static_cast<std::uint32_t>(inputs.size()),
                .origin = target.origin,
                .location = target.location};
  std::optional<Transaction> size_nodes;
  Shared<Facts> recalled;
  std::vector<Facts> results;
  try {
    require_open(target);
    for (const Variable& input : inputs) node.inputs.push_back(localize(target, input));
    for (Attribute& attribute : node.attributes) {
      if (attribute.kind() != AttributeKind::dims || are_symbolic(attribute.as<Dims>())) continue;
      if (!size_nodes) size_nodes.emplace(target);
      attribute = sizes_variable(target, attribute.as<Dims>(), inputs);
    }
    attach_attributes(target, node);
    recalled = recalled_result(target, node);
    if (recalled.get() == nullptr) results = infer_node(target, node);
    absorb(target, node);
  } catch (const Error&) {
    rethrow_within(describe_next_node(target, op.name));
  }
  const auto add_output = [&](Id output) {
    append(target, Shared(made_up_name(target, op.name, target.variables.size())),
           results.empty() ? recalled : shared_result(target, node, results[output]), VariableKind::result);
  };
  const Id id = append(target, std::move(node), std::max<std::size_t>(results.size(), 1), add_output);
  if (!results.empty()) remember_result(target, target.nodes[id]);
  if (size_nodes) size_nodes->commit();
  return id;
}

Variables build_outputs(GraphData& graph, const OpDef& op, const Variables& inputs, std::vector<Attribute> attributes) {
  GraphData& target = graph.innermost();
  const Id node = build_node(target, op, inputs, std::move(attributes));
  return Access::variables(target, target.nodes[node].outputs());
}

Id share_constant(GraphData& graph, const VariableData& constant) {
  require_open(graph);
  graph.variables.push_back(constant);
  graph.variables.back().generation = graph.generation;
  graph.variables.back().captured = false;
  return static_cast<Id>(graph.variables.size() - 1);
}

Id share_node(GraphData& graph, const GraphData& source, const NodeData& node, NodeInputs inputs) {
  require_open(graph);
  absorb(graph, node);
  const auto add_output = [&](Id output) {
    graph.variables.emplace_back(source.variables[node.first_output + output]).generation = graph.generation;
  };
  append(graph,
         {.op = node.op,
          .inputs = std::move(inputs),
          .attributes = node.attributes,
          .operand_count = node.operand_count,
          .origin = graph.origin,
          .location = node.location.file != nullptr ? node.location : graph.location},
         node.output_count, add_output);
  return graph.nodes.back().first_output;
}

std::vector<Attribute> attributes_of(GraphData& graph, const NodeData& node) {
  return node.attributes_with([&](std::size_t input) { return Access::variable(graph, node.inputs[input]); });
}

void set_name(GraphData& graph, Id variable, std::string name) {
  const std::string& stored = graph.variables[variable].name;
  if (name == stored) return;
  require_open(graph);
  if (const auto& cell = graph.variables[variable].cell) {
    if (cell->counts_runs) fail("the random state cannot be renamed");
    require_storable_name(name);
  }
  if (name.empty()) fail("\"{}\" cannot be given an empty name", stored);
  require_free(graph, name);
  const Shared<std::string> shared(std::move(name));
  index_name(graph, *shared, variable);
  forget_name(graph, stored);
  graph.variables[variable].replace_name(shared);
}

void erase_variable(GraphData& graph, Id variable) {
  VariableData& data = graph.variables[variable];
  if (data.erased) return;
  // The memo watches the cells that it has read.
  if (data.cell) graph.memo.reset();
  forget_name(graph, data.name);
  if (!graph.outputs.empty()) std::erase(graph.outputs, variable);
  const std::uint32_t generation = data.generation;
  data = {data.shared_name(), no_facts(), VariableKind::result};
  data.generation = generation;
  data.erased = true;
}

void erase_node(GraphData& graph, Id node) {
  NodeData& data = graph.nodes[node];
  for (const Id output : data.outputs()) erase_variable(graph, output);
  data = {.first_output = data.first_output};
}

void note_location(GraphData& graph, SourceLocation where) {
  if (where.file == nullptr || graph.closed) return;
  note_use(graph);
  graph.innermost().location = where;
}

Transaction::Transaction(GraphData& graph)
    : graph_(graph.innermost().shared_from_this()),
      first_variable_(static_cast<Id>(graph_->variables.size())),
      first_node_(static_cast<Id>(graph_->nodes.size())) {}

Transaction::~Transaction() {
  if (!committed_) roll_back();
}

void Transaction::roll_back() {
  std::erase_if(graph_->optimizer_calls,
                [&](const OptimizerCall& call) { return call.first_variable >= first_variable_; });
  for (Id node = first_node_; node < graph_->nodes.size(); ++node) erase_node(*graph_, node);
  for (Id variable = first_variable_; variable < graph_->variables.size(); ++variable) {
    if (!graph_->variables[variable].captured) erase_variable(*graph_, variable);
  }
}

void Transaction::discard() {
  roll_back();
  committed_ = true;
  // A lambda's graph keeps what it has captured meanwhile.
  if (graph_->parent) return;
  if (graph_->variables.size() == first_variable_) return;
  graph_->nodes.truncate(first_node_);
  graph_->variables.truncate(first_variable_);
  ++graph_->generation;
  graph_->memo.reset();
}

void Transaction::keep(const Variables& results) {
  std::vector<bool> needed(graph_->variables.size() - first_variable_);
  Ids pending;
  const auto need = [&](Id variable) {
    if (variable < first_variable_ || needed[variable - first_variable_]) return;
    needed[variable - first_variable_] = true;
    pending.push_back(variable);
  };
  for (const Variable& result : results) {
    if (result.defined() && &Access::graph_of(result) == graph_.get()) need(result.id());
  }
  while (!pending.empty()) {
    const NodeData* node = graph_->producer(pending.back());
    pending.pop_back();
    if (node == nullptr) continue;
    std::ranges::for_each(node->outputs(), need);
    std::ranges::for_each(node->inputs, need);
  }
  committed_ = true;
  for (Id variable = first_variable_; variable < graph_->variables.size(); ++variable) {
    const VariableData& data = graph_->variables[variable];
    if (needed[variable - first_variable_] || data.erased || data.captured) continue;
    if (data.node != kNoId) {
      erase_node(*graph_, data.node);
    } else if (data.kind == VariableKind::constant) {
      erase_variable(*graph_, variable);
    }
  }
}

OriginScope::OriginScope(GraphData& graph, SourceLocation location, Id origin)
    : graph_(graph),
      outer_location_(std::exchange(graph.location, location)),
      outer_origin_(std::exchange(graph.origin, origin)) {}

OriginScope::~OriginScope() {
  graph_.location = outer_location_;
  graph_.origin = outer_origin_;
}

Variables add_node(const Graph& graph, std::string_view op, const Variables& inputs, const Attributes& attributes,
                   SourceLocation where) {
  GraphData& target = Access::data(graph).innermost();
  note_location(target, where);
  if (has_literals(inputs)) return add_node_with_numbers(graph, op, inputs, attributes);
  const Id node = build_by_name(target, op, inputs, attributes);
  return Access::variables(target, target.nodes[node].outputs());
}

Variable apply_op(std::string_view op, const Variables& inputs, const Attributes& attributes, SourceLocation where) {
  if (inputs.empty()) fail("{}: apply_op needs an input to find the graph; use add_node", op);
  if (has_numbers(inputs)) return apply_op_to_numbers(op, inputs, attributes, where);
  GraphData& target = Access::graph_of(inputs.front()).innermost();
  note_location(target, where);
  const Id node = build_by_name(target, op, inputs, attributes);
  return Access::variable(target, target.nodes[node].first_output);
}

}  // namespace dodiff
