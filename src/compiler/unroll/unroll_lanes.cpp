// Finds the regions that do the same small computation for each row of a batch, as vmap makes them.
#include <algorithm>
#include <map>

#include "base/sizes.hpp"
#include "compiler/parallel/shard_rules.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/regions.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "compiler/unroll/region_ops.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {
namespace {

constexpr std::int64_t kUnfit = -2;

// The one long axis, AxisMap::kWhole if there is none, or kUnfit.
std::int64_t row_axis(const GraphData& graph, Id variable) {
  const TensorType& type = graph.type(variable);
  if (!is_plannable(type.shape) || (type.dtype != float32 && type.dtype != float64 && type.dtype != boolean))
    return kUnfit;
  std::int64_t found = AxisMap::kWhole;
  std::int64_t elements = 1;
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    // A symbolic size may be long.
    const std::int64_t size = type.shape[axis].is_static() ? type.shape[axis].size() : tuning::kMostInlineElements + 1;
    if (size > tuning::kMostInlineElements && found != AxisMap::kWhole) return kUnfit;
    if (size > tuning::kMostInlineElements) found = axis;
    if (found != axis) elements *= size;
  }
  const bool is_constant = graph.variables[variable].facts.value.defined();
  const std::int64_t most =
      is_constant && found == AxisMap::kWhole ? tuning::kMostUnrolledElements : tuning::kMostRowElements;
  return elements > 0 && elements <= most ? found : kUnfit;
}

Sizes one_row(const GraphData& graph, Id variable) {
  Dims sizes = graph.type(variable).shape.dims();
  if (const std::int64_t axis = row_axis(graph, variable); axis >= 0) sizes[axis] = 1;
  return Shape(std::move(sizes)).sizes();
}

// How the node treats each row by itself, if it does.
std::optional<AxisMap> row_map(const GraphData& graph, const NodeData& node) {
  const OpDef& op = *node.op;
  const std::int64_t axis = row_axis(graph, node.first_output);
  if (axis < 0 || node.output_count != 1 || node.has_variable_attributes() || node.is(builtin::after) ||
      !(op.view || op.unroll || op.loop) || (op.loop && !op.unroll && !op.has(Trait::infallible))) {
    return std::nullopt;
  }
  Sizes axes;
  for (const Id input : node.inputs) axes.push_back(row_axis(graph, input));
  if (axes.empty() || std::ranges::min(axes) == kUnfit) return std::nullopt;
  // One row's node can have only numbers as attributes.
  if (has_symbolic_attributes(node) && !node.is_any_of(builtin::broadcast_to, builtin::reshape)) return std::nullopt;
  const auto split = std::ranges::max_element(axes);
  if (*split == AxisMap::kWhole) {
    return node.is(builtin::broadcast_to) ? std::optional(AxisMap{axes, {axis}, "shape"}) : std::nullopt;
  }
  std::optional<AxisMap> map = axis_map_of(graph, node, static_cast<std::size_t>(split - axes.begin()), *split);
  const auto rows = static_cast<double>(typical(graph.type(node.first_output).shape[axis]));
  // A reshape may map an axis to one of another size.
  const bool has_same_rows =
      graph.type(node.inputs[split - axes.begin()]).shape[*split] == graph.type(node.first_output).shape[axis];
  const bool fits = map && map->inputs == axes && map->outputs[0] == axis && has_same_rows &&
                    multiply_adds(graph, node) <= rows * tuning::kMostLaneProducts;
  return fits ? map : std::nullopt;
}

struct LaneRegion {
  RegionEdge edge;
  Sizes input_axes{};
  Sizes output_axes{};
  Subgraph body{};
};

// Adds the subgraph for one row. A constant that has rows becomes an input.
void cut_out_row(GraphData& source, const Ids& nodes, LaneRegion& region) {
  const Graph graph = anonymous_graph();
  GraphData& target = Access::data(graph);
  Replay replay(source, target);
  Ids inputs;
  const auto add_input = [&](Id input) {
    const Variable placeholder = add_placeholder(target, {source.type(input).dtype, one_row(source, input)});
    replay.bind(input, placeholder);
    inputs.push_back(placeholder.id());
    region.input_axes.push_back(row_axis(source, input));
  };
  std::ranges::for_each(region.edge.inputs, add_input);
  for (const Id id : nodes) {
    const NodeData& node = source.nodes[id];
    for (const Id input : node.inputs) {
      if (!replay.is_bound(input) && row_axis(source, input) >= 0) add_input(region.edge.inputs.emplace_back(input));
    }
    replay.copy_node(id, replay[node.operands()],
                     part_attributes(node, *row_map(source, node), Shape(one_row(source, node.first_output)).dims()));
  }
  for (const Id output : region.edge.outputs) region.output_axes.push_back(row_axis(source, output));
  region.body =
      Access::subgraph({target.shared_from_this(), std::move(inputs), ids_in(target, replay[region.edge.outputs])});
}

// Estimates are in vector instructions for one vector of rows.
double cost_as_tensors(const GraphData& graph, const Ids& nodes) {
  double cost = 0;
  for (const Id id : nodes) {
    const NodeData& node = graph.nodes[id];
    if (node.op->view) continue;
    const Shape& shape = graph.type(node.first_output).shape;
    const std::int64_t axis = row_axis(graph, node.first_output);
    const auto rows = static_cast<double>(typical(shape[axis]));
    const bool has_long_lines =
        product(std::span<const std::int64_t>(one_row(graph, node.first_output)).subspan(axis + 1)) == 1;
    // A kernel is fast where its operands are contiguous, or where the rows are the last axis.
    const auto is_plain = [&](Id input) {
      const NodeData* const writer = graph.producer(input);
      const bool is_strided = writer != nullptr && writer->op->view && !writer->is(builtin::reshape);
      const Shape& own = graph.type(input).shape;
      return !is_strided && (own == shape || own.element_count() == 1 || (has_long_lines && node.op->loop));
    };
    double elements = static_cast<double>(typical_count(shape)) / rows;
    for (const Id input : node.inputs)
      elements = std::max(elements, static_cast<double>(product(one_row(graph, input))));
    cost += elements * (node.op->loop && std::ranges::all_of(node.inputs, is_plain) ? tuning::kPlainTensorCost
                                                                                    : tuning::kNarrowTensorCost);
    cost += tuning::kTensorOverheadRows / rows;
  }
  return cost;
}

double cost_with_lanes(const GraphData& graph, const LaneRegion& region, std::size_t instructions) {
  auto cost = static_cast<double>(instructions);
  for (const Ids* side : {&region.edge.inputs, &region.edge.outputs}) {
    for (const Id variable : *side) {
      const Sizes sizes = one_row(graph, variable);
      const std::int64_t axis = row_axis(graph, variable);
      if (axis >= 0 && product(std::span(sizes).subspan(axis)) > 1)
        cost += tuning::kStagingCost * static_cast<double>(product(sizes));
    }
  }
  return cost;
}

std::vector<Ids> find_lane_regions(const SubgraphData& function) {
  const GraphData& graph = *function.graph;
  Ids kinds(graph.nodes.size(), kNoId);
  std::map<std::int64_t, Id> kind_by_rows;
  std::vector<bool> is_wanted(graph.variables.size());
  for (const Id id : std::views::reverse(function.order)) {
    const NodeData& node = graph.nodes[id];
    // A view that only other steps read costs nothing where it is.
    if (node.op->view && !is_wanted[node.first_output]) continue;
    const std::optional<AxisMap> map = row_map(graph, node);
    if (!map) continue;
    const std::int64_t rows = key_of(graph.type(node.first_output).shape[map->outputs[0]]);
    kinds[id] = kind_by_rows.try_emplace(rows, kind_by_rows.size()).first->second;
    for (const Id input : node.inputs) is_wanted[input] = true;
  }
  if (kind_by_rows.empty()) return {};
  std::vector<Ids> regions = group_by_kind(function, kinds);
  std::erase_if(regions, [&](const Ids& nodes) {
    return std::ranges::count_if(nodes, [&](Id id) { return !graph.nodes[id].op->view; }) < tuning::kFewestLaneNodes;
  });
  return regions;
}

}  // namespace

bool unroll_lanes(SubgraphData& function) {
  GraphData& graph = *function.graph;
  std::vector<Ids> candidates = find_lane_regions(function);
  if (candidates.empty()) return false;
  std::vector<RegionEdge> edges = edges_of(function, candidates);
  std::vector<Ids> chosen;
  std::vector<LaneRegion> regions;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    LaneRegion region{.edge = std::move(edges[i])};
    cut_out_row(graph, candidates[i], region);
    if (region.input_axes.empty() || std::ranges::max(region.input_axes) < 0) continue;
    const std::optional<std::size_t> instructions = lane_instructions(Access::data(region.body), region.input_axes);
    if (!instructions || cost_with_lanes(graph, region, *instructions) >= cost_as_tensors(graph, candidates[i]))
      continue;
    chosen.push_back(std::move(candidates[i]));
    regions.push_back(std::move(region));
  }
  if (chosen.empty()) return false;
  replace_regions(function, chosen, [&](Rewriter& rewriter, std::size_t number) {
    const LaneRegion& region = regions[number];
    rewriter.bind(region.edge.outputs, build_outputs(rewriter.target(), lane_program_op(), rewriter[region.edge.inputs],
                                                     {region.body, region.input_axes, region.output_axes}));
  });
  return true;
}

}  // namespace dodiff::compiler
