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

void GrowingResult::note_size(std::size_t bytes) {
  // The allocator keeps smaller blocks at hand by itself.
  constexpr std::size_t kLeastBytes = std::size_t{16} << 10U;
  const bool grows = bytes >= kLeastBytes && bytes > bytes_ && bytes - bytes_ <= bytes / 8;
  if (!grows && is_growing()) blocks_ = {};
  growths_ = grows ? growths_ + 1 : 0;
  bytes_ = bytes;
}

Tensor GrowingResult::take(const TensorType& type) {
  for (std::shared_ptr<const Tensor>& block : blocks_) {
    // The copy orders this thread after the last other holder, as in Recycler::take.
    if (std::shared_ptr<const Tensor>(block).use_count() > 2) continue;
    if (block == nullptr || block->byte_count() < bytes_) {
      block = nullptr;
      block = std::make_shared<const Tensor>(Tensor::empty(uint8, {static_cast<std::int64_t>(bytes_ + bytes_ / 4)}));
    }
    return Tensor::borrow(type.dtype, type.shape.sizes(), block->bytes(), block);
  }
  return Tensor::empty(type.dtype, type.shape.sizes());
}

std::shared_ptr<std::vector<Tensor>> Recycler::take(std::span<const TensorType> types) {
  growing_.resize(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    std::size_t bytes = size_of(types[i].dtype);
    for (const Dim size : types[i].shape.dims()) bytes *= static_cast<std::size_t>(size.size());
    growing_[i].note_size(bytes);
  }
  const auto is_free = [](const Tensor& tensor, const TensorType& type) {
    return has_type(tensor, type) && tensor.is_unique();
  };
  for (const std::shared_ptr<std::vector<Tensor>>& results : handed_out_) {
    // use_count() is a relaxed load. Dropping the copy after it orders this thread after the last other holder.
    const bool is_let_go = std::shared_ptr<const std::vector<Tensor>>(results).use_count() == 2;
    if (is_let_go && std::ranges::equal(*results, types, is_free)) return results;
  }
  auto results = std::make_shared<std::vector<Tensor>>(types.size());
  for (std::size_t i = 0; i < types.size(); ++i) {
    (*results)[i] =
        growing_[i].is_growing() ? growing_[i].take(types[i]) : Tensor::empty(types[i].dtype, types[i].shape.sizes());
  }
  // Results that have been outgrown will not fit again.
  if (std::ranges::any_of(growing_, &GrowingResult::is_growing)) {
    handed_out_ = {};
    return results;
  }
  return handed_out_[next_++ % handed_out_.size()] = results;
}

}  // namespace dodiff::compiler
