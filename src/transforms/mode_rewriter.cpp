#include "transforms/mode_rewriter.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "dodiff/ops/logic.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/keyed_streams.hpp"
#include "ops/control/branches.hpp"
#include "ops/control/loops.hpp"
#include "ops/nn/layers.hpp"

namespace dodiff {
namespace {

using ops::chained;
using ops::range_of;
using ops::rest_of;

bool is_set_to_training(const NodeData& node) { return node.context().attribute<bool>("training"); }

bool has_changed_input(Replay& replay, const NodeData& node) {
  return &replay.source() != &replay.target() ||
         std::ranges::any_of(node.inputs, [&](Id input) { return replay.is_bound(input); });
}

// Adds the nodes of a subgraph, given its arguments and the running statistics so far. It returns the subgraph's
// results, followed by the statistics that it leaves.
using Body = std::function<Variables(const Subgraph&, const Variables& arguments, const Variables& statistics)>;

// Each function below builds a control-flow node again from `body`, and returns its results followed by the statistics.
// Whatever does not change inside the node reaches `body` as the outer variable itself.

Variables rebuild_cond(const BuildContext& op, const Body& body, const Variables& statistics) {
  const auto& first = op.attribute<Subgraph>("then");
  const std::size_t count = ops::input_count(first);
  const std::function<Variables()> taken = [&] { return body(first, range_of(op.inputs(), 1, count), statistics); };
  const std::function<Variables()> other = [&] {
    return body(op.attribute<Subgraph>("else"), rest_of(op.inputs(), 1 + count), statistics);
  };
  const Tensor& known = Access::data(op.input(0)).facts.value;
  if (known.defined()) return known.item<bool>() ? taken() : other();
  return ops::add_cond(op.input(0), taken, other);
}

Variables rebuild_scan(const BuildContext& op, const Body& body, const Variables& statistics) {
  const ops::Scan loop = ops::Scan::of(op);
  const std::size_t carries = loop.carries.size();
  const std::size_t results = ops::output_count(loop.body);
  ops::Scan wider = loop;
  wider.carries = chained(loop.carries, statistics);
  const auto step = [&](const Variables& current, const Variables& slices, const Variable& index) {
    const Variables arguments =
        chained(chained(chained({index}, range_of(current, 0, carries)), slices), loop.invariants);
    const Variables all = body(loop.body, arguments, rest_of(current, carries));
    return ScanResult{.carries = chained(range_of(all, 0, carries), rest_of(all, results)),
                      .outputs = range_of(all, carries, results - carries)};
  };
  const ScanResult result = wider.with_body(step).add();
  return chained(chained(range_of(result.carries, 0, carries), result.outputs), rest_of(result.carries, carries));
}

Variables rebuild_while(const BuildContext& op, const Body& body, const Variables& statistics) {
  const ops::While loop = ops::While::of(op);
  const std::size_t carries = loop.carries.size();
  ops::While wider = loop;
  wider.carries = chained(loop.carries, statistics);
  const auto run = [&](const Subgraph& part, const Variables& invariants, const Variables& current,
                       const Variable& index) {
    return body(part, chained(chained({index}, range_of(current, 0, carries)), invariants), rest_of(current, carries));
  };
  const auto test = [&](const Variables& current, const Variable& index) {
    return range_of(run(loop.condition, loop.condition_invariants, current, index), 0, 1);
  };
  const auto step = [&](const Variables& current, const Variable& index) {
    return run(loop.body, loop.body_invariants, current, index);
  };
  Variables results = wider.with_functions(test, step).add();
  // The number of trips comes before the statistics.
  std::rotate(results.begin() + static_cast<std::ptrdiff_t>(carries), results.end() - 1, results.end());
  return results;
}

Variables rebuild_custom_gradient(const BuildContext& op, const Body& body, const Variables& statistics) {
  const auto& forward = op.attribute<Subgraph>("body");
  const auto& backward = op.attribute<Subgraph>("gradient");
  const std::size_t count = ops::output_count(backward);
  const std::size_t results = ops::output_count(forward);
  const auto function = [&](const Variables& arguments) {
    return body(forward, chained(arguments, range_of(op.inputs(), count, ops::input_count(forward) - count)),
                statistics);
  };
  const auto gradient = [&](const Variables& arguments, const Variables& outputs, const Variables& cotangents) {
    const Variables given =
        chained(chained(arguments, range_of(outputs, 0, results)), range_of(cotangents, 0, results));
    return range_of(body(backward, chained(given, rest_of(op.inputs(), ops::input_count(forward))), statistics), 0,
                    count);
  };
  return custom_gradient(function, gradient, range_of(op.inputs(), 0, count));
}

// Any other op keeps its inputs and results, so no running statistics can pass through it.
Variables rebuild_subgraphs(const BuildContext& op, const Body& body, const Variables& statistics) {
  const auto may_be_statistic = [](const Variable& x) {
    return x.kind() == VariableKind::state && is_floating(x.dtype());
  };
  bool is_refused = !statistics.empty() || std::ranges::any_of(op.inputs(), may_be_statistic);
  Attributes attributes = op.attributes();
  for (auto& [name, attribute] : attributes) {
    if (is_refused || attribute.kind() != AttributeKind::subgraph) continue;
    const Subgraph subgraph = attribute.as<Subgraph>();
    const Closure copy = trace_subgraph(op.graph(), ops::types_of(subgraph.inputs()),
                                        [&](const Variables& arguments) { return body(subgraph, arguments, {}); });
    is_refused = !copy.captures.empty();
    attribute = copy.subgraph;
  }
  if (is_refused) fail("the mode of the layers inside it cannot be set; use the dropout and batch norm ops there");
  return add_node(op.graph(), op.op().name, op.inputs(), attributes);
}

Variables rebuild(const BuildContext& op, const Body& body, const Variables& statistics) {
  const auto is = [&](const BuiltinOp& builtin) { return &op.op() == &builtin.record(); };
  const auto block = [&](std::size_t first) {
    return body(op.attribute<Subgraph>("body"), rest_of(op.inputs(), first), statistics);
  };
  if (is(builtin::cond)) return rebuild_cond(op, body, statistics);
  if (is(builtin::scan)) return rebuild_scan(op, body, statistics);
  if (is(builtin::while_loop)) return rebuild_while(op, body, statistics);
  if (is(builtin::custom_gradient)) return rebuild_custom_gradient(op, body, statistics);
  if (is(builtin::checkpoint)) return checkpoint([&](const Variables& /*unused*/) { return block(0); }, {op.input(0)});
  if (is(builtin::counted_block)) return ops::counted_block(op.input(0), [&] { return block(1); });
  return rebuild_subgraphs(op, body, statistics);
}

}  // namespace

bool LayerFinder::operator()(const NodeData& node) {
  if (node.is(builtin::dropout_layer) || node.is(builtin::batch_norm_layer) || node.is(builtin::batch_norm_mode))
    return true;
  return std::ranges::any_of(node.attributes, [&](const Attribute& attribute) {
    if (attribute.kind() != AttributeKind::subgraph) return false;
    const SubgraphData& body = Access::data(attribute.as<Subgraph>());
    if (const auto found = known_.find(&body); found != known_.end()) return found->second;
    const bool has = std::ranges::any_of(body.order, [&](Id inner) { return (*this)(body.graph->nodes[inner]); });
    known_.emplace(&body, has);
    return has;
  });
}

ModeRewriter::ModeRewriter(GraphData& graph, Settings settings)
    : graph_(graph), settings_(std::move(settings)), replay_(graph, graph, true) {}

void ModeRewriter::visit(Id node, bool learns) {
  try {
    visit(replay_, node, {.learns = learns, .is_forward = true});
  } catch (const Error&) {
    rethrow_within(describe_node(graph_, graph_.nodes[node]));
  }
}

void ModeRewriter::visit(Replay& replay, Id id, Role role) {
  const NodeData& node = replay.source().nodes[id];
  // A derivative may run a forward layer again, which must not count twice.
  role.is_forward = role.is_forward && node.origin == kNoId;
  const bool passes_on = node.is(builtin::after) || node.is(builtin::identity) || node.is(builtin::cast);
  const bool is_changed = has_changed_input(replay, node);
  const bool has_layers = has_layers_(node);
  if (!is_changed && !has_layers && !passes_on) return;

  const Variables inputs = replay[node.operands()];
  // A node that reads a given variable must go on reading it.
  for (const Id output : node.outputs()) {
    if (&replay == &replay_ && settings_.given.contains(output)) replay.bind(output, Access::variable(graph_, output));
  }
  Variables results;
  if (node.is(builtin::dropout_layer)) {
    results = rewrite_dropout(replay, id, inputs);
  } else if (node.is(builtin::batch_norm_layer)) {
    results = rewrite_batch_norm(replay, id, inputs, role);
  } else if (node.is(builtin::batch_norm_mode)) {
    results = rewrite_mode(replay, id, inputs, role);
  } else if (has_layers || (node.is(builtin::cond) && Access::data(inputs[0]).facts.value.defined())) {
    results = rewrite_control_flow(replay, id, inputs, role);
  } else if (is_changed) {
    replay.copy_node(id);
  }
  if (!results.empty()) replay.bind_outputs(node, results);
  if (passes_on) note_source(replay[node.first_output], inputs[0]);
}

Variables ModeRewriter::inline_body(const Subgraph& subgraph, const Variables& arguments, Role role) {
  const SubgraphData& body = Access::data(subgraph);
  Replay replay(*body.graph, graph_, graph_.open_child != nullptr);
  replay.bind(body.inputs, arguments);
  for (const Id node : body.order) visit(replay, node, role);
  return replay[body.outputs];
}

Variables ModeRewriter::copy_in_mode(Replay& replay, Id id, const Variables& inputs, bool training) {
  const NodeData& node = replay.source().nodes[id];
  if (training == is_set_to_training(node) && !has_changed_input(replay, node)) return {};
  std::vector<Attribute> attributes = replay.attributes(node);
  attributes[attribute_index(*node.op, "training")] = training;
  return replay.copy_node(id, inputs, std::move(attributes));
}

Variables ModeRewriter::rewrite_dropout(Replay& replay, Id id, const Variables& inputs) {
  const NodeData& node = replay.source().nodes[id];
  if (settings_.goal == Goal::inference) return {inputs[0]};
  if (settings_.goal == Goal::unchanged || is_set_to_training(node)) {
    return copy_in_mode(replay, id, inputs, is_set_to_training(node));
  }
  std::vector<Attribute> attributes = replay.attributes(node);
  attributes[attribute_index(*node.op, "training")] = true;
  const auto stream = node.context().attribute<std::int64_t>("stream");
  if (settings_.taken_streams.contains(stream) && !is_keyed(stream)) {
    // A layer and its derivatives have one stream, and so get the same new one.
    const auto [entry, is_new] = new_streams_.try_emplace(stream);
    if (is_new) entry->second = graph_.outermost().next_stream++;
    attributes[attribute_index(*node.op, "stream")] = entry->second;
  }
  return replay.copy_node(id, inputs, std::move(attributes));
}

bool ModeRewriter::trains(const NodeData& node, std::span<const Variable> stored) const {
  const GraphData& root = graph_.outermost();
  const auto is = [&](const Variable& variable, VariableKind kind) {
    const Id source = source_of(variable);
    return source == kNoId ? variable.kind() == kind : root.variables[source].kind == kind;
  };
  const auto is_fixed = [&](const Variable& variable) { return is(variable, VariableKind::constant); };
  const auto is_frozen = [&](const Variable& variable) { return settings_.frozen.contains(source_of(variable)); };
  // One that is computed from others may depend on any parameter.
  const auto is_updated = [&](const Variable& variable) {
    return settings_.updated.contains(source_of(variable)) || is(variable, VariableKind::result) ||
           (source_of(variable) == kNoId && !is_fixed(variable));
  };
  const std::span<const Variable> affine = stored.first(2);
  const bool has_statistics = is(stored[2], VariableKind::state) && is(stored[3], VariableKind::state);
  switch (settings_.goal) {
    case Goal::inference: return false;
    case Goal::training: return is_set_to_training(node) || (has_statistics && !std::ranges::all_of(affine, is_fixed));
    case Goal::step:
      if (std::ranges::any_of(affine, is_updated)) return has_statistics || is_set_to_training(node);
      return is_set_to_training(node) && std::ranges::none_of(affine, is_frozen);
    case Goal::unchanged: break;
  }
  return is_set_to_training(node);
}

Variables ModeRewriter::rewrite_batch_norm(Replay& replay, Id id, const Variables& inputs, Role role) {
  const NodeData& node = replay.source().nodes[id];
  const Graph graph = Access::graph(graph_);
  if (settings_.goal == Goal::inference) {
    std::vector<Attribute> attributes = replay.attributes(node);
    attributes[attribute_index(*node.op, "training")] = false;
    const OriginScope scope(graph_.innermost(), node.location, graph_.innermost().origin);
    return node.op->decompose({{*node.op, attributes}, graph, inputs});
  }
  const bool training = trains(node, std::span(inputs).subspan(kNormScale));
  Variables results = copy_in_mode(replay, id, inputs, training);
  const Variables outputs = results.empty() ? Access::variables(graph_, node.outputs()) : results;
  note_source(outputs[1], inputs[kNormMean]);
  note_source(outputs[2], inputs[kNormVariance]);
  const Id mean = statistic_of(inputs[kNormMean]);
  const Id variance = statistic_of(inputs[kNormVariance]);
  if (!training || !role.learns || !role.is_forward || mean == kNoId || variance == kNoId) return results;

  // A shared layer takes the statistics as its earlier use has left them. The plan computes the batch's own only once.
  Variables chained_inputs = inputs;
  chained_inputs[kNormMean] = latest(mean);
  chained_inputs[kNormVariance] = latest(variance);
  const Variables next = are_same(chained_inputs, inputs)
                             ? outputs
                             : add_node(graph, node.op->name, chained_inputs, outputs[0].node().attributes());
  latest_.insert_or_assign(mean, cast(next[1], latest(mean).dtype()));
  latest_.insert_or_assign(variance, cast(next[2], latest(variance).dtype()));
  collected_.insert({mean, variance});
  return results;
}

Variables ModeRewriter::rewrite_mode(Replay& replay, Id id, const Variables& inputs, Role role) {
  const bool training = trains(replay.source().nodes[id], inputs);
  if (settings_.goal == Goal::training || settings_.goal == Goal::unchanged) {
    return copy_in_mode(replay, id, inputs, training);
  }
  const Id mean = statistic_of(inputs[kNormMean - 1]);
  if (training && role.learns && mean != kNoId) differentiated_.insert(mean);
  return {add_constant(graph_.innermost(), Tensor::scalar(training))};
}

Variables ModeRewriter::rewrite_control_flow(Replay& replay, Id id, const Variables& inputs, Role role) {
  const NodeData& node = replay.source().nodes[id];
  // Any state that the node reads may be a running statistic. Those that turn out not to be are not updated.
  std::set<Id> passed;
  if (role.learns && role.is_forward) {
    for (const Variable& input : inputs) passed.insert(statistic_of(input));
    passed.erase(kNoId);
  }
  Variables before;
  for (const Id statistic : passed) before.push_back(latest(statistic));
  const auto store = [&](const Variables& values) {
    for (std::size_t i = 0; const Id statistic : passed) latest_.insert_or_assign(statistic, values[i++]);
  };
  const Body body = [&](const Subgraph& subgraph, const Variables& arguments, const Variables& statistics) {
    store(statistics);
    Variables results = inline_body(subgraph, arguments, role);
    for (const Id statistic : passed) results.push_back(latest(statistic));
    return results;
  };
  GraphData& target = graph_.innermost();
  const OriginScope scope(target, node.location, &replay == &replay_ ? node.origin : target.origin);
  const std::vector<Attribute> attributes = replay.attributes(node);
  const Variables results = rebuild({{*node.op, attributes}, Access::graph(graph_), inputs}, body, before);
  store(rest_of(results, node.output_count));
  return range_of(results, 0, node.output_count);
}

Id ModeRewriter::source_of(const Variable& variable) const {
  GraphData& home = Access::graph_of(variable);
  if (const auto found = sources_.find({&home, variable.id()}); found != sources_.end()) return found->second.second;
  return &home == &graph_.outermost() ? variable.id() : kNoId;
}

void ModeRewriter::note_source(const Variable& variable, const Variable& passed) {
  const Id source = source_of(passed);
  if (source == kNoId || graph_.outermost().variables[source].kind == VariableKind::result) return;
  sources_.try_emplace({&Access::graph_of(variable), variable.id()}, variable, source);
}

Id ModeRewriter::statistic_of(const Variable& variable) const {
  const Id source = source_of(variable);
  if (source == kNoId || settings_.updated.contains(source) || settings_.given.contains(source)) return kNoId;
  const VariableData& data = graph_.outermost().variables[source];
  return data.kind == VariableKind::state && is_floating(data.facts.type.dtype) ? source : kNoId;
}

Variable ModeRewriter::latest(Id statistic) const {
  const auto found = latest_.find(statistic);
  return found != latest_.end() ? found->second : Access::variable(graph_.outermost(), statistic);
}

Updates ModeRewriter::statistics() const {
  Updates updates;
  for (const Id statistic : collected_) {
    updates.push_back({.target = Access::variable(graph_.outermost(), statistic), .value = latest(statistic)});
  }
  return updates;
}

Ids ModeRewriter::missing_statistics() const {
  Ids missing;
  std::ranges::set_difference(differentiated_, collected_, std::back_inserter(missing));
  return missing;
}

void ModeRewriter::close_statistics() { settings_.updated.insert(collected_.begin(), collected_.end()); }

}  // namespace dodiff
