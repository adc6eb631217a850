#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "dodiff/tensor.hpp"

namespace dodiff {

/// Gives a tensor for each of the model's inputs, whose first axis holds these rows, in this order.
using BatchSource = std::function<std::vector<Tensor>(std::span<const std::int64_t> rows)>;

/// Rows to train on or to evaluate. Copies share them.
class Dataset {
 public:
  /// No rows.
  Dataset() = default;
  /// Tensors whose first axes have one size. They are not copied.
  Dataset(std::vector<Tensor> tensors);
  Dataset(std::initializer_list<Tensor> tensors) : Dataset(std::vector<Tensor>(tensors)) {}
  /// For data that is larger than memory, or made on demand.
  Dataset(std::int64_t rows, BatchSource source);

  std::int64_t row_count() const { return row_count_; }
  /// Whether the rows come from tensors, and not from a BatchSource.
  bool is_in_memory() const { return is_in_memory_; }
  /// These rows of each tensor, which may share its memory. Throws for a row that is out of range.
  std::vector<Tensor> batch(std::span<const std::int64_t> rows) const;
  /// The rest, and a random share of the rows. Neither may be empty.
  std::pair<Dataset, Dataset> split(double share, std::uint64_t seed = 0) const;

 private:
  std::int64_t row_count_ = 0;
  BatchSource source_;
  bool is_in_memory_ = false;
};

}  // namespace dodiff
