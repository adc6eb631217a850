#include "dodiff/dataset.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/message.hpp"
#include "train/seeds.hpp"

namespace dodiff {
namespace {

Tensor gather_rows(const Tensor& tensor, std::span<const std::int64_t> rows) {
  const auto is_gap = [](std::int64_t row, std::int64_t next) { return next != row + 1; };
  if (!rows.empty() && std::ranges::adjacent_find(rows, is_gap) == rows.end()) {
    return tensor.rows(rows.front(), rows.back() + 1);
  }
  Sizes shape = tensor.shape();
  shape[0] = std::ssize(rows);
  Tensor batch = Tensor::empty(tensor.dtype(), std::move(shape));
  if (batch.element_count() == 0) return batch;
  const std::size_t width = batch.byte_count() / rows.size();
  const auto* const source = static_cast<const char*>(tensor.bytes());
  auto* const target = static_cast<char*>(batch.bytes());
  for (std::size_t at = 0; at < rows.size(); ++at) std::memcpy(target + at * width, source + rows[at] * width, width);
  return batch;
}

Dataset subset(const Dataset& whole, Sizes chosen) {
  std::ranges::sort(chosen);
  const std::int64_t size = std::ssize(chosen);
  return {size, [whole, chosen = std::move(chosen)](std::span<const std::int64_t> rows, std::int64_t epoch,
                                                    std::uint64_t seed) {
            Sizes originals;
            for (const std::int64_t row : rows) originals.push_back(chosen[row]);
            return whole.batch(originals, epoch, seed);
          }};
}

}  // namespace

Dataset::Dataset(std::vector<Tensor> tensors) : is_in_memory_(true) {
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined() || tensor.rank() == 0) fail("each of a data set's tensors needs an axis of rows");
    row_count_ = tensors[0].shape()[0];
    if (tensor.shape()[0] != row_count_) {
      fail("a data set's tensors need the same number of rows, but are {} and {}", tensors[0].type(), tensor.type());
    }
  }
  source_ = [tensors = std::move(tensors)](std::span<const std::int64_t> rows, std::int64_t, std::uint64_t) {
    std::vector<Tensor> batch;
    batch.reserve(tensors.size());
    for (const Tensor& tensor : tensors) batch.push_back(gather_rows(tensor, rows));
    return batch;
  };
}

Dataset::Dataset(std::int64_t rows, BatchSource source) {
  if (!source) fail("the batch source is empty");
  set_source(rows, [source = std::move(source)](std::span<const std::int64_t> batch, std::int64_t, std::uint64_t) {
    return source(batch);
  });
}

void Dataset::set_source(std::int64_t rows, SeededSource source) {
  if (rows < 0) fail("a data set cannot have {} rows", rows);
  if (!source) fail("the batch source is empty");
  row_count_ = rows;
  source_ = std::move(source);
}

std::vector<Tensor> Dataset::batch(std::span<const std::int64_t> rows, std::int64_t epoch, std::uint64_t seed) const {
  for (const std::int64_t row : rows) {
    if (row < 0 || row >= row_count_) fail("the data set has {} rows, so no row {}", row_count_, row);
  }
  std::vector<Tensor> tensors = source_ ? source_(rows, epoch, seed) : std::vector<Tensor>();
  for (const Tensor& tensor : tensors) {
    if (tensor.defined() && tensor.rank() > 0 && tensor.shape()[0] == std::ssize(rows)) continue;
    fail("the batch source was asked for {} rows, and gave {}", rows.size(),
         tensor.defined() ? to_string(tensor.type()) : "none");
  }
  return tensors;
}

std::pair<Dataset, Dataset> Dataset::split(double share, std::uint64_t seed) const {
  const double count = std::round(share * static_cast<double>(row_count_));
  if (!(count >= 1 && count < static_cast<double>(row_count_))) {
    fail("a share of {} does not leave some of the {} rows on both sides", share, row_count_);
  }
  const Sizes order = train::shuffled_rows(row_count_, seed);
  const auto cut = order.begin() + static_cast<std::ptrdiff_t>(count);
  std::pair parts{subset(*this, {cut, order.end()}), subset(*this, {order.begin(), cut})};
  parts.first.is_in_memory_ = parts.second.is_in_memory_ = is_in_memory_;
  return parts;
}

}  // namespace dodiff
