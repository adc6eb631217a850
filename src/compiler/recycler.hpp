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

// Hands out tensors for a call's results, using earlier results again once their owner has let go of them.
class Recycler {
 public:
  std::shared_ptr<std::vector<Tensor>> take(std::span<const TensorType> types);

 private:
  std::array<std::shared_ptr<std::vector<Tensor>>, 4> handed_out_;
  std::size_t next_ = 0;
};

}  // namespace dodiff::compiler
