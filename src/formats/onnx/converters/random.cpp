// Random draws follow the graph's seed, whatever seed a node has.
#include "dodiff/ops/random.hpp"

#include "dodiff/ops/distributions.hpp"
#include "formats/onnx/converters/converters.hpp"
#include "ops/nn/layers.hpp"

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

// A bool scalar. From opset 7 to 11 a model cannot ask for training.
Variable is_training(const Call& call) {
  if (call.has_input(2)) return as_scalar(call.input(2));
  return call.scalar(boolean, call.opset() < 7 && !call.flag("is_test") ? 1 : 0);
}

// A fixed rate in training mode makes a layer, whose mode can be changed. Any other setting is left to the inputs.
Values convert_dropout(const Call& call) {
  const Variable x = call.input();
  const Variable trains = is_training(call);
  const Variable rate = call.has_input(1) ? as_scalar(call.input(1)) : call.scalar(float32, call.real("ratio", 0.5));
  const Tensor known_mode = call.known(trains);
  const Tensor known_rate = call.known(rate);
  const DType mask_type = call.opset() < 10 ? x.dtype() : boolean;
  if (known_mode.defined() && !known_mode.item<bool>()) return {x, full(call.graph(), mask_type, ops::sizes_of(x), 1)};
  if (known_mode.defined() && known_rate.defined()) {
    const Variable y = dropout_layer(x, known_rate.item<double>(), true);
    // The same key and stream draw the same mask.
    const Variable factors = apply_op("dropout_layer", {ones_like(x), y.node().inputs()[1]}, y.node().attributes());
    return {y, cast(not_equal(factors, 0), mask_type)};
  }
  const Variable share = where(trains, widened(rate), 0);
  if (!call.wants(1)) return {dropout(x, share)};
  const Variable factors = dropout(ones_like(x), share);
  return {x * factors, cast(not_equal(factors, 0), mask_type)};
}

}  // namespace

Converters random_converters() {
  return {
      {"Bernoulli",
       [](const Call& call) {
         const Variable probability = widened(call.input());
         const Variable draws = random_uniform(call.graph(), probability.dtype(), shape_of_draw(call));
         return cast(draws < probability, type_of_draw(call));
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
