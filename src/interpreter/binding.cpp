#include "interpreter/binding.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/ops/logic.hpp"
#include "kernels/common/copy.hpp"
#include "kernels/elementwise/program_kernels.hpp"
#include "ops/support/half_precision.hpp"

namespace dodiff {
namespace {

bool touches_halves(const InferContext& op, std::span<const TensorType> outputs) {
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    if (is_half(op.dtype(input))) return true;
  }
  return std::ranges::any_of(outputs, is_half, &TensorType::dtype);
}

Variables widen(const BuildContext& op, std::span<const TensorType> outputs) {
  const Variables inputs = ops::widened(op.inputs());
  Attributes attributes = op.attributes();
  for (auto& [name, value] : attributes) {
    if (value.kind() == AttributeKind::type) value = computing_type(value.as<DType>());
  }
  Variables results = add_node(op.graph(), op.op().name, inputs, attributes);
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (is_half(results[i].dtype())) fail("it gives {} from float32, so it needs Trait::any_dtype", results[i].dtype());
    results[i] = cast(results[i], outputs[i].dtype);
  }
  return results;
}

Kernel loop_kernel(const KernelContext& op) {
  const Sizes sizes = op.output_sizes();
  kernels::Program program{.count = product(sizes)};
  kernels::Program::Instruction instruction{.loop = op.op().loop(op), .dtype = op.output_type().dtype, .operands = {}};
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    program.inputs.push_back(
        {op.dtype(input), {sizes, broadcast_strides(op.sizes(input), op.strides(input), sizes.size())}});
    instruction.operands.push_back(input);
  }
  program.instructions.push_back(std::move(instruction));
  program.outputs.push_back({op.input_count(), kernels::Walk::dense(program.count)});
  return kernels::program_kernel(program);
}

}  // namespace

bool has_indices_to_check(const InferContext& op) {
  const OpDef& record = op.op();
  const bool is_composite = !record.kernel && !record.loop && !record.view;
  if (!is_composite && !record.has(Trait::checks_indices)) return false;
  for (std::size_t input = 0; input < op.input_count(); ++input) {
    if (!is_floating(op.dtype(input)) && op.shape(input).element_count() != 0) return true;
  }
  return false;
}

Route route_of(const InferContext& op, std::span<const TensorType> outputs) {
  const OpDef& record = op.op();
  bool empty = true;
  for (const TensorType& output : outputs) {
    if (!output.shape.is_static()) {
      if (record.decompose) return Route::decomposition;
      fail("its result is {}, whose sizes cannot be told from its inputs", output);
    }
    empty = empty && std::ranges::count(output.shape.dims(), Dim(0)) > 0;
  }
  if (empty && !has_indices_to_check(op) && !record.has(Trait::has_effect)) return Route::nothing;
  if (record.view) return Route::view;
  const bool has_kernel = record.loop || record.kernel;
  if (has_kernel && !record.has(Trait::any_dtype) && touches_halves(op, outputs)) return Route::widening;
  if (!has_kernel || (record.accepts && !record.accepts(op))) {
    if (!record.decompose) fail("it has no kernel for these inputs, and no decomposition");
    return Route::decomposition;
  }
  return record.loop ? Route::loop : Route::kernel;
}

Variables expand(Route route, const BuildContext& op, std::span<const TensorType> outputs) {
  const Variables results = route == Route::widening ? widen(op, outputs) : op.op().decompose(op);
  if (results.size() != outputs.size()) {
    fail("its decomposition gives {} results, but its shape rule {}", results.size(), outputs.size());
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].dtype() != outputs[i].dtype || provably_different(results[i].shape(), outputs[i].shape)) {
      fail("its decomposition gives {}, but its shape rule {}", results[i].type(), outputs[i]);
    }
  }
  return results;
}

Layout view_of(const KernelContext& op) {
  std::optional<Layout> layout = op.op().view(op, {.strides = op.strides(0)});
  if (!layout) fail("its view gives no layout for a row-major input");
  return std::move(*layout);
}

Kernel bind_kernel(Route route, const KernelContext& op) {
  if (route == Route::loop) return loop_kernel(op);
  if (route == Route::view) return copy_kernel(op.output_type(), view_of(op));
  if (route == Route::nothing) return {.run = [](const KernelCall& /*call*/) {}};
  // A kernel may fill tables as long as its operands, so these must fit in memory. With 64 bits, every shape does.
  if constexpr (sizeof(std::size_t) < 8) {
    for (std::size_t i = 0; i < op.input_count(); ++i) byte_count(op.type(i));
    for (std::size_t i = 0; i < op.output_count(); ++i) byte_count(op.output_type(i));
  }
  Kernel kernel = op.op().kernel(op);
  if (!kernel.run) fail("its kernel has no function to run");
  // This throws if the sizes are too large, so callers can add to them without overflow.
  sum_of_bytes({kernel.workspace_bytes, kernel.scratch_bytes});
  return kernel;
}

Kernel copy_kernel(const TensorType& type, const Layout& layout) {
  const Sizes sizes = type.shape.sizes();
  const kernels::StridedCopy copy(size_of(type.dtype), sizes, layout.strides, row_major_strides(sizes));
  const std::int64_t offset = layout.offset * static_cast<std::int64_t>(size_of(type.dtype));
  return {.run = [=](const KernelCall& call) { copy.run(call, call.input<std::byte>(0) + offset, call.outputs[0]); },
          .parallel = copy.parallel()};
}

}  // namespace dodiff
