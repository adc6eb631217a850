// Loop and Scan.
#include <algorithm>
#include <ranges>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/indexing.hpp"
#include "formats/onnx/context.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "formats/onnx/varying_carries.hpp"
#include "graph/graph_data.hpp"
#include "ops/support/lists.hpp"

namespace dodiff::onnx {
namespace {

// A loop whose carries provably change their shapes is written out, up to this many trips.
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
        fail(ErrorKind::unsupported,
             "a loop that carries a sequence or an optional needs a fixed count of up to {} trips", kMostUnrolledTrips);
      }
      return unrolled(trips.item<std::int64_t>());
    }
    const LoopStep plain = [this](const Variable& index, const Variables& carries) {
      return tensors_of(step(index, values_of(carries)));
    };
    const Variables initial = tensors_of(initial_);
    Variables results;
    try {
      results = is_counted() ? counted(plain, initial, limit_) : conditional(plain, initial);
    } catch (const Error&) {
      if (!body_was_built_) throw;
      if (may_unroll) return unrolled(trips.item<std::int64_t>());
      const VaryingCarries varying(call_.graph(), plain, initial);
      if (varying.empty()) throw;
      return values_of(padded(plain, initial, varying));
    }
    if (keeps_shapes_ || call_.context().has_steady_loops) return values_of(results);
    const VaryingCarries varying(call_.graph(), plain, initial);
    return values_of(varying.empty() ? results : padded(plain, initial, varying));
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
    if (const Variable outer = call_.captured(name).tensor; outer.defined()) return is_true(call_.known(outer));
    const auto stored = std::ranges::find(body_.initializers, name, &StoredTensor::name);
    return stored != body_.initializers.end() ? is_true(stored->value) : name == body_.inputs[1].name;
  }

  // The next condition, the next carries, and the scan outputs.
  Values step(const Variable& index, const Values& carries) {
    const auto as_declared = [&](const Variable& scalar, std::size_t input) -> Value {
      return body_.inputs[input].shape == Shape{1} ? reshape(scalar, 1) : scalar;
    };
    Values outputs = run_body(call_, body_,
                              ops::chained({as_declared(index, 0), as_declared(call_.scalar(boolean, 1), 1)}, carries));
    if (outputs.size() <= carries.size()) fail("its subgraph has too few outputs");
    body_was_built_ = true;
    for (std::size_t i = 0; i < carries.size(); ++i) {
      const Variable& before = carries[i].tensor;
      const Variable& after = outputs[1 + i].tensor;
      if (before.defined() && after.defined() && !provably_equal(before.shape(), after.shape())) keeps_shapes_ = false;
    }
    return outputs;
  }

  // The last carries, and then the scan outputs.
  Variables counted(const LoopStep& next, const Variables& initial, const Variable& trips) const {
    const IndexedScanBody body = [&](const Variables& carries, const Variables& /*slices*/, const Variable& index) {
      const Variables outputs = next(index, carries);
      return ScanResult{.carries = part_of(outputs, 1, carries.size()),
                        .outputs = rest_of(outputs, 1 + carries.size())};
    };
    // The count is a sequence too, so that a loop with no carries finds its graph.
    const Variable indices = arange(call_.graph(), call_.as_integers(trips));
    const ScanResult result = scan(body, initial, {indices});
    return ops::chained(result.carries, result.outputs);
  }

  // The number of trips, the last condition and the last carries. With a capacity, the carries are packed, and the loop
  // also ends when they outgrow it.
  Variables until_done(const LoopStep& next, const Variables& initial, const Variable& capacity = {}) const {
    const auto goes_on = [&](const Variables& state) {
      Variable verdict = limit_.defined() ? state[0] < limit_ : state[1];
      if (limit_.defined() && call_.has_input(1)) verdict = logical_and(state[1], verdict);
      return capacity.defined() ? logical_and(verdict, all(state.back() <= capacity)) : verdict;
    };
    const auto advance = [&](const Variables& state) {
      const Variables outputs = next(state[0], rest_of(state, 2));
      const Variable condition = call_.has_input(1) ? as_scalar(outputs[0]) : state[1];
      return ops::chained({state[0] + 1, condition}, part_of(outputs, 1, initial.size()));
    };
    const Variable starts = call_.has_input(1) ? as_scalar(call_.input(1)) : call_.scalar(boolean, 1);
    return while_loop(goes_on, advance, ops::chained({call_.scalar(int64, 0), starts}, initial));
  }

  std::int64_t draws() const { return Access::data(call_.graph()).outermost().next_stream; }

  // The scan outputs of a loop that ends by its condition come from a second run, once the trips are counted.
  Variables conditional(const LoopStep& next, const Variables& initial) const {
    const std::int64_t earlier = draws();
    const Variables last = until_done(next, initial);
    if (call_.output_count() <= initial.size()) return rest_of(last, 2);
    if (draws() != earlier)
      fail(ErrorKind::unsupported, "a loop that draws random numbers and has scan outputs needs a fixed trip count");
    return counted(next, initial, last[0]);
  }

  // Trial runs find a capacity for the carries, which doubles whenever they outgrow it. The last one counts the trips.
  Variables padded(const LoopStep& next, const Variables& initial, const VaryingCarries& varying) const {
    const auto within = [&](const Variable& capacity) -> LoopStep {
      return [&, capacity](const Variable& index, const Variables& packed) {
        const Variables outputs = next(index, varying.unpacked(packed));
        return ops::chained(ops::chained({outputs[0]}, varying.packed(part_of(outputs, 1, initial.size()), capacity)),
                            rest_of(outputs, 1 + initial.size()));
      };
    };
    // The state is the capacity, whether it was too small, and the number of trips.
    const auto try_capacity = [&](const Variables& state) -> Variables {
      const Variable& capacity = state[0];
      const Variables last = until_done(within(capacity), varying.packed(initial, capacity), capacity);
      const Variable overflows = last.back() > capacity;
      return {where(overflows, 2 * last.back(), capacity), any(overflows), last[0]};
    };
    const std::int64_t earlier = draws();
    const Variables found = while_loop([](const Variables& state) { return state[1]; }, try_capacity,
                                       {varying.sizes_of(initial), call_.scalar(boolean, 1), call_.scalar(int64, 0)});
    if (draws() != earlier)
      fail(ErrorKind::unsupported, "a loop that draws random numbers cannot change the sizes of its carries");
    const Variables results = counted(within(found[0]), varying.packed(initial, found[0]), found[2]);
    return ops::chained(varying.unpacked(part_of(results, 0, initial.size() + 1)),
                        rest_of(results, initial.size() + 1));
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
  // Whether the shape rules prove that each carry keeps its shape.
  bool keeps_shapes_ = true;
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
    Variables outputs = tensors_of(run_body(call, call.body("body"), values_of(ops::chained(carries, slices))));
    return ScanResult{.carries = part_of(outputs, 0, states), .outputs = rest_of(outputs, states)};
  };
  ScanResult result = scan(body, part_of(operands, 0, states), sequences);
  for (std::size_t i = 0; i < result.outputs.size(); ++i) {
    Variable& output = result.outputs[i];
    if (setting("scan_output_directions", i) != 0) output = flip(output, 0);
    if (const std::int64_t axis = setting("scan_output_axes", i); axis != 0) output = move_axis(output, 0, axis);
  }
  return ops::chained(result.carries, result.outputs);
}

// In opset 8, every operand also has a batch axis.
Values convert_scan(const Call& call) {
  if (call.opset() >= 9) return values_of(scan_over(call, call.inputs()));
  if (call.has_input(0)) fail(ErrorKind::unsupported, "sequence lengths are not supported");
  Variables operands;
  for (std::size_t input = 1; input < call.input_count(); ++input) operands.push_back(call.input(input));
  const ScanBody each = [&](const Variables& /*carries*/, const Variables& sample) {
    return ScanResult{.outputs = scan_over(call, sample)};
  };
  return values_of(scan(each, {}, operands).outputs);
}

}  // namespace

Converters loop_converters() {
  return {{"Loop", [](const Call& call) { return Loop(call).convert(); }}, {"Scan", convert_scan}};
}

}  // namespace dodiff::onnx
