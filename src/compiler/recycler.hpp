#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "dodiff/tensor.hpp"

namespace dodiff::compiler {

// Like comparing types, but with no allocation.
bool has_type(const Tensor& tensor, const TensorType& type);
// Leaves `tensor` with this type and with elements that nothing else can reach, allocating only if it must.
void make_writable(Tensor& tensor, const TensorType& type);

// Memory for a result that is a little larger on each call, as a language model's cache is. New memory for each size
// would cost more in page faults than the result takes to compute.
class GrowingResult {
 public:
  void note_size(std::size_t bytes);
  // Whether the last few sizes have each been a little larger than the one before.
  bool is_growing() const { return growths_ >= 2; }
  // A tensor in a block that has room to grow, and that serves again once the tensor is gone.
  Tensor take(const TensorType& type);

 private:
  std::size_t bytes_ = 0;
  std::size_t growths_ = 0;
  // The caller may hold one result while it feeds another.
  std::array<std::shared_ptr<const Tensor>, 3> blocks_;
};

// Hands out tensors for a call's results, using earlier results again once their owner has let go of them.
class Recycler {
 public:
  std::shared_ptr<std::vector<Tensor>> take(std::span<const TensorType> types);

 private:
  std::array<std::shared_ptr<std::vector<Tensor>>, 4> handed_out_;
  std::size_t next_ = 0;
  std::vector<GrowingResult> growing_;
};

}  // namespace dodiff::compiler
