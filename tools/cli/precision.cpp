#include "precision.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace dodiff::tools {
namespace {

struct Column {
  // Welford's update, with the number of values so far.
  void include(double value, double rounded, double count) {
    const double step = value - mean;
    mean += step / count;
    squares += step * (value - mean);
    low = std::min(low, value);
    high = std::max(high, value);
    error = std::max(error, std::abs(rounded - value));
  }
  bool varies() const { return high - low > 4 * std::numeric_limits<double>::epsilon() * std::max(high, -low); }

  double mean = 0;
  double squares = 0;
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  double error = 0;
};

}  // namespace

std::optional<std::int64_t> lost_column(const Tensor& rows, DType dtype, const Rounding& limit) {
  if (rows.dtype() == dtype || dtype == float64 || size_of(rows.dtype()) == 1 || rows.element_count() == 0) return {};
  const std::int64_t count = rows.shape()[0];
  const std::int64_t width = rows.element_count() / count;
  const std::int64_t block_rows = std::max<std::int64_t>(1, (1 << 16) / width);
  std::vector<Column> columns(width);
  for (std::int64_t begin = 0; begin < count; begin += block_rows) {
    const Tensor block = rows.rows(begin, std::min(begin + block_rows, count));
    const std::vector<double> values = block.to_vector<double>();
    const std::vector<double> rounded = block.cast(dtype).to_vector<double>();
    for (std::int64_t at = 0; at < std::ssize(values); ++at) {
      const std::int64_t row = begin + at / width;
      columns[at % width].include(values[at], rounded[at], static_cast<double>(row + 1));
    }
  }
  const auto lost = std::ranges::find_if(columns, [&](const Column& column) {
    const double deviation = std::sqrt(column.squares / static_cast<double>(count));
    return std::isinf(column.error) ||
           (column.varies() && column.error > std::max(limit.share * deviation, limit.allowance));
  });
  return lost == columns.end() ? std::nullopt : std::optional(lost - columns.begin());
}

}  // namespace dodiff::tools
