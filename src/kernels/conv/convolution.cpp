#include "kernels/conv/convolution.hpp"

#include <algorithm>
#include <array>

#include "kernels/conv/bias.hpp"
#include "kernels/conv/methods.hpp"
#include "kernels/conv/packed_weights.hpp"

namespace dodiff::kernels {
namespace {

// The result of sums over no terms.
Kernel zeros_kernel(DType dtype, std::int64_t rows, std::int64_t columns) {
  return {.run = [=](const KernelCall& call) {
    std::fill_n(call.output<std::byte>(), static_cast<std::size_t>(rows * columns) * size_of(dtype), std::byte{});
    call.finish({0, rows, 0, columns});
  }};
}

Kernel image_kernel(DType dtype, const Convolution& convolution, bool transposed, bool may_transform) {
  const ConvImage result = convolution.result(transposed);
  if (convolution.source(transposed).elements() == 0) return zeros_kernel(dtype, result.positions(), result.channels);
  const PackedWeights weights(dtype, convolution, transposed);
  if (weights.is_narrow) return depthwise_kernel(dtype, convolution, transposed);
  if (may_transform && weights.suits_winograd && winograd_pays(convolution, transposed))
    return winograd_kernel(convolution, transposed);
  return direct_kernel(dtype, convolution, transposed);
}

// It packs the weights into its workspace on each call.
Kernel unpacked_kernel(DType dtype, const Convolution& convolution, bool transposed) {
  Kernel kernel = image_kernel(dtype, convolution, transposed, false);
  if (convolution.source(transposed).elements() == 0) return kernel;
  const PackedWeights weights(dtype, convolution, transposed);
  Kernel pack = weights.pack_kernel();
  const std::size_t bytes = aligned(memory_for(weights.size(), size_of(dtype)));
  kernel.workspace_bytes = sum_of_bytes({kernel.workspace_bytes, bytes});
  kernel.scratch_bytes = std::max(kernel.scratch_bytes, pack.scratch_bytes);
  kernel.parallel = kernel.parallel || pack.parallel;
  kernel.run = [first = std::move(pack.run), second = std::move(kernel.run), bytes](const KernelCall& call) {
    void* const packed = call.workspace;
    first({.inputs = call.inputs + 1, .outputs = &packed, .workers = call.workers});
    const std::array<const void*, 2> inputs{call.inputs[0], packed};
    second({inputs.data(), call.outputs, call.workspace + bytes, call.workers, call.epilogue});
  };
  return kernel;
}

Kernel gradient_kernel(DType dtype, const Convolution& convolution, bool may_transform) {
  const Window& window = convolution.window;
  if (convolution.input().elements() == 0) {
    return zeros_kernel(dtype, convolution.output_channels, window.channels / convolution.groups * window.taps());
  }
  const PackedWeights weights(dtype, convolution, false);
  if (weights.is_narrow) return depthwise_gradient_kernel(dtype, convolution);
  if (may_transform && weights.suits_winograd && winograd_gradient_pays(convolution))
    return winograd_gradient_kernel(convolution);
  return direct_gradient_kernel(dtype, convolution);
}

}  // namespace

Kernel conv_kernel(DType dtype, const Convolution& convolution) { return unpacked_kernel(dtype, convolution, false); }

Kernel conv_transpose_kernel(DType dtype, const Convolution& convolution) {
  return unpacked_kernel(dtype, convolution, true);
}

Kernel conv_weight_gradient_kernel(DType dtype, const Convolution& convolution) {
  return gradient_kernel(dtype, convolution, false);
}

Kernel packed_conv_kernel(DType dtype, const Convolution& convolution, bool transposed, const ConvFinish& finish) {
  if (!transposed && convolution.input().elements() > 0 && PackedWeights(dtype, convolution, false).is_narrow)
    return depthwise_kernel(dtype, convolution, false, finish);
  Kernel kernel = image_kernel(dtype, convolution, transposed, true);
  if (!finish.has_bias) return kernel;
  return with_bias(std::move(kernel), dtype, convolution.result(transposed).channels, finish.rectifier);
}

Kernel fastest_weight_gradient_kernel(DType dtype, const Convolution& convolution) {
  return gradient_kernel(dtype, convolution, true);
}

}  // namespace dodiff::kernels
