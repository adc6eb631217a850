#include "formats/onnx/varying_carries.hpp"

#include <algorithm>

#include "formats/import/rank.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "graph/inference.hpp"
#include "ops/control/loops.hpp"

namespace dodiff::onnx {
namespace {

// The types that a body takes and gives when numbers stand in for its open sizes.
struct Trial {
  TensorTypes arguments;
  TensorTypes results;
};

// Shape rules lose track of some named sizes, but follow numbers. So a size that is still open in the trial depends on
// values. The numbers differ from name to name unless the body needs them equal.
std::optional<Trial> try_on_numbers(const Closure& body, const TensorTypes& arguments) {
  constexpr std::int64_t kUnit = 24;
  for (const bool are_distinct : {true, false}) {
    Dims names{Dim::unknown()};
    const auto with_numbers = [&](Dims dims) {
      for (Dim& dim : dims) {
        if (dim.is_static()) continue;
        if (std::ranges::count(names, dim) == 0) names.push_back(dim);
        dim = kUnit * (1 + (are_distinct ? std::ranges::find(names, dim) - names.begin() : 0));
      }
      return dims;
    };
    std::vector<Facts> inputs;
    for (const TensorType& type : arguments) inputs.push_back({.type = type});
    for (const Variable& capture : body.captures) inputs.push_back(Access::data(capture).facts);
    for (Facts& input : inputs) {
      if (input.type.shape.has_rank()) input.type.shape = with_numbers(input.type.shape.dims());
      if (input.contents) input.contents = with_numbers(*input.contents);
    }
    try {
      return Trial{.arguments = ops::types_of(inputs), .results = ops::types_of(infer_subgraph(body.subgraph, inputs))};
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

bool keeps_size(const Shape& before, const Shape& after, int axis) {
  return after.has_rank() && after.rank() == before.rank() && provably_equal(before[axis], after[axis]);
}

Variable element(const Variable& vector, std::size_t place) {
  const auto index = static_cast<std::int64_t>(place);
  return slice(vector, index, index + 1);
}

}  // namespace

VaryingCarries::VaryingCarries(const Graph& graph, const LoopStep& step, const Variables& initial) {
  // The first argument is the index, and the first result the condition.
  TensorTypes types = ops::chained({ops::index_type()}, ops::types_of(initial));
  // One size that changes may change others on a later trip.
  for (bool is_settled = false; !is_settled;) {
    const Closure body = trace_subgraph(
        graph, types, [&](const Variables& arguments) { return step(arguments[0], ops::rest_of(arguments, 1)); });
    const TensorTypes results = ops::types_of(body.subgraph.outputs());
    const std::optional<Trial> trial = empty() ? try_on_numbers(body, types) : std::nullopt;
    is_settled = true;
    for (std::size_t i = 1; i < types.size(); ++i) {
      const Shape before = types[i].shape;
      const Shape& after = results[i].shape;
      if (!before.has_rank()) continue;
      if (after.has_rank() && after.rank() != before.rank()) {
        fail(ErrorKind::unsupported,
             "carry {} starts as {}, but the body makes it {}; only a short loop of a fixed count may change a rank",
             i - 1, types[i], results[i]);
      }
      Dims dims = before.dims();
      for (int axis = 0; axis < before.rank(); ++axis) {
        const Axis place{.carry = i - 1, .axis = axis, .rank = before.rank()};
        if (keeps_size(before, after, axis) || std::ranges::count(axes_, place) > 0) continue;
        if (trial && keeps_size(trial->arguments[i].shape, trial->results[i].shape, axis)) continue;
        axes_.push_back(place);
        dims[static_cast<std::size_t>(axis)] = Dim::unknown();
        is_settled = false;
      }
      types[i].shape = dims;
    }
  }
}

Variable VaryingCarries::sizes_of(const Variables& carries) const {
  Variables sizes;
  for (const Axis& place : axes_) sizes.push_back(ops::size_along(carries[place.carry], place.axis));
  return concatenate(sizes);
}

Variables VaryingCarries::packed(Variables carries, const Variable& capacity) const {
  const Variable sizes = sizes_of(carries);
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    const auto [carry, axis, rank] = axes_[i];
    const Variable cut = slice(with_rank(carries[carry], rank), 0, element(capacity, i), axis);
    const auto zeros = [&](std::int64_t count) { return sizes.graph().constant(Tensor::zeros(int64, {count})); };
    const Variable missing = element(capacity, i) - ops::size_along(cut, axis);
    carries[carry] = pad(cut, concatenate({zeros(rank + axis), missing, zeros(rank - axis - 1)}));
  }
  carries.push_back(sizes);
  return carries;
}

Variables VaryingCarries::unpacked(Variables packed) const {
  const Variable sizes = packed.back();
  packed.pop_back();
  for (std::size_t i = 0; i < axes_.size(); ++i) {
    Variable& carry = packed[axes_[i].carry];
    carry = slice(carry, 0, element(sizes, i), axes_[i].axis);
  }
  return packed;
}

}  // namespace dodiff::onnx
