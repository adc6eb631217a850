// Fourier transforms, their windows, and the mel scale.
#include <numbers>

#include "dodiff/ops/fft.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/sorting.hpp"
#include "formats/onnx/converters/converters.hpp"

namespace dodiff::onnx {
namespace {

// A signal's last axis has size 1 if it is real, and 2 if it is complex.
bool is_real(const Variable& signal) { return signal.shape()[-1].size() == 1; }

Variable as_complex(const Variable& signal) {
  return is_real(signal) ? concatenate({signal, zeros_like(signal)}, -1) : signal;
}

Variable spectrum(const Variable& signal, const FftOptions& options, bool onesided) {
  if (!onesided) return fft(as_complex(signal), options);
  if (!is_real(signal)) fail("a one-sided transform needs a real signal, not {}", signal);
  return rfft(squeeze(signal, -1), options);
}

Variable transformed(const Call& call, const Variable& x, const Integers& axis) {
  const FftOptions options{.axes = axis, .lengths = call.integers_or_input("dft_length", 1)};
  if (!call.flag("inverse")) return spectrum(x, options, call.flag("onesided"));
  return call.flag("onesided") ? expand_dims(irfft(as_complex(x), options), -1) : ifft(as_complex(x), options);
}

Variable convert_dft(const Call& call) {
  const Variable x = call.input();
  const Variable given =
      call.has_input(2) ? reshape(call.input(2), 1) : call.constant({call.integer("axis", call.opset() < 20 ? 1 : -2)});
  // ONNX counts the axis of real and imaginary parts.
  const Variable axis = where(given < 0, given + x.rank(), given);
  if (call.known(axis).defined()) return transformed(call, x, call.as_integers(axis));
  // The gradient needs a fixed axis, so one that is fed is moved to the end.
  const Variable others = arange(call.graph(), x.rank() - 2);
  const Variable order = concatenate({where(others < axis, others, others + 1), axis, call.constant({x.rank() - 1})});
  const Variable moved = transpose(x, order);
  const Variable sizes = concatenate({slice(shape_of(moved), 0, -1), ops::size_along(x, -1)});
  return transpose(transformed(call, reshape(moved, sizes), -1), argsort(order));
}

Variable convert_stft(const Call& call) {
  const Variable signal = call.input().rank() == 2 ? expand_dims(call.input(), -1) : call.input();
  const auto count = [&](std::size_t input) { return as_scalar(cast(call.input(input), int64)); };
  Variable length = call.has_input(3) ? count(3) : size_at(signal, 1);
  if (call.has_input(2)) length = size_at(call.input(2), 0);
  const Variable starts =
      arange(call.graph(), call.as_integers(floor_divide(size_at(signal, 1) - length, count(1)) + 1)) * count(1);
  Variable frames = gather(signal, expand_dims(starts, 1) + arange(call.graph(), call.as_integers(length)), 1);
  if (call.has_input(2)) frames *= expand_dims(call.input(2), 1);
  return spectrum(frames, {}, call.flag("onesided", true));
}

Variable real_steps(const Call& call, const Variable& count) {
  return cast(arange(call.graph(), call.as_integers(count)), float64);
}

// a - b cos(t) + c cos(2t), over one turn.
Variable cosine_window(const Call& call, double a, double b, double c) {
  const Variable size = as_scalar(call.input());
  const Variable period = cast(size, float64) - (call.flag("periodic", true) ? 0 : 1);
  const Variable angle = real_steps(call, size) * (2 * std::numbers::pi) / period;
  return cast(a - b * cos(angle) + c * cos(2 * angle), call.dtype("output_datatype", float32));
}

// Triangles between whole frequency bins that are evenly spaced on the mel scale.
Variable convert_mel_weight_matrix(const Call& call) {
  const auto number = [&](std::size_t input) { return cast(as_scalar(call.input(input)), float64); };
  const Variable low = log1p(number(3) / 700);
  const Variable step = (log1p(number(4) / 700) - low) / (number(0) + 2);
  const auto edges = [&](int offset) {
    const Variable hertz = 700 * expm1((real_steps(call, as_scalar(call.input())) + offset) * step + low);
    return floor((number(1) + 1) * hertz / number(2));
  };
  const Variable left = edges(0);
  const Variable centre = edges(1);
  const Variable right = edges(2);
  const Variable bin = expand_dims(real_steps(call, as_scalar(call.input(1)) / 2 + 1), 1);
  const Variable slope =
      where(bin < centre, (bin - left) / maximum(centre - left, 1), (right - bin) / maximum(right - centre, 1));
  return cast(where(equal(bin, centre), 1, maximum(slope, 0)), call.dtype("output_datatype", float32));
}

}  // namespace

Converters signal_converters() {
  return {
      {"BlackmanWindow", [](const Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }},
      {"DFT", convert_dft},
      {"HammingWindow", [](const Call& call) { return cosine_window(call, 25.0 / 46, 21.0 / 46, 0); }},
      {"HannWindow", [](const Call& call) { return cosine_window(call, 0.5, 0.5, 0); }},
      {"MelWeightMatrix", convert_mel_weight_matrix},
      {"STFT", convert_stft},
  };
}

}  // namespace dodiff::onnx
