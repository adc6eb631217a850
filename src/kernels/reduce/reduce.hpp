#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "dodiff/kernel.hpp"
#include "dodiff/shape.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/reduce/reduce_loops.hpp"

namespace dodiff::kernels {

// Reduces any axes of a row-major tensor, as a list of passes that each shorten one axis. No pass adds more than
// some dozens of terms in a row, so long sums stay accurate, and the order of the terms depends on the shape alone.
class Reducer {
 public:
  // Called on each range of the result by the thread that has just written it.
  using Finish = std::function<void(const void* source, void* target, std::int64_t begin, std::int64_t end)>;

  // `axes` are counted from the front. No axes means none.
  Reducer(Combine combine, DType dtype, const Sizes& sizes, const Sizes& axes, Finish finish = {});

  bool parallel() const;
  std::size_t workspace_bytes() const { return workspace_bytes_; }
  void run(const KernelCall& call, const void* source, void* target, std::byte* workspace) const;

 private:
  struct Step {
    ReducePass pass;
    ReduceLoop loop;
    Blocks blocks;
    std::size_t workspace_offset;
  };
  void add_steps(Combine combine, DType dtype, AroundAxis around);

  std::vector<Step> steps_;
  Finish finish_;
  std::size_t workspace_bytes_ = 0;
};

Kernel reduce(Combine combine, DType dtype, const Sizes& sizes, const Sizes& axes);
// These three take float32 and float64.
Kernel mean(DType dtype, const Sizes& sizes, const Sizes& axes);
Kernel norm2(DType dtype, const Sizes& sizes, const Sizes& axes);
// sqrt(mean(x²) + epsilon).
Kernel root_mean_square(DType dtype, const Sizes& sizes, const Sizes& axes, double epsilon);

}  // namespace dodiff::kernels
