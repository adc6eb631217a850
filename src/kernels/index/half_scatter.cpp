#include "kernels/index/half_scatter.hpp"

#include <algorithm>
#include <array>

#include "base/elements.hpp"
#include "base/sizes.hpp"

namespace dodiff::kernels {
namespace {

// It works on a float32 table in the workspace, of which only the picked elements are ever written or read.
class HalfScatter {
 public:
  HalfScatter(const Indexing& indexing, ScatterMode mode, Kernel& outer)
      : dtype_(indexing.dtype),
        picked_(product(indexing.picked_sizes)),
        read_half_(gather(indexing)),
        write_half_(scatter(indexing, ScatterMode::replace)) {
    Indexing wide = indexing;
    wide.dtype = float32;
    read_wide_ = gather(wide);
    write_wide_ = scatter(wide, ScatterMode::replace);
    combine_ = scatter(wide, mode);
    for (const Kernel* part : {&read_half_, &write_half_, &read_wide_, &write_wide_, &combine_}) {
      halves_ = std::max(halves_, aligned(part->workspace_bytes));
      outer.scratch_bytes = std::max(outer.scratch_bytes, part->scratch_bytes);
      outer.parallel = outer.parallel || part->parallel;
    }
    singles_ = halves_ + aligned(memory_for(picked_, size_of(dtype_)));
    table_ = aligned(sum_of_bytes({singles_, memory_for(picked_, sizeof(float))}));
    outer.workspace_bytes = sum_of_bytes({table_, memory_for(product(indexing.sizes), sizeof(float))});
    outer.flops = combine_.flops;
  }

  void operator()(const KernelCall& call) const {
    void* const halves = call.workspace + halves_;
    void* const singles = call.workspace + singles_;
    void* const table = call.workspace + table_;
    const auto run = [&](const Kernel& kernel, const void* x, const void* updates, void* result) {
      const std::array inputs{x, call.inputs[1], updates};
      kernel.run({.inputs = inputs.data(), .outputs = &result, .workspace = call.workspace, .workers = call.workers});
    };
    run(read_half_, call.inputs[0], nullptr, halves);
    convert_elements(dtype_, halves, float32, singles, picked_);
    run(write_wide_, table, singles, table);
    convert_elements(dtype_, call.inputs[2], float32, singles, picked_);
    run(combine_, table, singles, table);
    run(read_wide_, table, nullptr, singles);
    convert_elements(float32, singles, dtype_, halves, picked_);
    run(write_half_, call.inputs[0], halves, call.outputs[0]);
  }

 private:
  DType dtype_;
  std::int64_t picked_;
  Kernel read_half_;
  Kernel write_half_;
  Kernel read_wide_;
  Kernel write_wide_;
  Kernel combine_;
  // Offsets in the workspace: the picked elements in each type, and the table.
  std::size_t halves_ = 0;
  std::size_t singles_ = 0;
  std::size_t table_ = 0;
};

}  // namespace

Kernel scatter_any_type(const Indexing& indexing, ScatterMode mode) {
  if (!is_half(indexing.dtype) || mode == ScatterMode::replace) return scatter(indexing, mode);
  Kernel kernel;
  kernel.run = HalfScatter(indexing, mode, kernel);
  return kernel;
}

}  // namespace dodiff::kernels
