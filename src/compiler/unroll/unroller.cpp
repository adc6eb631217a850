#include "compiler/unroll/unroller.hpp"

#include <algorithm>
#include <queue>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "compiler/parallel/shard_rules.hpp"
#include "compiler/tuning.hpp"
#include "graph/traversal.hpp"

namespace dodiff::compiler {
namespace {

// The function's nodes, in an order in which a node that can change its input in place follows the other readers of
// that input, wherever it does not have to precede them.
Ids readers_before_writers(const SubgraphData& function) {
  const GraphData& graph = *function.graph;
  const auto may_write = [&](Id id) { return is_scatter(graph.nodes[id]) || is_control(graph.nodes[id]); };
  if (std::ranges::none_of(function.order, may_write)) return function.order;
  std::vector<Ids> readers(graph.variables.size());  // by their positions in the order
  std::vector<std::size_t> missing(function.order.size());
  for (Id position = 0; position < function.order.size(); ++position) {
    for (const Id input : graph.nodes[function.order[position]].inputs) {
      if (graph.producer(input) == nullptr) continue;
      readers[input].push_back(position);
      ++missing[position];
    }
  }
  // Every other node that is ready goes before any writer.
  std::priority_queue<std::pair<bool, Id>, std::vector<std::pair<bool, Id>>, std::greater<>> ready;
  const auto offer = [&](Id position) {
    if (missing[position] == 0) ready.emplace(may_write(function.order[position]), position);
  };
  for (Id position = 0; position < function.order.size(); ++position) offer(position);
  Ids order;
  while (!ready.empty()) {
    order.push_back(function.order[ready.top().second]);
    ready.pop();
    for (const Id output : graph.nodes[order.back()].outputs()) {
      for (const Id reader : readers[output]) {
        --missing[reader];
        offer(reader);
      }
    }
  }
  return order;
}

}  // namespace

bool is_gather(const NodeData& node) { return node.is_any_of(builtin::gather, builtin::gather_elements); }

bool is_control(const NodeData& node) { return node.is_any_of(builtin::scan, builtin::while_loop, builtin::cond); }

// The arrays of one subgraph's variables, each kept until its last reader.
class Unroller::Body {
 public:
  Body(Unroller& unroller, const SubgraphData& function, std::vector<Array> arguments, std::span<const Array> targets)
      : unroller_(unroller),
        function_(function),
        graph_(*function.graph),
        reads_(count_reads(function)),
        places_(graph_.variables.size(), kNoId) {
    for (std::size_t i = 0; i < targets.size(); ++i) targets_.emplace(function.outputs[i], &targets[i]);
    for (std::size_t i = 0; i < arguments.size(); ++i) define(function.inputs[i], std::move(arguments[i]));
    for (const Id id : readers_before_writers(function)) add(graph_.nodes[id]);
    // Only constants are still to be written.
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (reads_[function.outputs[i]] > 0) array_of(function.outputs[i]);
    }
  }

  std::vector<Array> results() {
    std::vector<Array> results;
    results.reserve(function_.outputs.size());
    for (const Id output : function_.outputs) {
      Array& result = results.emplace_back(array_of(output));
      if (--reads_[output] > 0 && result.right == Array::Right::owned) result.right = Array::Right::borrowed;
    }
    return results;
  }

 private:
  void define(Id variable, Array array) {
    if (is_half(array.dtype)) throw CannotUnroll();
    if (free_.empty()) {
      free_.push_back(static_cast<Id>(arrays_.size()));
      arrays_.emplace_back();
    }
    places_[variable] = free_.back();
    free_.pop_back();
    Array& kept = arrays_[places_[variable]] = std::move(array);
    for (auto [target, end] = targets_.equal_range(variable); target != end; ++target) {
      // What lies in a result's memory must stay there.
      if (kept.memory == target->second->memory) kept.right = Array::Right::borrowed;
      unroller_.arrays_.copy(kept, *target->second);
      --reads_[variable];
    }
  }

  Array& array_of(Id variable) {
    if (places_[variable] == kNoId) {
      const Tensor& value = graph_.variables[variable].facts.value;
      define(variable, {.dtype = value.dtype(), .sizes = value.shape(), .constant = value});
    }
    return arrays_[places_[variable]];
  }

  void release_if_dead(Id variable) {
    if (reads_[variable] == 0 && places_[variable] != kNoId) free_.push_back(std::exchange(places_[variable], kNoId));
  }

  void add(const NodeData& node) {
    const auto is_static = [&](Id output) { return graph_.type(output).shape.is_static(); };
    if (node.has_variable_attributes() || !std::ranges::all_of(node.outputs(), is_static)) throw CannotUnroll();
    Site site{.graph = graph_, .node = node, .inputs = {}, .is_last = {}, .targets = targets_};
    site.inputs.reserve(node.inputs.size());
    for (const Id input : node.inputs) site.inputs.push_back(&array_of(input));
    for (const Id input : node.inputs) --reads_[input];
    for (const Id input : node.inputs) site.is_last.push_back(reads_[input] == 0);
    unroller_.open_.push_back(&site);
    std::vector<Array> results;
    try {
      results = unroller_.add_node(site);
    } catch (const Error&) {
      rethrow_within(describe_node(graph_, node));
    }
    unroller_.open_.pop_back();
    for (const Id input : node.inputs) release_if_dead(input);
    for (const Id output : node.outputs()) {
      define(output, std::move(results[output - node.first_output]));
      release_if_dead(output);
    }
  }

  Unroller& unroller_;
  const SubgraphData& function_;
  const GraphData& graph_;
  std::vector<std::uint32_t> reads_;  // by variable: those that are still to come
  Ids places_;                        // by variable: its place among the arrays
  std::deque<Array> arrays_;
  Ids free_;
  std::unordered_multimap<Id, const Array*> targets_;
};

Unroller::Unroller(codegen::Builder& code)
    : code_(code), typed_(code, [this] { return describe(); }), arrays_(code, typed_) {}

std::vector<Array> Unroller::run(const SubgraphData& function, std::vector<Array> arguments) {
  return Body(*this, function, std::move(arguments), {}).results();
}

void Unroller::run_into(const SubgraphData& function, std::vector<Array> arguments, std::span<const Array> targets) {
  const Body body(*this, function, std::move(arguments), targets);
}

std::string Unroller::describe() const {
  std::vector<std::string> nodes;
  nodes.reserve(open_.size());
  for (const Site* site : open_) nodes.push_back(describe_node(site->graph, site->node));
  return join(nodes, ": ");
}

Array Unroller::handed_over(const Site& site, std::size_t input, std::span<Array* const> group) {
  Array array = *site.inputs[input];
  if (array.right == Array::Right::owned && (!site.is_last[input] || std::ranges::count(group, site.inputs[input]) > 1))
    array.right = Array::Right::borrowed;
  return array;
}

Array Unroller::room_for(const Site& site, std::size_t output) {
  const auto target = site.targets.find(site.node.first_output + static_cast<Id>(output));
  if (target != site.targets.end()) return *target->second;
  return arrays_.fresh(site.output_type(output).dtype, site.output_type(output).shape.sizes());
}

std::vector<Array> Unroller::add_node(Site& site) {
  const NodeData& node = site.node;
  if (node.has_subgraph() && code_.lanes() > 1) throw CannotUnroll();
  if (node.is(builtin::scan)) return add_scan(site);
  if (node.is(builtin::while_loop)) return add_while(site);
  if (node.is(builtin::cond)) return add_cond(site);
  if (node.has_subgraph()) throw CannotUnroll();
  const auto only = [](Array array) {
    std::vector<Array> results;
    results.push_back(std::move(array));
    return results;
  };
  if (node.op->view) return only(add_view(site));

  const TensorType& type = site.output_type();
  const std::int64_t count = type.shape.element_count().size();
  const bool has_elements =
      count > 0 && std::ranges::all_of(site.inputs, [](Array* input) { return input->count() > 0; });
  if (node.op->loop && has_elements) return only(add_elementwise(site));
  if (is_gather(node) && has_elements) return only(add_gather(site));
  if (is_scatter(node) && has_elements) return only(add_scatter(site));
  const double most_products = code_.lanes() > 1 ? tuning::kMostLaneProducts : tuning::kMostUnrolledProducts;
  if (node.op->unroll && node.output_count == 1 && count > 0 && multiply_adds(site.graph, node) <= most_products &&
      (has_elements || node.is(builtin::concatenate))) {
    if (count > tuning::kMostUnrolledElements * std::ssize(node.inputs) && code_.lanes() == 1) throw CannotUnroll();
    std::vector<Registers> inputs;
    inputs.reserve(site.inputs.size());
    for (Array* input : site.inputs) inputs.push_back(arrays_.elements(*input));
    Registers elements = apply_rule(site, inputs);
    if (!elements.empty()) {
      if (std::ssize(elements) != count) fail("its unroll rule gives {} elements for {}", elements.size(), type);
      return only({.dtype = type.dtype, .sizes = type.shape.sizes(), .elements = std::move(elements)});
    }
  }
  return call_kernel(site);
}

}  // namespace dodiff::compiler
