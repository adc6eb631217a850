#pragma once

#include <cstdint>

#include "dodiff/kernel.hpp"
#include "dodiff/ops/scatter.hpp"
#include "dodiff/shape.hpp"

// Kernels that follow indices. Each checks them all before it writes, and throws at the first that is out of range.
namespace dodiff::kernels {

struct Indexing {
  DType dtype = float32;
  DType index_dtype = int64;
  // Of the tensor that is indexed.
  Sizes sizes{};
  Sizes index_sizes{};
  // Of what is picked from it.
  Sizes picked_sizes{};
  std::int64_t axis = 0;
  // How many leading axes the indices share with the tensor.
  std::int64_t batch_axes = 0;
  // Whether an index picks one element, as in take_along_axis, rather than a slice.
  bool elements = false;
};

// Throws for an index that is out of range for an axis of that size. It has been converted from `dtype`.
[[noreturn]] void refuse_index(std::int64_t index, DType dtype, std::int64_t size);

// The indices as positions in [0, size). They are written to `room`, unless they are such positions already.
const std::int64_t* positions_of(DType index_dtype, const void* indices, std::int64_t count, std::int64_t size,
                                 std::int64_t* room);

// From x and indices to what they pick.
Kernel gather(const Indexing& indexing);
// From x, indices and updates to x with the updates applied, in the order of the indices. Only `replace` takes bool and
// the half types. If the output is x itself, it touches only what the indices pick.
Kernel scatter(const Indexing& indexing, ScatterMode mode);
// From `count` rows of coordinates to their row-major positions in `sizes`.
Kernel ravel_index(DType index_dtype, std::int64_t count, const Sizes& sizes);
// From `count` permutations of `size` to their inverses, as int64.
Kernel invert_permutation(DType index_dtype, std::int64_t count, std::int64_t size);
// From `count` indices to as many rows of `depth`.
Kernel one_hot(DType index_dtype, std::int64_t count, std::int64_t depth, DType dtype);

}  // namespace dodiff::kernels
