#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "dodiff/kernel.hpp"
#include "dodiff/shape.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {

// Copies a box of elements between any two strided layouts: every transpose, slice, broadcast and concatenation.
class StridedCopy {
 public:
  // Strides are in elements. The source's may be 0, and either's negative.
  StridedCopy(std::size_t element_bytes, const Sizes& sizes, const Sizes& source_strides, const Sizes& target_strides);

  bool parallel() const { return blocks_.parallel(); }
  void run(const KernelCall& call, const void* source, void* target) const;

  struct Axis {
    std::int64_t size;
    std::int64_t source;
    std::int64_t target;
  };
  using MatrixCopy = void (*)(const void* source, void* target, const Axis& rows, const Axis& columns);

 private:
  void run_block(std::int64_t block, const std::byte* source, std::byte* target) const;

  std::int64_t element_bytes_;
  std::vector<Axis> outer_;
  Axis rows_{1, 0, 0};
  Axis columns_{1, 1, 1};
  MatrixCopy copy_;
  // Blocks are runs of pieces: `piece_` rows, or columns, of one matrix.
  bool cuts_columns_ = false;
  std::int64_t piece_ = 1;
  Blocks blocks_{0, 0};
};

// The loop that copies a matrix of such elements on the calling thread, transposing in registers where it can.
StridedCopy::MatrixCopy matrix_copy(std::size_t element_bytes);

// Sets bytes to zero, in parallel if there are many.
void fill_zeros(const KernelCall& call, void* target, std::size_t bytes);
// How fill_zeros shares out its work, for Kernel::parallel.
Blocks zeroing_blocks(std::size_t bytes);

}  // namespace dodiff::kernels
