#include "ops/control/sparse_sums.hpp"

#include <algorithm>
#include <unordered_map>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/producers.hpp"
#include "ops/control/nested.hpp"
#include "ops/support/shape_rules.hpp"
#include "ops/support/size.hpp"

// A chain is a line of nodes that each add something to the one before, which nothing else reads. If it starts at
// zeros, then a + chain(zeros) is chain(a), and `a` is called the chain's base.
namespace dodiff::ops {
namespace {

// The place, among a slice_bp's bounds, of an axis of which it fills only a small part.
std::optional<std::size_t> narrow_bound(const GraphData& graph, const NodeData& node) {
  // The gradients of wider slices are better joined by a concatenation.
  constexpr std::int64_t kLeastParts = 64;
  const OpContext op = node.context();
  const Shape& whole = graph.type(node.first_output).shape;
  const std::optional<Sizes> starts = literal(op.attribute("starts"));
  const std::optional<Sizes> stops = literal(op.attribute("stops"));
  const std::optional<Sizes> axes = literal(op.attribute("axes"));
  const std::optional<Sizes> steps = literal(op.attribute("steps"));
  if (!starts || !stops || !axes || !steps || !whole.has_rank()) return std::nullopt;
  for (std::size_t i = 0; i < starts->size(); ++i) {
    const std::int64_t start = (*starts)[i];
    const std::int64_t stop = start < 0 ? std::min<std::int64_t>((*stops)[i], 0) : (*stops)[i];
    const Dim size = whole[axes->empty() ? static_cast<std::int64_t>(i) : (*axes)[i]];
    const std::int64_t most = size.is_static() ? size.size() / kLeastParts : kLeastParts;
    const bool is_bounded = start < 0 ? start >= -(std::int64_t{1} << 40) : stop >= 0;
    if ((steps->empty() || (*steps)[i] == 1) && is_bounded && stop > start && stop - start <= most) return i;
  }
  return std::nullopt;
}

// base + slice_bp(part), as a scatter along the narrow axis.
Variable add_to_slice(const Variable& base, const Variable& part, const OpContext& op, std::size_t bound) {
  Sizes starts = op.attribute<Sizes>("starts");
  Sizes stops = op.attribute<Sizes>("stops");
  const auto& axes = op.attribute<Sizes>("axes");
  const std::int64_t axis = axes.empty() ? static_cast<std::int64_t>(bound) : axes[bound];
  const Size first = starts[bound] >= 0 ? Size(starts[bound]) : greatest(Size(base, axis) + starts[bound], 0);
  const Variable positions = first.scalar(base.graph()) + arange(base.graph(), Size(part, axis));
  if (starts.size() == 1) return scatter_add(base, positions, part, axis);
  starts[bound] = 0;
  stops[bound] = kToEnd;
  const Attributes others{{"starts", starts}, {"stops", stops}, {"shape", sizes_of(gather(base, positions, axis))}};
  return scatter_add(base, positions, apply_op("slice_bp", {part}, with(op.attributes(), others)), axis);
}

class SumChains {
 public:
  explicit SumChains(const SubgraphData& function)
      : function_(function), graph_(*function.graph), values_(graph_.variables.size()) {
    for (Id id = 0; id < values_.size(); ++id) values_[id].start = id;
    for (const Id output : function.outputs) ++values_[output].reads;
    for (const Id id : function.order) {
      const NodeData& node = graph_.nodes[id];
      for (const Id input : node.inputs) {
        values_[input].reads += node.is(builtin::shape_of) ? 0 : 1;
        values_[input].is_seen = values_[input].is_seen || node.is(builtin::shape_of);
      }
      for (const Id output : node.outputs()) values_[output].is_seen = node.output_count > 1;
    }
    for (const Id id : function.order) visit(id);
  }

  bool has_work() const { return has_work_; }

  // Adds the function's nodes, and returns its results. Each has its entry of `bases` added, if that is a variable.
  Variables call(const Graph& graph, const Variables& arguments, const Variables& bases) const {
    Replay replay(graph_, Access::data(graph), true);
    replay.bind(function_.inputs, arguments);
    Bases given;
    for (std::size_t i = 0; i < bases.size(); ++i) {
      if (bases[i].defined() && takes_base(function_.outputs[i])) given.emplace(start_of(i), bases[i]);
    }
    Mask is_copied(graph_.nodes.size());
    for (const Id id : function_.order) {
      for (const Id node : unvisited_ancestors(id, is_copied)) copy(replay, node, given);
    }
    Variables results = replay[function_.outputs];
    for (std::size_t i = 0; i < bases.size(); ++i) {
      if (bases[i].defined() && !takes_base(function_.outputs[i])) results[i] = bases[i] + results[i];
    }
    return results;
  }

 private:
  using Bases = std::unordered_map<Id, Variable>;
  struct Value {
    // Where its chain starts.
    Id start = kNoId;
    // The base, for the start of a chain that has been given one.
    Id base = kNoId;
    // For an addition that is left out, the operand that has the sum.
    Id same_as = kNoId;
    // Not counting the reads of its shape.
    std::uint32_t reads = 0;
    // Whether a chain that starts here could start at a base instead.
    bool is_open = false;
    // Whether its chain has added some rows.
    bool is_sparse = false;
    // Whether anything but the chain may depend on its chain's nodes.
    bool is_seen = false;
  };

  Id start_of(std::size_t output) const { return values_[function_.outputs[output]].start; }
  bool takes_base(Id variable) const {
    return values_[variable].reads == 1 && values_[values_[variable].start].is_open;
  }
  // The input at which an output's chain starts, or the number of inputs.
  std::size_t input_behind(std::size_t output) const {
    const Id start = values_[function_.outputs[output]].reads == 1 ? start_of(output) : kNoId;
    return static_cast<std::size_t>(std::ranges::find(function_.inputs, start) - function_.inputs.begin());
  }
  bool have_one_shape(Id a, Id b) const { return provably_equal(graph_.type(a).shape, graph_.type(b).shape); }

  void link(Id variable, Id earlier, bool adds_rows, std::uint32_t reads = 1) {
    const Value& from = values_[earlier];
    if (from.reads != reads) return;
    Value& value = values_[variable];
    value.start = from.start;
    value.is_sparse = from.is_sparse || adds_rows;
    value.is_seen = value.is_seen || from.is_seen;
  }

  void visit(Id id) {
    const NodeData& node = graph_.nodes[id];
    const Id result = node.first_output;
    if (node.is(builtin::add)) {
      visit_addition(result, node.inputs[0], node.inputs[1]);
    } else if (is_scatter(node)) {
      const bool adds = node.is_any_of(builtin::scatter_add, builtin::scatter_add_elements) ||
                        node.context().attribute<std::string>("mode") == "add";
      if (adds) link(result, node.inputs[0], true);
    } else if (only_reshapes(node)) {
      if (is_spelled_out(graph_.type(node.inputs[0]).shape)) link(result, node.inputs[0], false);
    } else if (node.is(builtin::scan)) {
      visit_scan(node);
    } else if (node.is_any_of(builtin::cond, builtin::counted_block)) {
      visit_branches(id);
    } else {
      values_[result].is_open =
          is_spelled_out(graph_.type(result).shape) &&
          (node.is(builtin::slice_bp)
               ? narrow_bound(graph_, node).has_value()
               : is_full_of_zeros(node.is(builtin::stop_gradient) ? graph_.producer(node.inputs[0]) : &node));
    }
  }

  void visit_addition(Id sum, Id first, Id second) {
    if (!have_one_shape(first, second)) return;
    for (const auto& [base, term] : {std::pair(first, second), std::pair(second, first)}) {
      if (!takes_base(term) || (values_[term].is_seen && depends_on(base, values_[term].start))) continue;
      values_[values_[term].start].base = base;
      values_[sum].same_as = term;
      values_[sum].is_seen = values_[sum].is_seen || values_[term].is_seen;
      link(sum, base, true);
      has_work_ = true;
      return;
    }
    link(sum, first, false);
  }

  // A carry that only gains dense terms keeps its own sum, which is more accurate.
  void visit_scan(const NodeData& node) {
    const Nested loop = nested_of(node).front();
    const SumChains body(loop.data());
    for (Id i = 0; i < loop.carries; ++i) {
      const Id next = loop.data().outputs[i];
      if (body.input_behind(i) == 1 + i && (body.values_[next].is_sparse || next == loop.data().inputs[1 + i]))
        link(node.first_output + i, node.inputs[i], true);
    }
  }

  void visit_branches(Id id) {
    const NodeData& node = graph_.nodes[id];
    const std::vector<Nested> sides = nested_of(node);
    // A subgraph that was built for other shapes tells nothing of these.
    const auto is_current = [&](const Nested& side) {
      return std::ranges::equal(side.operands, side.data().inputs, [&](Id operand, Id input) {
        return graph_.type(operand) == side.data().graph->type(input);
      });
    };
    if (!std::ranges::all_of(sides, is_current)) return;
    std::vector<SumChains>& branches = branches_[id];
    branches.reserve(sides.size());
    for (const Nested& side : sides) has_work_ = branches.emplace_back(side.data()).has_work_ || has_work_;
    for (Id i = 0; i < node.output_count; ++i) {
      Ids sources;
      bool is_open = false;
      for (std::size_t side = 0; side < sides.size(); ++side) {
        sources.push_back(chained(sides[side].operands, {kNoId})[branches[side].input_behind(i)]);
        is_open = is_open || branches[side].takes_base(sides[side].data().outputs[i]);
      }
      const Id result = node.first_output + i;
      values_[result].is_open = is_open && is_spelled_out(graph_.type(result).shape);
      if (sources.front() != kNoId && sources.front() == sources.back())
        link(result, sources.front(), true, static_cast<std::uint32_t>(sides.size()));
    }
  }

  // The node and those that it needs, with their bases, each after those that it reads. It marks them as visited.
  Ids unvisited_ancestors(Id last, Mask& is_visited) const {
    Ids order;
    std::vector<std::pair<Id, bool>> pending{{last, false}};
    const auto push = [&](Id variable) {
      if (variable != kNoId && graph_.producer(variable) != nullptr)
        pending.emplace_back(graph_.variables[variable].node, false);
    };
    while (!pending.empty()) {
      const auto [id, is_ready] = pending.back();
      pending.pop_back();
      if (is_ready) order.push_back(id);
      if (is_visited[id]) continue;
      is_visited[id] = true;
      pending.emplace_back(id, true);
      for (const Id input : graph_.nodes[id].inputs) push(input);
      for (const Id output : graph_.nodes[id].outputs()) push(values_[output].base);
    }
    return order;
  }

  // Whether a variable needs the node that computes another.
  bool depends_on(Id variable, Id other) const {
    if (graph_.producer(variable) == nullptr) return false;
    Mask is_visited(graph_.nodes.size());
    unvisited_ancestors(graph_.variables[variable].node, is_visited);
    return is_visited[graph_.variables[other].node];
  }

  // In the shape that the start of the chain has.
  Variable base_of(Replay& replay, Id start, const Bases& given) const {
    const auto found = given.find(start);
    if (found == given.end() && values_[start].base == kNoId) return {};
    Variable base = found != given.end() ? found->second : replay[values_[start].base];
    const Shape& shape = graph_.type(start).shape;
    return provably_equal(base.shape(), shape) ? base : reshape(base, shape);
  }

  void copy(Replay& replay, Id id, const Bases& given) const {
    const NodeData& node = graph_.nodes[id];
    const Id result = node.first_output;
    Variables bases;
    for (const Id output : node.outputs()) bases.push_back(base_of(replay, output, given));
    const bool has_base = std::ranges::any_of(bases, &Variable::defined);
    const auto branches = branches_.find(id);
    if (values_[result].same_as != kNoId) {
      replay.bind(result, replay[values_[result].same_as]);
    } else if (branches != branches_.end() &&
               (has_base || std::ranges::any_of(branches->second, &SumChains::has_work))) {
      rebuild_nested(replay, node, [&](std::size_t which, const Variables& arguments) {
        return branches->second[which].call(Access::graph(replay.target()), arguments, bases);
      });
    } else if (has_base && node.is(builtin::slice_bp)) {
      replay.bind(result, add_to_slice(bases[0], replay[node.inputs[0]], node.context(),
                                       narrow_bound(graph_, node).value_or(0)));
    } else if (has_base) {
      replay.bind(result, bases[0]);
    } else {
      replay.copy_node(id);
    }
  }

  const SubgraphData& function_;
  GraphData& graph_;
  std::vector<Value> values_;                                // by variable
  std::unordered_map<Id, std::vector<SumChains>> branches_;  // by node
  bool has_work_ = false;
};

}  // namespace

Scan with_sparse_sums(const Scan& loop) {
  const SumChains chains(Access::data(loop.body));
  if (!chains.has_work()) return loop;
  return loop.with_body([&](const Variables& carries, const Variables& slices, const Variable& index) {
    const Variables arguments = chained(chained(chained({index}, carries), slices), loop.invariants);
    return split_results(chains.call(loop.graph, arguments, {}), carries.size());
  });
}

}  // namespace dodiff::ops
