#include "kernels/index/undoable_scatter.hpp"

#include <algorithm>
#include <array>

#include "base/sizes.hpp"
#include "kernels/index/half_scatter.hpp"

namespace dodiff::kernels {

UndoableKernel undoable_scatter(const Indexing& indexing, ScatterMode mode) {
  const Kernel save = gather(indexing);
  const Kernel write = scatter_any_type(indexing, mode);
  const Kernel restore = scatter(indexing, ScatterMode::replace);
  const std::size_t index_bytes =
      static_cast<std::size_t>(product(indexing.index_sizes)) * size_of(indexing.index_dtype);
  // The three kernels share the start of the workspace. The indices and the old elements follow.
  const std::size_t indices = aligned(std::max({save.workspace_bytes, write.workspace_bytes, restore.workspace_bytes}));
  const std::size_t elements = indices + aligned(index_bytes);
  const auto run = [=](const KernelCall& call) {
    void* const saved = call.workspace + elements;
    save.run({.inputs = call.inputs, .outputs = &saved, .workspace = call.workspace, .workers = call.workers});
    std::copy_n(call.input<std::byte>(1), index_bytes, call.workspace + indices);
    write.run(call);
  };
  const auto undo = [=](const KernelCall& call) {
    const std::array<const void*, 3> inputs{call.outputs[0], call.workspace + indices, call.workspace + elements};
    restore.run(
        {.inputs = inputs.data(), .outputs = call.outputs, .workspace = call.workspace, .workers = call.workers});
  };
  return {.kernel = {.run = run,
                     .workspace_bytes = sum_of_bytes({elements, byte_count({indexing.dtype, indexing.picked_sizes})}),
                     .scratch_bytes = std::max({save.scratch_bytes, write.scratch_bytes, restore.scratch_bytes}),
                     .parallel = save.parallel || write.parallel || restore.parallel,
                     .flops = write.flops},
          .undo = undo};
}

}  // namespace dodiff::kernels
