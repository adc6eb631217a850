#include "compiler/parallel/shard_regions.hpp"

#include <algorithm>
#include <set>

#include "base/sizes.hpp"
#include "compiler/passes/plan_ops.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "kernels/gemm/tiles.hpp"

namespace dodiff::compiler {
namespace {

double bytes_of(const GraphData& graph, Id variable) {
  return static_cast<double>(typical_bytes(graph.type(variable)));
}

class Finder {
 public:
  explicit Finder(const SubgraphData& function)
      : function_(function), graph_(*function.graph), values_(graph_.variables.size()) {}

  std::vector<Region> find() {
    std::vector<std::size_t> homes;
    for (const Id node : function_.order) homes.push_back(add(node));
    std::vector<bool> escapes(values_.size());
    for (const Id output : function_.outputs) escapes[output] = true;
    for (std::size_t i = 0; i < homes.size(); ++i) {
      for (const Id input : graph_.nodes[function_.order[i]].inputs)
        escapes[input] = escapes[input] || values_[input].region != homes[i];
    }
    for (std::size_t index = 0; index < regions_.size(); ++index) list_operands(index, escapes);
    std::erase_if(regions_, [](const Region& region) { return region.outputs.empty(); });
    return std::move(regions_);
  }

 private:
  static constexpr std::size_t kOutside = std::numeric_limits<std::size_t>::max();

  struct Value {
    std::size_t region = kOutside;
    std::int64_t axis = AxisMap::kWhole;
    // The first region that can read all of it.
    std::size_t ready = 0;
  };

  // Proposes how to shard a node. It follows the input that is cut in the latest region.
  std::optional<AxisMap> propose(const NodeData& node) const {
    if (node.op == &gather_rows_op()) return axis_map_of(graph_, node, 1, 0);
    std::optional<std::size_t> leader;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Value& value = values_[node.inputs[input]];
      if (value.axis >= 0 && (!leader || value.region > values_[node.inputs[*leader]].region)) leader = input;
    }
    if (leader) return axis_map_of(graph_, node, *leader, values_[node.inputs[*leader]].axis);
    if (node.is(builtin::add) &&
        std::ranges::all_of(node.inputs, [&](Id input) { return is_partial_term(node, input); })) {
      return AxisMap{{AxisMap::kSummed, AxisMap::kSummed}, {AxisMap::kSummed}};
    }
    if (multiply_adds(graph_, node) == 0) return std::nullopt;
    std::optional<AxisMap> start = axis_map_of(graph_, node, 0, 0);
    return start && start->outputs[0] >= 0 ? start : std::nullopt;
  }

  bool is_partial_term(const NodeData& sum, Id term) const {
    return values_[term].axis == AxisMap::kSummed && values_[term].region == values_[sum.inputs[0]].region &&
           graph_.type(term) == graph_.type(sum.first_output);
  }

  // Returns whether the node has joined the region.
  bool join(std::size_t index, Id id, const AxisMap& sharding) {
    const NodeData& node = graph_.nodes[id];
    regions_.resize(std::max(regions_.size(), index + 1));
    cut_bytes_.resize(regions_.size());
    Region& region = regions_[index];
    Dim units = region.units;
    double cut = 0;
    double whole = 0;
    const auto count = [&](Id variable, std::int64_t axis) {
      (axis >= 0 ? cut : whole) += bytes_of(graph_, variable);
      if (axis >= 0) units = common_divisor(units, graph_.type(variable).shape[axis]);
    };
    for (std::size_t input = 0; input < node.inputs.size(); ++input) count(node.inputs[input], sharding.inputs[input]);
    for (const Id output : node.outputs()) count(output, sharding.outputs[output - node.first_output]);
    if (typical(units) < std::clamp<std::int64_t>(typical(region.units), 2, tuning::kUsualShards)) return false;
    // Large weights, which each shard would pack again, are left out so that the nodes around them can be sharded.
    if (multiply_adds(graph_, node) > 0 && node.op != &packed_matmul_op() &&
        whole > (cut + cut_bytes_[index] * tuning::kEarlierNodesShare) * tuning::kMostWeightsShare)
      return false;
    region.units = units;
    region.nodes.push_back(id);
    region.shardings.push_back(sharding);
    cut_bytes_[index] += cut;
    return true;
  }

  // Returns the node's region.
  std::size_t add(Id id) {
    const NodeData& node = graph_.nodes[id];
    const std::optional<AxisMap> sharding = propose(node);
    std::size_t index = 0;
    std::size_t ready = 0;
    for (std::size_t input = 0; input < node.inputs.size(); ++input) {
      const Value& value = values_[node.inputs[input]];
      const bool stays_inside = sharding && value.region != kOutside && value.axis == sharding->inputs[input];
      index = std::max(index, stays_inside ? value.region : value.ready);
      ready = std::max(ready, value.ready);
    }
    const bool joined = sharding && join(index, id, *sharding);
    for (const Id output : node.outputs()) {
      values_[output] =
          joined ? Value{index, sharding->outputs[output - node.first_output], index + 1} : Value{.ready = ready};
    }
    return joined ? index : kOutside;
  }

  void list_operands(std::size_t index, const std::vector<bool>& escapes) {
    Region& region = regions_[index];
    std::set<Region::Operand> listed;
    for (std::size_t i = 0; i < region.nodes.size(); ++i) {
      const NodeData& node = graph_.nodes[region.nodes[i]];
      for (std::size_t input = 0; input < node.inputs.size(); ++input) {
        const Region::Operand operand{node.inputs[input], region.shardings[i].inputs[input]};
        if (values_[operand.variable].region != index && listed.insert(operand).second)
          region.inputs.push_back(operand);
      }
      for (const Id output : node.outputs()) {
        if (escapes[output]) region.outputs.push_back({output, values_[output].axis});
      }
    }
    std::ranges::stable_partition(region.inputs, &Region::Operand::is_cut);
    std::ranges::stable_partition(region.outputs, &Region::Operand::is_cut);
  }

  const SubgraphData& function_;
  const GraphData& graph_;
  std::vector<Value> values_;  // by variable
  std::vector<Region> regions_;
  std::vector<double> cut_bytes_;  // that each region's nodes read and write so far
};

class Estimate : public ShardCosts {
 public:
  Estimate(const GraphData& graph, const Region& region) {
    for (std::size_t i = 0; i < region.nodes.size(); ++i)
      add_node(graph, graph.nodes[region.nodes[i]], region.shardings[i]);
    for (const auto* operands : {&region.inputs, &region.outputs}) {
      for (const auto& [variable, axis] : *operands) {
        const double bytes = bytes_of(graph, variable);
        if (axis == AxisMap::kSummed) each_shard += bytes * tuning::kSummingPerByte;
        if (axis < 0) continue;
        if (operands == &region.outputs) inner_bytes -= bytes;
        // Only a leading axis is cut without a copy.
        const Dims& dims = graph.type(variable).shape.dims();
        if (typical_count(Dims(dims.begin(), dims.begin() + axis)) > 1) inner_bytes -= 3 * bytes;
      }
    }
    each_shard += steps * tuning::kStepNanoseconds;
  }

 private:
  const double multiply_add_ = tuning::kMultiplyAddPerLaneByte /
                               static_cast<double>(std::max<std::int64_t>(kernels::tile_routines(float{}).lanes, 8));

  void add_node(const GraphData& graph, const NodeData& node, const AxisMap& sharding) {
    if (node.op->view) return;
    const double bytes = bytes_of(graph, node.first_output);
    const double share = node.op->loop ? tuning::kStoredElementwiseShare : 1;
    const double products = multiply_adds(graph, node);
    steps += share;
    time += (products * static_cast<double>(size_of(graph.type(node.first_output).dtype)) * multiply_add_) +
            (bytes * tuning::kWritingPerByte);
    if (sharding.outputs[0] >= 0) {
      inner_bytes += share * bytes;
      largest_bytes = std::max(largest_bytes, bytes);
    }
    for (std::size_t input = 0; products > 0 && input < node.inputs.size(); ++input) {
      if (sharding.inputs[input] >= 0) continue;
      const double weights = bytes_of(graph, node.inputs[input]);
      const bool as_they_lie = node.op == &packed_matmul_op() ||
                               (node.is(builtin::matmul) && weights <= static_cast<double>(tuning::kUnpackedBytes));
      each_shard += weights * (as_they_lie ? tuning::kReadingPackedPerByte : tuning::kPackingPerByte);
    }
  }
};

}  // namespace

std::vector<Region> find_regions(const SubgraphData& function) { return Finder(function).find(); }

ShardCosts costs_of(const GraphData& graph, const Region& region) { return Estimate(graph, region); }

}  // namespace dodiff::compiler
