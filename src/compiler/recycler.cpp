#include "compiler/recycler.hpp"

#include <algorithm>

namespace dodiff::compiler {

bool has_type(const Tensor& tensor, const TensorType& type) {
  const auto same = [](std::int64_t size, Dim dim) { return Dim(size) == dim; };
  return tensor.dtype() == type.dtype && std::ranges::equal(tensor.shape(), type.shape.dims(), same);
}

void make_writable(Tensor& tensor, const TensorType& type) {
  if (tensor.defined() && has_type(tensor, type) && tensor.is_unique()) return;
  tensor = {};
  tensor = Tensor::empty(type.dtype, type.shape.sizes());
}

std::shared_ptr<std::vector<Tensor>> Recycler::take(std::span<const TensorType> types) {
  const auto is_free = [](const Tensor& tensor, const TensorType& type) {
    return has_type(tensor, type) && tensor.is_unique();
  };
  for (const std::shared_ptr<std::vector<Tensor>>& results : handed_out_) {
    // use_count() is a relaxed load. Dropping the copy after it orders this thread after the last other holder.
    const bool is_let_go = std::shared_ptr<const std::vector<Tensor>>(results).use_count() == 2;
    if (is_let_go && std::ranges::equal(*results, types, is_free)) return results;
  }
  auto results = std::make_shared<std::vector<Tensor>>(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) make_writable((*results)[i], types[i]);
  return handed_out_[next_++ % handed_out_.size()] = results;
}

}  // namespace dodiff::compiler
