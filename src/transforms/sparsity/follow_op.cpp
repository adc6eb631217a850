#include <algorithm>
#include <numeric>

#include "base/sizes.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "ops/support/sparsity_rules.hpp"
#include "transforms/sparsity/analysis.hpp"

// What one node's results depend on, by its op's rule or by what its record implies.
namespace dodiff::sparsity {
namespace {

constexpr std::size_t kMostNestedExpansions = 3 * kMaxNesting;

bool has_static_shapes(const GraphData& graph, const NodeData& node) {
  const auto is_static = [&](Id variable) { return graph.type(variable).shape.is_static(); };
  return std::ranges::all_of(node.operands(), is_static) && std::ranges::all_of(node.outputs(), is_static);
}

void add_elementwise(Frame& frame, Id input, Id output) {
  SetArrays& arrays = frame.analysis.arrays;
  SetArray array = frame.arrays[input];
  if (!array.empty() && frame.graph.type(input).shape != frame.graph.type(output).shape) {
    array = arrays.broadcast(array, frame.extent(input), frame.extent(output));
  }
  frame.arrays[output] = arrays.unite(frame.arrays[output], array);
}

class NodeSparsityContext final : public SparsityContext {
 public:
  NodeSparsityContext(const InferContext& op, std::span<const TensorType> outputs, Frame& frame, const NodeData& node)
      : SparsityContext(op, outputs, frame.analysis.interpreter),
        frame_(frame),
        arrays_(frame.analysis.arrays),
        node_(node),
        outputs_(outputs),
        writes_(outputs.size()) {
    for (const Id operand : node.operands()) input_counts_.push_back(product(frame.extent(operand)));
    for (const Id output : node.outputs()) output_counts_.push_back(product(frame.extent(output)));
  }

  bool varies(std::size_t input) const override { return !array_of(input).empty(); }
  Tensor known_value(std::size_t input) const override { return frame_.values.value(operand(input)); }
  Tensor known_nonzeros(std::size_t input) const override { return frame_.values.nonzeros(operand(input)); }

  Set of(std::size_t input, std::int64_t element) const override {
    const SetArray array = array_of(input);
    require_element("input", input, element, input_counts_[input]);
    return arrays_.at(array, element);
  }
  Set unite(Set a, Set b) const override { return arrays_.sets.unite(a, b); }
  void add(std::int64_t element, Set more, std::size_t output) const override {
    write({.element = element, .set = more, .replaces = false}, output);
  }
  void set(std::int64_t element, Set only, std::size_t output) const override {
    write({.element = element, .set = only, .replaces = true}, output);
  }

  void depends_along(std::size_t input, const Sizes& axes, std::size_t output) const override {
    const Sizes from = frame_.extent(operand(input));
    const Sizes to = frame_.extent(result(output));
    const auto is_valid = [&](std::int64_t axis) {
      return axis == kMixed || (axis >= 0 && axis < std::ssize(to) && std::ranges::count(axes, axis) == 1);
    };
    if (axes.size() != from.size() || !std::ranges::all_of(axes, is_valid)) {
      fail("its sparsity rule maps the axes of {} to the axes {} of {}", describe(input), axes, output_type(output));
    }
    add_array(arrays_.along(array_of(input), from, axes, to), output);
  }
  void depends_elementwise(std::size_t input, std::size_t output) const override {
    flush(output);
    add_elementwise(frame_, operand(input), result(output));
  }
  void depends_as(const std::function<Variables(const BuildContext&)>& function) const override {
    if (!by_function(function)) by_axis_map();
  }

  // Tries the most exact method first, and falls back to coarser ones.
  void follow(bool is_concrete) const {
    const OpDef& record = op();
    if (is_concrete && record.sparsity) {
      record.sparsity(*this);
    } else if (is_concrete && record.view) {
      by_view();
    } else if (node_.is_any_of(builtin::identity, builtin::stop_gradient, builtin::after, builtin::expand_dims,
                               builtin::squeeze) &&
               input_counts_[0] == output_counts_[0]) {
      add_array(array_of(0), 0);
    } else if (node_.is_any_of(builtin::broadcast_to, builtin::sum_to)) {
      depends_elementwise(0, 0);
    } else if (!(is_concrete && by_moves()) && !by_decomposition()) {
      by_axis_map();
    }
    for (std::size_t output = 0; output < output_count(); ++output) flush(output);
  }

 private:
  Id operand(std::size_t input) const { return node_.inputs[checked("input", input, input_count())]; }
  Id result(std::size_t output) const {
    return node_.first_output + static_cast<Id>(checked("output", output, output_count()));
  }
  SetArray array_of(std::size_t input) const { return frame_.arrays[operand(input)]; }

  static void require_element(const char* role, std::size_t index, std::int64_t element, std::int64_t count) {
    if (element < 0 || element >= count) {
      fail("its sparsity rule names element {} of {} {}, which has {}", element, role, index, count);
    }
  }

  void write(const SetArrays::Write& change, std::size_t output) const {
    const std::int64_t count = output_counts_[checked("output", output, output_count())];
    require_element("output", output, change.element, count);
    if (change.set == Set::none && !change.replaces) return;
    writes_[output].push_back(change);
    // The list stays in proportion to the result.
    if (std::ssize(writes_[output]) > (4 * count) + 4096) flush(output);
  }

  void flush(std::size_t output) const {
    SetArray& array = frame_.arrays[result(output)];
    array = arrays_.written(array, output_counts_[output], writes_[output]);
    writes_[output].clear();
  }

  void add_array(SetArray more, std::size_t output) const {
    flush(output);
    frame_.arrays[result(output)] = arrays_.unite(frame_.arrays[result(output)], more);
  }

  void by_view() const {
    if (output_counts_[0] == 0) return;
    const Layout layout = view_of(*this);
    const Sizes sizes = output_sizes();
    const bool is_same = output_counts_[0] == input_counts_[0] && is_row_major(sizes, layout.strides);
    add_array(is_same ? array_of(0) : arrays_.picked(array_of(0), ops::element_positions(sizes, layout)), 0);
  }

  // Runs the op on the numbers of its inputs' elements, from 1 on.
  bool by_moves() const {
    if (!op().has(Trait::moves_elements) || output_count() != 1) return false;
    const std::int64_t total = std::accumulate(input_counts_.begin(), input_counts_.end(), std::int64_t{0});
    const DType numbering = dtype(0) == float32 && total < (1 << 24) ? float32 : float64;
    std::vector<Set> sets(1);
    std::vector<Facts> inputs(input_count());
    std::vector<const Facts*> pointers;
    for (std::size_t input = 0; input < input_count(); ++input) {
      Tensor value;
      if (input == 1 && op().has(Trait::checks_indices)) {
        value = known_value(input);
        if (!value.defined()) return false;
      } else {
        value = Tensor::empty(float64, sizes(input));
        std::iota(value.data<double>(), value.data<double>() + input_counts_[input], static_cast<double>(sets.size()));
        for (std::int64_t i = 0; i < input_counts_[input]; ++i) sets.push_back(arrays_.at(array_of(input), i));
        value = value.cast(numbering);
      }
      pointers.push_back(&(inputs[input] = facts_of(value)));
    }
    Tensor numbers;
    try {
      numbers = frame_.analysis.interpreter.run_op({*this, pointers}).front().value.cast(int64);
    } catch (const Error&) {
      return false;  // it does not take that type, or an index is out of range
    }
    std::vector<Set> moved;
    moved.reserve(numbers.element_count());
    for (const std::int64_t number : numbers.values<std::int64_t>()) {
      if (number < 0 || number >= std::ssize(sets)) fail("it has Trait::moves_elements, but computes new elements");
      moved.push_back(sets[number]);
    }
    add_array(arrays_.make(moved), 0);
    return true;
  }

  // An op with a kernel may decompose into itself, in another layout or type.
  bool by_decomposition() const {
    const bool repeats =
        op().kernel && !node_.has_subgraph() && std::ranges::count(frame_.analysis.expanding, &op()) > 0;
    return op().decompose && !repeats && by_function(op().decompose);
  }

  bool by_function(const std::function<Variables(const BuildContext&)>& function) const {
    std::vector<const OpDef*>& expanding = frame_.analysis.expanding;
    if (expanding.size() == kMostNestedExpansions) fail("its sparsity rule or decomposition never ends");
    const Graph graph = anonymous_graph();
    GraphData& data = Access::data(graph);
    data.label = op().name;
    Variables inputs;
    Ids placeholders;
    Ids arguments;
    for (const Id input : node_.operands()) {
      // A decomposition may turn on sizes, so those are constants.
      const TensorType& declared = frame_.graph.type(input);
      const Tensor value = may_hold_sizes(declared) ? frame_.values.value(input) : Tensor();
      inputs.push_back(value.defined() ? add_constant(data, value) : add_placeholder(data, declared));
      if (value.defined()) continue;
      placeholders.push_back(inputs.back().id());
      arguments.push_back(input);
    }
    Variables results;
    try {
      results = function({*this, graph, inputs});
    } catch (const Error&) {
      return false;  // it needs a size or a value that only a run gives
    }
    if (results.size() != output_count()) fail("{} results stand for its {}", results.size(), output_count());
    expanding.push_back(&op());
    const std::vector<Dependence> found =
        frame_.call({data.shared_from_this(), std::move(placeholders), ids_in(data, results)}, arguments);
    expanding.pop_back();
    for (std::size_t output = 0; output < found.size(); ++output) {
      flush(output);
      frame_.add(result(output), found[output]);
    }
    return true;
  }

  std::optional<AxisMap> map_of(std::size_t input, std::int64_t axis) const {
    try {
      return op().map_axis ? op().map_axis({*this, outputs_, input, axis}) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;  // it needs a size that only a run gives
    }
  }

  // Everything depends on everything, except for the axes along which the op can be computed in parts.
  void by_axis_map() const {
    for (std::size_t input = 0; input < input_count(); ++input) {
      if (!varies(input)) continue;
      const Sizes extent = frame_.extent(operand(input));
      std::vector<Sizes> axes(output_count(), Sizes(extent.size(), kMixed));
      for (std::int64_t axis = 0; axis < std::ssize(extent); ++axis) {
        const std::optional<AxisMap> map = extent[axis] > 1 ? map_of(input, axis) : std::nullopt;
        if (!map || map->inputs.at(input) != axis) continue;
        for (std::size_t output = 0; output < output_count(); ++output) {
          const std::int64_t target = map->outputs.at(output);
          const bool is_free = target >= 0 && std::ranges::count(axes[output], target) == 0;
          if (is_free && output_type(output).shape.has_rank()) axes[output][axis] = target;
        }
      }
      for (std::size_t output = 0; output < output_count(); ++output) depends_along(input, axes[output], output);
    }
  }

  Frame& frame_;
  SetArrays& arrays_;
  const NodeData& node_;
  std::span<const TensorType> outputs_;
  Sizes input_counts_;
  Sizes output_counts_;
  // For each output, the writes that are not yet in its array.
  mutable std::vector<std::vector<SetArrays::Write>> writes_;
};

}  // namespace

void follow_op(Frame& frame, const NodeData& node) {
  bool is_concrete = has_static_shapes(frame.graph, node);
  if (node.op->has(Trait::elementwise) && !(is_concrete && node.op->sparsity)) {
    for (const Id output : node.outputs()) {
      for (const Id operand : node.operands()) add_elementwise(frame, operand, output);
    }
    return;
  }
  std::vector<const Facts*> inputs;
  inputs.reserve(node.inputs.size());
  for (const Id input : node.inputs) inputs.push_back(&frame.graph.variables[input].facts);
  std::vector<Facts> attribute_values(node.inputs.size() - node.operand_count);
  for (std::size_t i = node.operand_count; i < node.inputs.size(); ++i) {
    const Tensor value = frame.values.value(node.inputs[i]);
    if (value.defined()) inputs[i] = &(attribute_values[i - node.operand_count] = facts_of(value));
    is_concrete = is_concrete && value.defined();
  }
  const std::vector<Attribute> attributes = resolve_attributes(node, inputs);
  TensorTypes outputs;
  for (const Id output : node.outputs()) outputs.push_back(frame.graph.type(output));
  const InferContext op({*node.op, attributes}, std::span(inputs).first(node.operand_count));
  NodeSparsityContext(op, outputs, frame, node).follow(is_concrete);
}

}  // namespace dodiff::sparsity
