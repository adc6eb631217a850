// Finds the regions that do the same small computation for each row of a batch, as vmap makes them, and long
// chains of elementwise arithmetic.
#include <algorithm>
#include <map>

#include "base/sizes.hpp"
#include "compiler/parallel/shard_rules.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/passes/regions.hpp"
#include "compiler/passes/shapes.hpp"
#include "compiler/sizes/symbol_scope.hpp"
#include "compiler/tuning.hpp"
#include "compiler/unroll/region_ops.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {
namespace {

// What can stand in place of the axis that has a tensor's rows.
constexpr std::int64_t kShared = AxisMap::kWhole;  // it is small, and has no rows
constexpr std::int64_t kFlat = -2;                 // it is too wide for that, so each element is a row
constexpr std::int64_t kUnfit = -3;

std::int64_t row_axis(const GraphData& graph, Id variable) {
  const TensorType& type = graph.type(variable);
  if (!is_plannable(type.shape) || std::ranges::count(type.shape.dims(), Dim(0)) > 0 ||
      (type.dtype != float32 && type.dtype != float64 && type.dtype != boolean)) {
    return kUnfit;
  }
  std::int64_t found = kShared;
  std::int64_t elements = 1;
  for (int axis = 0; axis < type.shape.rank(); ++axis) {
    // A symbolic size may be long.
    const std::int64_t size = type.shape[axis].is_static() ? type.shape[axis].size() : tuning::kMostInlineElements + 1;
    if (size > tuning::kMostInlineElements && found != kShared) return kFlat;
    if (size > tuning::kMostInlineElements) found = axis;
    if (found != axis) elements *= size;
  }
  const bool is_constant = graph.variables[variable].facts.value.defined();
  const std::int64_t most = is_constant && found == kShared ? tuning::kMostUnrolledElements : tuning::kMostRowElements;
  return elements <= most ? found : kFlat;
}

// The tensor's shape for the program: with `rows` in place of its own number of rows.
Shape with_rows(const GraphData& graph, Id variable, Dim rows) {
  Dims dims = graph.type(variable).shape.dims();
  const std::int64_t axis = row_axis(graph, variable);
  if (axis == kFlat) std::ranges::fill(dims, Dim(1));
  if (axis != kShared) dims[std::max<std::int64_t>(axis, 0)] = rows;
  return dims;
}

Sizes one_row(const GraphData& graph, Id variable) { return with_rows(graph, variable, 1).sizes(); }

Dim row_count(const GraphData& graph, Id variable) {
  const Shape& shape = graph.type(variable).shape;
  const std::int64_t axis = row_axis(graph, variable);
  return axis == kFlat ? shape.element_count() : shape[static_cast<int>(axis)];
}

// The axis of the rows in those sizes.
std::int64_t program_axis(const GraphData& graph, Id variable) {
  const std::int64_t axis = row_axis(graph, variable);
  return axis == kFlat ? 0 : axis;
}

bool is_strided(const GraphData& graph, Id variable) {
  const NodeData* const writer = graph.producer(variable);
  return writer != nullptr && writer->op->view && !writer->is(builtin::reshape);
}

// An elementwise node whose operands can all be walked as one list.
bool is_flat(const GraphData& graph, const NodeData& node) {
  const auto fits = [&](Id input) {
    const Shape& shape = graph.type(input).shape;
    return row_axis(graph, input) != kUnfit &&
           (shape.element_count() == 1 || (shape == graph.type(node.first_output).shape && !is_strided(graph, input)));
  };
  return node.op->loop && std::ranges::all_of(node.inputs, fits);
}

// How the node treats each row by itself, if it does.
std::optional<AxisMap> row_map(const GraphData& graph, const NodeData& node) {
  const OpDef& op = *node.op;
  const std::int64_t axis = row_axis(graph, node.first_output);
  if (axis == kUnfit || axis == kShared || node.output_count != 1 || node.has_variable_attributes() ||
      node.is(builtin::after) || !(op.view || op.unroll || op.loop) ||
      (op.loop && !op.unroll && !op.has(Trait::infallible))) {
    return std::nullopt;
  }
  if (axis == kFlat) return is_flat(graph, node) ? std::optional(AxisMap{}) : std::nullopt;
  Sizes axes;
  for (const Id input : node.inputs) axes.push_back(row_axis(graph, input));
  if (axes.empty() || std::ranges::min(axes) < kShared) return std::nullopt;
  // One row's node can have only numbers as attributes.
  if (has_symbolic_attributes(node) && !node.is_any_of(builtin::broadcast_to, builtin::reshape)) return std::nullopt;
  const auto split = std::ranges::max_element(axes);
  if (*split == kShared) {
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
    region.input_axes.push_back(program_axis(source, input));
  };
  std::ranges::for_each(region.edge.inputs, add_input);
  for (const Id id : nodes) {
    const NodeData& node = source.nodes[id];
    for (const Id input : node.inputs) {
      if (!replay.is_bound(input) && row_axis(source, input) != kShared)
        add_input(region.edge.inputs.emplace_back(input));
    }
    replay.copy_node(id, replay[node.operands()],
                     part_attributes(node, *row_map(source, node), Shape(one_row(source, node.first_output)).dims()));
  }
  for (const Id output : region.edge.outputs) region.output_axes.push_back(program_axis(source, output));
  region.body =
      Access::subgraph({target.shared_from_this(), std::move(inputs), ids_in(target, replay[region.edge.outputs])});
}

// Whether a tensor's rows are adjacent in each of its columns.
bool has_long_lines(const GraphData& graph, Id variable) {
  const Sizes sizes = one_row(graph, variable);
  return product(std::span(sizes).subspan(program_axis(graph, variable))) == 1;
}

// Estimates are in vector instructions for one vector of rows.
double cost_as_tensors(const GraphData& graph, const Ids& nodes) {
  double cost = 0;
  for (const Id id : nodes) {
    const NodeData& node = graph.nodes[id];
    if (node.op->view) continue;
    // A kernel is fast where its operands are contiguous, or where the rows are the last axis.
    const auto is_plain = [&](Id input) {
      const Shape& own = graph.type(input).shape;
      const bool is_alike = own == graph.type(node.first_output).shape || has_long_lines(graph, node.first_output);
      return own.element_count() == 1 || (is_alike && !is_strided(graph, input));
    };
    std::int64_t elements = product(one_row(graph, node.first_output));
    for (const Id input : node.inputs) elements = std::max(elements, product(one_row(graph, input)));
    const bool is_fast = node.op->loop && std::ranges::all_of(node.inputs, is_plain);
    cost += static_cast<double>(elements) * (is_fast ? tuning::kPlainTensorCost : tuning::kNarrowTensorCost);
    cost += tuning::kTensorOverheadRows / static_cast<double>(typical(row_count(graph, node.first_output)));
  }
  return cost;
}

double cost_of_edges(const GraphData& graph, const RegionEdge& edge) {
  double cost = 0;
  for (const Ids* side : {&edge.inputs, &edge.outputs}) {
    for (const Id variable : *side) {
      if (row_axis(graph, variable) == kShared) continue;
      cost += static_cast<double>(product(one_row(graph, variable))) *
              (has_long_lines(graph, variable) ? tuning::kLaneEdgeCost : tuning::kStagingCost);
    }
  }
  return cost;
}

std::vector<Ids> find_lane_regions(const SubgraphData& function) {
  const GraphData& graph = *function.graph;
  Ids kinds(graph.nodes.size(), kNoId);
  std::map<std::pair<std::int64_t, bool>, Id> kind_by_rows;
  bool has_products = false;
  std::vector<bool> is_wanted(graph.variables.size());
  for (const Id id : std::views::reverse(function.order)) {
    const NodeData& node = graph.nodes[id];
    // A view that only other steps read costs nothing where it is.
    if (node.op->view && !is_wanted[node.first_output]) continue;
    if (!row_map(graph, node)) {
      has_products = has_products || node.op->has(Trait::tiled);
      continue;
    }
    const std::pair rows(key_of(row_count(graph, node.first_output)), row_axis(graph, node.first_output) == kFlat);
    kinds[id] = kind_by_rows.try_emplace(rows, kind_by_rows.size()).first->second;
    for (const Id input : node.inputs) is_wanted[input] = true;
  }
  if (kind_by_rows.empty()) return {};
  std::vector<Ids> regions = group_by_kind(function, kinds);
  std::erase_if(regions, [&](const Ids& nodes) {
    return std::ranges::count_if(nodes, [&](Id id) { return !graph.nodes[id].op->view; }) <
           (has_products ? tuning::kFewestLaneNodesInNetwork : tuning::kFewestLaneNodes);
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
    const std::optional<double> cost = lane_cost(Access::data(region.body), region.input_axes);
    if (!cost || *cost + cost_of_edges(graph, region.edge) >= cost_as_tensors(graph, candidates[i])) continue;
    chosen.push_back(std::move(candidates[i]));
    regions.push_back(std::move(region));
  }
  if (chosen.empty()) return false;
  replace_regions(function, chosen, [&](Rewriter& rewriter, std::size_t number) {
    const LaneRegion& region = regions[number];
    const Dim rows = row_count(graph, region.edge.outputs.front());
    Variables inputs;
    for (const Id input : region.edge.inputs)
      inputs.push_back(reshaped(rewriter[input], with_rows(graph, input, rows)));
    const Variables results = build_outputs(rewriter.target(), lane_program_op(), inputs,
                                            {region.body, region.input_axes, region.output_axes});
    for (std::size_t i = 0; i < results.size(); ++i)
      rewriter.bind(region.edge.outputs[i], reshaped(results[i], graph.type(region.edge.outputs[i]).shape));
  });
  return true;
}

}  // namespace dodiff::compiler
