#include "transforms/batch.hpp"

#include <algorithm>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "ops/support/shape_rules.hpp"
#include "transforms/rule_scope.hpp"

namespace dodiff {
namespace {

using BatchedValues = std::vector<Batched>;

Variables variables_of(std::span<const Batched> values) {
  Variables variables;
  variables.reserve(values.size());
  for (const Batched& value : values) variables.push_back(value.variable);
  return variables;
}

bool any_batched(std::span<const Batched> values) { return std::ranges::any_of(values, &Batched::batched); }

TensorType sample_type(const Variable& batched) {
  TensorType type = batched.type();
  if (type.shape == Shape()) fail("{} is given as batched, but has no axis of samples", batched);
  if (type.shape.has_rank()) type.shape = Dims(type.shape.dims().begin() + 1, type.shape.dims().end());
  return type;
}

// The node's attributes, where `inputs` stand for all of its own.
std::vector<Attribute> attributes_reading(const NodeData& node, const Variables& inputs) {
  return node.attributes_with([&](std::size_t input) { return inputs[input]; });
}

Variables copy_reading(GraphData& graph, const NodeData& node, const Variables& inputs) {
  return build_outputs(graph, *node.op, {inputs.begin(), inputs.begin() + node.operand_count},
                       attributes_reading(node, inputs));
}

class NodeBatchContext final : public BatchContext {
 public:
  NodeBatchContext(const BuildContext& node, const Batch& batch, std::span<const Batched> operands, TensorTypes outputs)
      : BatchContext(node, node.graph(), node.inputs()),
        batch_(batch),
        operands_(operands),
        outputs_(std::move(outputs)) {}

  bool batched(std::size_t index) const override { return operand(index).batched; }
  Variable batched_input(std::size_t index) const override { return batch_.spread(operand(index)); }
  Variable size() const override { return ops::as_variable(graph(), batch_.size()); }
  Integers with_batch(const Integers& sizes) const override { return batch_.in_front_of(sizes); }
  BatchedValues vmap(const GraphFunction& function, const BatchedValues& arguments) const override {
    return batch_.map(function, arguments);
  }

  BatchedValues by_rule() const { return op().batch ? op().batch(*this) : BatchedValues(); }

  BatchedValues by_broadcasting() const {
    if (!op().has(Trait::elementwise)) return {};
    int rank = 0;
    for (const Batched& value : operands_) rank = std::max(rank, value.variable.rank() - (value.batched ? 1 : 0));
    Variables aligned;
    for (std::size_t i = 0; i < operands_.size(); ++i) aligned.push_back(ops::aligned_input(*this, i, rank));
    const Variables outputs = add_node(graph(), op().name, aligned, attributes());
    return {outputs.begin(), outputs.end()};
  }

  BatchedValues by_decomposition() const {
    if (!op().decompose) return {};
    return vmap([this](const Variables& sample) { return op().decompose({*this, graph(), sample}); },
                {operands_.begin(), operands_.end()});
  }

  // An op that treats the positions of its first axis separately can take the samples as more of those.
  BatchedValues by_axis_map() const {
    if (!op().map_axis) return {};
    std::vector<Facts> facts;
    for (const Batched& value : operands_) {
      facts.push_back({.type = value.batched ? sample_type(value.variable) : value.variable.type()});
    }
    std::vector<const Facts*> sample;
    sample.reserve(facts.size());
    for (const Facts& each : facts) sample.push_back(&each);
    const auto leader =
        static_cast<std::size_t>(std::ranges::find(operands_, true, &Batched::batched) - operands_.begin());
    if (facts[leader].type.shape.rank() == 0) return {};
    const std::optional<AxisMap> map = op().map_axis({{*this, sample}, outputs_, leader, 0});
    if (!map || !map->shape_attribute.empty() || map->outputs != Sizes(outputs_.size(), 0) ||
        !std::ranges::equal(map->inputs, operands_, [](std::int64_t axis, const Batched& value) {
          return axis == 0 || (axis == AxisMap::kWhole && !value.batched);
        })) {
      return {};
    }
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      // A size that may turn out to be 1 would be broadcast in each sample, but not once the samples are merged.
      const bool is_split = i != leader && map->inputs[i] == 0;
      if (is_split && !provably_equal(facts[i].type.shape[0], facts[leader].type.shape[0])) return {};
    }
    Variables merged;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      merged.push_back(map->inputs[i] == 0 ? ops::merge_leading_axes(batched_input(i)) : input(i));
    }
    BatchedValues results;
    for (const Variable& result : add_node(graph(), op().name, merged, attributes())) {
      results.emplace_back(ops::split_leading_axis(result, input(leader)));
    }
    return results;
  }

 private:
  const Batched& operand(std::size_t index) const {
    if (index >= operands_.size()) fail("its batching rule asks for input {} of {}", index, operands_.size());
    return operands_[index];
  }

  const Batch& batch_;
  std::span<const Batched> operands_;
  TensorTypes outputs_;  // of one sample
};

// Nothing if the op has no way to do the batch at once.
BatchedValues without_loop(const Batch& batch, GraphData& graph, const NodeData& node, const BatchedValues& inputs) {
  if (any_batched(std::span(inputs).subspan(node.operand_count))) return {};
  const std::span<const Batched> operands = std::span(inputs).first(node.operand_count);
  const Variables variables = variables_of(operands);
  const std::vector<Attribute> attributes = attributes_reading(node, variables_of(inputs));
  TensorTypes types;
  for (const Id output : node.outputs()) types.push_back(graph.type(output));
  const NodeBatchContext context({{*node.op, attributes}, Access::graph(graph), variables}, batch, operands,
                                 std::move(types));
  for (const auto way : {&NodeBatchContext::by_rule, &NodeBatchContext::by_broadcasting,
                         &NodeBatchContext::by_decomposition, &NodeBatchContext::by_axis_map}) {
    try {
      BatchedValues outputs = (context.*way)();
      if (!outputs.empty()) return outputs;
    } catch (const NotYetKnown&) {
      continue;  // that way needs a rank or a size that only a run gives
    }
  }
  return {};
}

BatchedValues with_loop(GraphData& graph, const NodeData& node, const BatchedValues& inputs) {
  if (node.is(builtin::scan) && node.context().attribute("sequences") == Attribute(0) &&
      node.context().attribute("carries") != Attribute(node.output_count)) {
    fail("each sample would stack its own number of rows; use a while_loop with max_iterations");
  }
  Variables sequences;
  for (const Batched& input : inputs) {
    if (input.batched) sequences.push_back(input.variable);
  }
  const ScanBody body = [&](const Variables& /*carries*/, const Variables& slices) -> ScanResult {
    Variables sample;
    auto slice = slices.begin();
    for (const Batched& input : inputs) sample.push_back(input.batched ? *slice++ : input.variable);
    return {.outputs = copy_reading(graph, node, sample)};
  };
  const Variables outputs = scan(body, {}, sequences).outputs;
  return {outputs.begin(), outputs.end()};
}

void check_outputs(const GraphData& graph, const NodeData& node, const BatchedValues& outputs) {
  if (outputs.size() != node.output_count) {
    fail("its batching rule gives {} results, not {}", outputs.size(), node.output_count);
  }
  for (const Id output : node.outputs()) {
    const auto& [variable, batched] = outputs[output - node.first_output];
    const bool lacks_axis = batched && variable.shape() == Shape();
    const TensorType type = batched && !lacks_axis ? sample_type(variable) : variable.type();
    if (lacks_axis || type.dtype != graph.type(output).dtype ||
        provably_different(type.shape, graph.type(output).shape)) {
      fail("its batching rule gives {}, where one sample has {}", variable, graph.type(output));
    }
  }
}

BatchedValues batch_node(const Batch& batch, Place place, const BatchedValues& inputs) {
  GraphData& graph = *place.graph;
  const NodeData& node = graph.nodes[place.id];
  try {
    const RuleScope scope(place, RuleScope::Kind::stand_in);
    BatchedValues outputs;
    if (!any_batched(inputs)) {
      for (const Variable& copy : copy_reading(graph, node, variables_of(inputs))) outputs.emplace_back(copy, false);
      return outputs;
    }
    outputs = without_loop(batch, graph, node, inputs);
    if (outputs.empty()) outputs = with_loop(graph, node, inputs);
    check_outputs(graph, node, outputs);
    return outputs;
  } catch (const Error&) {
    rethrow_within("cannot batch " + describe_node(graph, node));
  }
}

// Rebuilds `results` with the batched `values` in place of the placeholders `samples`, which were added at `since`.
BatchedValues substitute(const Batch& batch, const Variables& results, const Variables& samples,
                         const Variables& values, Place since) {
  const Region region(results, samples, {.since = since});
  BatchedValues slots(region.slot_count(), Variable());
  const auto stand_in = [&](const Variable& variable) {
    const auto slot = region.slot(variable);
    return slot ? slots[*slot] : Batched(variable, false);
  };
  const auto bind = [&](const Variable& variable, const Batched& value) {
    if (const auto slot = region.slot(variable)) slots[*slot] = value;
  };
  for (std::size_t i = 0; i < samples.size(); ++i) bind(samples[i], values[i]);
  for (const Place place : region.nodes()) {
    const NodeData& node = place.graph->nodes[place.id];
    BatchedValues inputs;
    for (const Id input : node.inputs) inputs.push_back(stand_in(Access::variable(*place.graph, input)));
    const BatchedValues outputs = batch_node(batch, place, inputs);
    for (const Id id : node.outputs()) bind(Access::variable(*place.graph, id), outputs[id - node.first_output]);
  }
  BatchedValues batched;
  for (const Variable& result : results) batched.push_back(stand_in(result));
  return batched;
}

}  // namespace

Batch::Batch(const Variable& like) : graph_(like.graph()) {
  const Shape shape = like.shape();
  size_ = shape.has_rank() && shape[0].is_static() ? Integers(shape[0].size()) : Integers(ops::size_along(like, 0));
}

Integers Batch::in_front_of(const Integers& sizes) const { return ops::joined(graph_, size_, sizes); }

Variable Batch::spread(const Batched& value) const {
  return value.batched ? value.variable : broadcast_to(value.variable, in_front_of(ops::sizes_of(value.variable)));
}

std::vector<Batched> Batch::map(const GraphFunction& function, const std::vector<Batched>& arguments) const {
  GraphData& graph = Access::data(graph_).innermost();
  Transaction transaction(graph);
  const Place start = next_place(graph);
  Variables one_sample;
  Variables samples;
  Variables values;
  for (const auto& [variable, batched] : arguments) {
    one_sample.push_back(batched ? add_placeholder(graph, sample_type(variable)) : variable);
    if (!batched) continue;
    samples.push_back(one_sample.back());
    values.push_back(variable);
  }
  const Variables results = function(one_sample);
  require_readable(graph, results);
  BatchedValues batched = substitute(*this, results, samples, values, start);
  transaction.keep(variables_of(batched));
  for (const Variable& sample : samples) erase_variable(graph, sample.id());
  return batched;
}

}  // namespace dodiff
