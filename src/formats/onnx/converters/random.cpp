// Random draws follow the graph's seed, whatever seed a node has.
#include "dodiff/ops/random.hpp"

#include "dodiff/ops/distributions.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

// An op of the kind "Like" takes its shape, and by default its type, from its input.
Integers shape_of_draw(const Call& call) {
  return call.has_input(0) ? ops::sizes_of(call.input()) : call.integers("shape");
}

DType type_of_draw(const Call& call) { return call.dtype("dtype", call.has_input(0) ? call.input().dtype() : float32); }

Variable draw_uniform(const Call& call) {
  return random_uniform(call.graph(), type_of_draw(call), shape_of_draw(call), call.real("low", 0),
                        call.real("high", 1));
}

Variable draw_normal(const Call& call) {
  return random_normal(call.graph(), type_of_draw(call), shape_of_draw(call), call.real("mean", 0),
                       call.real("scale", 1));
}

// The share that is dropped, or no variable for inference. From opset 7 to 11 a model cannot ask for training.
Variable dropout_rate(const Call& call) {
  const DType dtype = call.input().dtype();
  const Variable rate =
      call.has_input(1) ? cast(as_scalar(call.input(1)), dtype) : call.scalar(dtype, call.real("ratio", 0.5));
  if (call.opset() < 7) return call.flag("is_test") ? Variable() : rate;
  if (!call.has_input(2)) return {};
  const Variable trains = as_scalar(call.input(2));
  const Tensor known = call.known(trains);
  return known.defined() && !known.item<bool>() ? Variable() : where(trains, rate, 0);
}

Values convert_dropout(const Call& call) {
  const Variable x = call.input();
  const Variable rate = dropout_rate(call);
  const DType mask_type = call.opset() < 10 ? x.dtype() : boolean;
  if (!rate.defined()) return {x, full(call.graph(), mask_type, ops::sizes_of(x), 1)};
  if (!call.wants(1)) return {dropout(x, rate)};
  const Variable factors = dropout(ones_like(x), rate);
  return {x * factors, cast(not_equal(factors, 0), mask_type)};
}

}  // namespace

Converters random_converters() {
  return {
      {"Bernoulli",
       [](const Call& call) {
         const Variable draws = random_uniform(call.graph(), call.input().dtype(), shape_of_draw(call));
         return cast(draws < call.input(), type_of_draw(call));
       }},
      {"Dropout", convert_dropout},
      {"Multinomial",
       [](const Call& call) {
         return cast(random_categorical(call.input(), call.integer("sample_size", 1)), call.dtype("dtype", int32));
       }},
      {"RandomNormal", draw_normal},
      {"RandomNormalLike", draw_normal},
      {"RandomUniform", draw_uniform},
      {"RandomUniformLike", draw_uniform},
  };
}

}  // namespace dodiff::onnx
