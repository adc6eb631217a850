#include "formats/onnx/straight_through.hpp"

#include <algorithm>

#include "dodiff/control_flow.hpp"
#include "formats/onnx/context.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "ops/support/arguments.hpp"

namespace dodiff::onnx {
namespace {

bool is_quantized(const Value& value) { return value.surrogate.defined(); }

bool lacks_surrogate(const Value& value) {
  return value.tensor.defined() && is_integer(value.tensor.dtype()) && !is_quantized(value);
}

// The node's results on reals, or nothing if it takes none. Other integers of the quantised type are first taken to be
// operands, as in Concat and Clip, and then to be indices.
std::optional<Values> convert_on_reals(const Call& call, const Conversion& convert) {
  const DType integers = std::ranges::find_if(call.values(), is_quantized)->tensor.dtype();
  const DType reals = size_of(integers) < 4 ? float32 : float64;
  for (const bool others_too : {true, false}) {
    Values inputs = call.values();
    for (Value& input : inputs) {
      const bool is_alike = input.tensor.defined() && input.tensor.dtype() == integers;
      if (is_quantized(input) || (others_too && is_alike)) input = as_reals(input, reals);
    }
    try {
      return convert(call.with_inputs(std::move(inputs)));
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

// A surrogate that depends on all the reals that the node reads, and whose gradient fails.
Variable refusing_surrogate(const Call& call) {
  Values read = call.values();
  for (const std::string& name : call.node().captures) read.push_back(call.captured(name));
  Variables sources;
  for (const Value& value : read) {
    const Variable& source = is_quantized(value) ? value.surrogate : value.tensor;
    if (source.defined() && is_floating(source.dtype())) sources.push_back(source);
  }
  if (sources.empty()) return {};
  const std::string complaint =
      message("no gradient can pass through the quantised results of {} \"{}\"", call.op(), call.node().name());
  const auto zero = [&](const Variables& /*arguments*/) { return Variables{call.scalar(float32, 0)}; };
  const auto refuse = [&](const Variables& arguments, const Variables& /*results*/, const Variables& /*cotangents*/) {
    Variables gradients;
    for (const Variable& argument : arguments) {
      gradients.push_back(
          ops::ensured(zeros_like(argument), call.scalar(boolean, 0), complaint, ErrorKind::unsupported));
    }
    return gradients;
  };
  return custom_gradient(zero, refuse, sources).front();
}

}  // namespace

Variable as_reals(const Value& value, DType dtype) {
  Variable reals = cast(tensors_of({value}).front(), dtype);
  return is_quantized(value) ? reals + cast(value.surrogate - stop_gradient(value.surrogate), dtype) : reals;
}

Value cast_value(const Value& value, DType dtype) {
  if (is_floating(dtype)) return as_reals(value, dtype);
  Value result = cast(tensors_of({value}).front(), dtype);
  if (dtype != boolean) result.surrogate = value.surrogate;
  return result;
}

Values convert_passing_gradients(const Call& call, const Conversion& convert) {
  const std::size_t enclosed = call.context().enclosed_surrogates;
  Values outputs = convert(call);
  if (std::ranges::none_of(outputs, lacks_surrogate)) return outputs;
  bool is_lost = call.context().enclosed_surrogates != enclosed;
  if (!is_lost && std::ranges::any_of(call.values(), is_quantized)) {
    const std::optional<Values> reals = convert_on_reals(call, convert);
    is_lost = !reals;
    for (std::size_t i = 0; reals && i < std::min(outputs.size(), reals->size()); ++i) {
      const Variable& real = (*reals)[i].tensor;
      if (!lacks_surrogate(outputs[i]) || !real.defined() || !is_floating(real.dtype())) continue;
      outputs[i].surrogate = where(is_finite(real), real, 0);
    }
  }
  const Variable refusal = is_lost ? refusing_surrogate(call) : Variable();
  for (Value& output : outputs) {
    if (lacks_surrogate(output)) output.surrogate = refusal;
  }
  return outputs;
}

void note_enclosed(Context& context, const Values& results) {
  context.enclosed_surrogates += static_cast<std::size_t>(std::ranges::count_if(results, is_quantized));
}

}  // namespace dodiff::onnx
