#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/tensor.hpp"

/// @file
/// @ingroup training
/// The data that fit() and evaluate() read in batches.

namespace dodiff {

/// Loads a batch. It returns one tensor for each input of the model, with the requested rows in order along the first
/// axis.
using BatchSource = std::function<std::vector<Tensor>(std::span<const std::int64_t> rows)>;

/// Rows of data for training or evaluation. Copies of a data set share the rows.
class Dataset {
 public:
  /// Creates an empty data set.
  Dataset() = default;
  /// Uses `tensors` without copying them. Their first axes must have the same size.
  DODIFF_API Dataset(std::vector<Tensor> tensors);
  /// Uses the tensors of a braced list, such as `{images, labels}`, without copying them.
  Dataset(std::initializer_list<Tensor> tensors) : Dataset(std::vector<Tensor>(tensors)) {}
  /// Loads each batch from `source`. Use it for data that is larger than memory or is generated on demand.
  DODIFF_API Dataset(std::int64_t rows, BatchSource source);
  /// Loads each batch from `source(rows, epoch, seed)`, for data that changes between epochs, as with augmentation.
  /// fit() passes the number of the epoch, from 0, and a seed for that epoch that follows from FitOptions::seed. So a
  /// resumed run sees the same batches as an unbroken one. Validation, evaluate() and L-BFGS pass 0 for both.
  template <std::invocable<std::span<const std::int64_t>, std::int64_t, std::uint64_t> Source>
    requires(!std::invocable<Source, std::span<const std::int64_t>>)
  Dataset(std::int64_t rows, Source source) {
    set_source(rows, std::move(source));
  }

  /// Returns the number of rows.
  std::int64_t row_count() const { return row_count_; }
  /// Returns true if the rows come from tensors, and false if they come from a BatchSource.
  bool is_in_memory() const { return is_in_memory_; }
  /// Returns the given rows of each tensor. The results may share memory with the data set. Throws if a row is out of
  /// range. `epoch` and `seed` go to a source that takes them.
  DODIFF_API std::vector<Tensor> batch(std::span<const std::int64_t> rows, std::int64_t epoch = 0,
                                       std::uint64_t seed = 0) const;
  /// Splits the rows at random. The second data set gets the fraction `share` of the rows, and the first gets the rest.
  /// Throws if either would be empty.
  DODIFF_API std::pair<Dataset, Dataset> split(double share, std::uint64_t seed = 0) const;

 private:
  using SeededSource = std::function<std::vector<Tensor>(std::span<const std::int64_t>, std::int64_t, std::uint64_t)>;
  DODIFF_API void set_source(std::int64_t rows, SeededSource source);

  std::int64_t row_count_ = 0;
  SeededSource source_;
  bool is_in_memory_ = false;
};

}  // namespace dodiff
