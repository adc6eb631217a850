#include "dodiff/control_flow.hpp"

#include <algorithm>
#include <ranges>

#include "dodiff/ops/indexing.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "graph/graph_data.hpp"

namespace dodiff::onnx {
namespace {

// A loop whose carries change their shapes is written out, up to this many trips.
constexpr std::int64_t kMostUnrolledTrips = 256;

template <class T>
std::vector<T> part_of(const std::vector<T>& items, std::size_t first, std::size_t count) {
  if (first + count > items.size()) fail("its subgraph has too few outputs");
  const auto begin = items.begin() + static_cast<std::ptrdiff_t>(first);
  return {begin, begin + static_cast<std::ptrdiff_t>(count)};
}

template <class T>
std::vector<T> rest_of(const std::vector<T>& items, std::size_t first) {
  return part_of(items, first, items.size() - std::min(first, items.size()));
}

template <class T>
std::vector<T> joined(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// A loop needs the sizes of its results, and the file may declare those that depend on values.
Values run_body(const Call& call, const GraphProto& body, const Values& arguments) {
  Values outputs = call.run(body, arguments);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    Variable& tensor = outputs[i].tensor;
    if (!tensor.defined() || !body.outputs[i].shape.is_static()) continue;
    const Shape shape = tensor.shape();
    const bool is_open = !shape.has_rank() || std::ranges::any_of(shape.dims(), &Dim::is_unknown);
    if (is_open && !provably_different(shape, body.outputs[i].shape)) tensor = reshape(tensor, body.outputs[i].shape);
  }
  return outputs;
}

// The same tensor, of which the graph no longer knows even the rank.
Variable with_hidden_shape(const Variable& x) {
  const Variable sizes = shape_of(x);
  return reshape(x, boolean_mask(sizes, sizes >= 0));
}

Values convert_if(const Call& call) {
  const Variable predicate = as_scalar(call.input());
  if (const Tensor known = call.known(predicate); known.defined()) {
    return call.run(call.body(known.item<bool>() ? "then_branch" : "else_branch"), {});
  }
  const Graph& graph = call.graph();
  const auto close = [&](std::string_view name) {
    return trace_subgraph(graph, {},
                          [&](const Variables& /*none*/) { return tensors_of(call.run(call.body(name), {})); });
  };
  const Closure first = close("then_branch");
  const Closure second = close("else_branch");
  // ONNX lets the branches give different shapes.
  const Variables a = first.subgraph.outputs();
  const Variables b = second.subgraph.outputs();
  const auto branch = [&](const Closure& closure) -> std::function<Variables()> {
    return [&] {
      Variables results = closure.subgraph(graph, closure.captures);
      for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
        if (provably_different(a[i].shape(), b[i].shape())) results[i] = with_hidden_shape(results[i]);
      }
      return results;
    };
  };
  return values_of(cond(predicate, branch(first), branch(second)));
}

class Loop {
 public:
  explicit Loop(const Call& call) : call_(call), body_(call.body("body")) {
    for (std::size_t input = 2; input < call.input_count(); ++input) initial_.push_back(call.value(input));
    if (call.has_input(0)) limit_ = maximum(as_scalar(call.input(0)), 0);
    if (!limit_.defined() && !call.has_input(1)) fail("it has neither a trip count nor a condition, and so never ends");
    if (body_.inputs.size() < 2 || body_.outputs.empty()) fail("its body must take an index and a condition");
  }

  Values convert() {
    const Tensor trips = is_counted() ? call_.known(limit_) : Tensor();
    const bool may_unroll = trips.defined() && trips.item<std::int64_t>() <= kMostUnrolledTrips;
    if (std::ranges::any_of(initial_, [](const Value& value) { return !value.tensor.defined(); })) {
      if (!may_unroll) {
        fail("a loop that carries a sequence or an optional needs a fixed count of up to {} trips", kMostUnrolledTrips);
      }
      return unrolled(trips.item<std::int64_t>());
    }
    try {
      return is_counted() ? counted(limit_) : conditional();
    } catch (const Error&) {
      if (!may_unroll || !body_was_built_) throw;
    }
    return unrolled(trips.item<std::int64_t>());
  }

 private:
  // Whether only the trip count ends it: the condition is left out, or starts true and is handed on or set to true.
  bool is_counted() const {
    const auto is_true = [](const Tensor& value) {
      return value.defined() && value.element_count() == 1 && value.item<bool>();
    };
    if (!limit_.defined() || !call_.has_input(1)) return limit_.defined();
    std::string name = body_.outputs.front().name;
    for (const NodeProto& node : std::views::reverse(body_.nodes)) {
      if (node.op == "Identity" && node.name() == name && !node.inputs.empty()) name = node.inputs.front();
    }
    if (!is_true(call_.known(call_.input(1)))) return false;
    if (const Variable outer = call_.captured(name); outer.defined()) return is_true(call_.known(outer));
    const auto stored = std::ranges::find(body_.initializers, name, &StoredTensor::name);
    return stored != body_.initializers.end() ? is_true(stored->value) : name == body_.inputs[1].name;
  }

  // The next condition, the next carries, and the scan outputs.
  Values step(const Variable& index, const Values& carries) {
    const auto as_declared = [&](const Variable& scalar, std::size_t input) -> Value {
      return body_.inputs[input].shape == Shape{1} ? reshape(scalar, 1) : scalar;
    };
    Values outputs =
        run_body(call_, body_, joined({as_declared(index, 0), as_declared(call_.scalar(boolean, 1), 1)}, carries));
    body_was_built_ = true;
    return outputs;
  }

  Values counted(const Variable& trips) {
    const IndexedScanBody body = [&](const Variables& carries, const Variables& /*slices*/, const Variable& index) {
      Variables outputs = tensors_of(step(index, values_of(carries)));
      return ScanResult{.carries = part_of(outputs, 1, carries.size()),
                        .outputs = rest_of(outputs, 1 + carries.size())};
    };
    // The count is a sequence too, so that a loop with no carries finds its graph.
    const Variable indices = arange(call_.graph(), call_.as_integers(trips));
    const ScanResult result = scan(body, tensors_of(initial_), {indices});
    return values_of(joined(result.carries, result.outputs));
  }

  // The scan outputs of a loop that ends by its condition come from a second run, once the trips are counted.
  Values conditional() {
    const auto goes_on = [&](const Variables& state) {
      return limit_.defined() ? logical_and(state[1], state[0] < limit_) : state[1];
    };
    const auto advance = [&](const Variables& state) {
      Variables outputs = tensors_of(step(state[0], values_of(rest_of(state, 2))));
      return joined({state[0] + 1, as_scalar(outputs[0])}, part_of(outputs, 1, initial_.size()));
    };
    const GraphData& graph = Access::data(call_.graph()).innermost();
    const std::int64_t streams = graph.next_stream;
    const Variables last =
        while_loop(goes_on, advance, joined({call_.scalar(int64, 0), as_scalar(call_.input(1))}, tensors_of(initial_)));
    if (call_.output_count() <= initial_.size()) return values_of(rest_of(last, 2));
    if (graph.next_stream != streams)
      fail("a loop that draws random numbers and has scan outputs needs a fixed trip count");
    return counted(last[0]);
  }

  Values unrolled(std::int64_t trips) {
    Values carries = initial_;
    std::vector<Variables> columns;
    for (std::int64_t trip = 0; trip < trips; ++trip) {
      Values outputs = step(call_.graph().constant(Tensor::scalar(trip)), carries);
      carries = part_of(outputs, 1, carries.size());
      const Variables row = tensors_of(rest_of(outputs, 1 + carries.size()));
      columns.resize(row.size());
      for (std::size_t i = 0; i < row.size(); ++i) columns[i].push_back(row[i]);
    }
    for (const Variables& column : columns) carries.emplace_back(stack(column));
    return carries;
  }

  const Call& call_;
  const GraphProto& body_;
  Values initial_;
  Variable limit_;
  bool body_was_built_ = false;
};

// The states and then the scan outputs, given the states and then the scan inputs.
Variables scan_over(const Call& call, const Variables& operands) {
  const std::int64_t count = call.integer("num_scan_inputs");
  if (count < 1 || count > std::ssize(operands)) fail("it cannot scan {} of its {} inputs", count, operands.size());
  const std::size_t states = operands.size() - static_cast<std::size_t>(count);
  const auto setting = [&](std::string_view name, std::size_t index) {
    const Sizes values = call.integers(name);
    return index < values.size() ? values[index] : 0;
  };
  Variables sequences = rest_of(operands, states);
  for (std::size_t i = 0; i < sequences.size(); ++i) {
    if (const std::int64_t axis = setting("scan_input_axes", i); axis != 0)
      sequences[i] = move_axis(sequences[i], axis, 0);
    if (setting(call.opset() < 9 ? "directions" : "scan_input_directions", i) != 0)
      sequences[i] = flip(sequences[i], 0);
  }
  const ScanBody body = [&](const Variables& carries, const Variables& slices) {
    Variables outputs = tensors_of(run_body(call, call.body("body"), values_of(joined(carries, slices))));
    return ScanResult{.carries = part_of(outputs, 0, states), .outputs = rest_of(outputs, states)};
  };
  ScanResult result = scan(body, part_of(operands, 0, states), sequences);
  for (std::size_t i = 0; i < result.outputs.size(); ++i) {
    Variable& output = result.outputs[i];
    if (setting("scan_output_directions", i) != 0) output = flip(output, 0);
    if (const std::int64_t axis = setting("scan_output_axes", i); axis != 0) output = move_axis(output, 0, axis);
  }
  return joined(result.carries, result.outputs);
}

// In opset 8, every operand also has a batch axis.
Values convert_scan(const Call& call) {
  if (call.opset() >= 9) return values_of(scan_over(call, call.inputs()));
  if (call.has_input(0)) fail("sequence lengths are not supported");
  Variables operands;
  for (std::size_t input = 1; input < call.input_count(); ++input) operands.push_back(call.input(input));
  const ScanBody each = [&](const Variables& /*carries*/, const Variables& sample) {
    return ScanResult{.outputs = scan_over(call, sample)};
  };
  return values_of(scan(each, {}, operands).outputs);
}

}  // namespace

Converters control_flow_converters() {
  return {{"If", convert_if}, {"Loop", [](const Call& call) { return Loop(call).convert(); }}, {"Scan", convert_scan}};
}

}  // namespace dodiff::onnx
