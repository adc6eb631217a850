#include "transforms/sparsity/coloring.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <optional>

namespace dodiff::sparsity {
namespace {

using Order = std::vector<std::int32_t>;

constexpr std::int32_t kWordColors = 64;
constexpr std::uint64_t kAllColors = ~std::uint64_t{0};

// The colours that occur in each row, as bit masks. Finding a free colour for a column then takes one step for each of
// its entries and each 64 colours, however long the rows are.
class RowColors {
 public:
  explicit RowColors(std::int32_t rows) : rows_(rows) {}

  // The colours from `first` on, which is a multiple of 64.
  std::uint64_t word(std::int32_t row, std::int32_t first) const {
    return first / kWordColors < std::ssize(words_) ? words_[first / kWordColors][row] : 0;
  }
  void add(std::int32_t row, std::int32_t color) {
    while (color / kWordColors >= std::ssize(words_)) words_.emplace_back(rows_);
    words_[color / kWordColors][row] |= std::uint64_t{1} << (color % kWordColors);
  }

 private:
  std::int32_t rows_;
  std::vector<std::vector<std::uint64_t>> words_;
};

// Gives each column in turn the lowest colour that none of its rows forbids. `forbidden` takes the colouring so far, a
// row, the mask of the colours in that row, and the first colour of the mask.
template <class Forbidden>
Coloring color_in_order(const Columns& pattern, const Order& order, const Forbidden& forbidden) {
  Coloring coloring{.colors = std::vector(pattern.count(), kNoColor)};
  RowColors used(pattern.row_count);
  for (const std::int32_t column : order) {
    std::int32_t& color = coloring.colors[column];
    for (std::int32_t first = 0; color == kNoColor && pattern.length(column) > 0; first += kWordColors) {
      std::uint64_t taken = 0;
      for (const std::int32_t row : pattern[column]) {
        taken |= forbidden(coloring, column, row, used.word(row, first), first);
        if (taken == kAllColors) break;
      }
      if (taken != kAllColors) color = first + std::countr_one(taken);
    }
    for (const std::int32_t row : pattern[column]) used.add(row, color);
    coloring.count = std::max(coloring.count, color + 1);
  }
  return coloring;
}

Order longest_first(const Columns& pattern) {
  Order order(pattern.count());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::int32_t column) { return pattern.length(column); });
  return order;
}

// The given order suits bands and blocks, and the longest columns first suits irregular patterns.
template <class Forbidden>
Coloring color_greedily(const Columns& pattern, const Forbidden& forbidden) {
  Order order = longest_first(pattern);
  Coloring best = color_in_order(pattern, order, forbidden);
  if (std::ranges::is_sorted(order)) return best;
  std::iota(order.begin(), order.end(), 0);
  Coloring other = color_in_order(pattern, order, forbidden);
  return other.count < best.count ? other : best;
}

// No two columns of a colour share a row.
Coloring color_columns(const Columns& pattern) {
  return color_greedily(
      pattern, [](const Coloring&, std::int32_t, std::int32_t, std::uint64_t in_row, std::int32_t) { return in_row; });
}

// A way to colour: the longest columns by themselves, and the rows of the remaining ones.
struct Split {
  Order long_columns;
  // It takes at least this many colours.
  std::int32_t least = 0;
};

// A second kind of product repeats some work, so it has to save more than this.
constexpr std::int32_t kCostOfBothModes = 1;

// Rows need at least as many colours as the longest remaining column has entries. The long columns need at least as
// many as meet in one row.
Split best_split(const Columns& pattern) {
  Order order = longest_first(pattern);
  std::vector<std::int32_t> in_row(pattern.row_count);
  std::int32_t most_in_row = 0;
  std::int32_t least = order.empty() ? 0 : pattern.length(order.front());
  std::size_t best = 0;
  for (std::size_t taken = 1; taken < order.size() && most_in_row < least; ++taken) {
    for (const std::int32_t row : pattern[order[taken - 1]]) most_in_row = std::max(most_in_row, ++in_row[row]);
    const std::int32_t colors = most_in_row + pattern.length(order[taken]) + kCostOfBothModes;
    if (colors >= least) continue;
    least = colors;
    best = taken;
  }
  order.resize(best);
  return {.long_columns = std::move(order), .least = least};
}

Bicoloring color_split(const Columns& pattern, const Split& split) {
  std::vector<bool> is_long(pattern.count());
  for (const std::int32_t column : split.long_columns) is_long[column] = true;
  Columns long_part{.row_count = pattern.row_count};
  Columns rest = long_part;
  for (std::int32_t column = 0; column < pattern.count(); ++column) {
    std::vector<std::int32_t>& rows = (is_long[column] ? long_part : rest).rows;
    rows.insert(rows.end(), pattern[column].begin(), pattern[column].end());
    long_part.end_column();
    rest.end_column();
  }
  return {.columns = color_columns(long_part), .rows = color_columns(transposed(rest)), .rows_first = false};
}

Split no_split(const Columns& pattern) {
  Split split;
  for (std::int32_t column = 0; column < pattern.count(); ++column) {
    split.least = std::max(split.least, pattern.length(column));
  }
  return split;
}

std::int32_t cost_of(const Bicoloring& coloring) {
  return coloring.count() + (coloring.rows.count > 0 && coloring.columns.count > 0 ? kCostOfBothModes : 0);
}

}  // namespace

Columns transposed(const Columns& pattern) {
  Columns result{.row_count = pattern.count(),
                 .starts = std::vector<std::int32_t>(static_cast<std::size_t>(pattern.row_count) + 1),
                 .rows = std::vector<std::int32_t>(pattern.rows.size())};
  for (const std::int32_t row : pattern.rows) ++result.starts[row + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<std::int32_t> next = result.starts;
  for (std::int32_t column = 0; column < pattern.count(); ++column) {
    for (const std::int32_t row : pattern[column]) result.rows[next[row]++] = column;
  }
  return result;
}

Bicoloring color_jacobian(const Columns& pattern, JacobianMode mode) {
  struct Candidate {
    Split split;
    bool is_transposed;
  };
  const Columns by_rows = transposed(pattern);
  // Reverse mode comes first, so that it wins a tie.
  std::vector<Candidate> candidates;
  if (mode != JacobianMode::forward) candidates.push_back({.split = no_split(pattern), .is_transposed = false});
  if (mode != JacobianMode::reverse) candidates.push_back({.split = no_split(by_rows), .is_transposed = true});
  for (const bool is_transposed : {false, true}) {
    Split split = mode == JacobianMode::automatic ? best_split(is_transposed ? by_rows : pattern) : Split();
    if (!split.long_columns.empty()) candidates.push_back({.split = std::move(split), .is_transposed = is_transposed});
  }
  // Trying the most promising first avoids colouring in a way that a dense row or column ruins.
  std::vector<std::size_t> order(candidates.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(candidates[i].split.least, i); });
  std::optional<Bicoloring> best;
  for (const std::size_t i : order) {
    const auto& [split, is_transposed] = candidates[i];
    if (best && cost_of(*best) <= split.least) break;
    Bicoloring coloring = color_split(is_transposed ? by_rows : pattern, split);
    if (is_transposed) {
      coloring = {.columns = std::move(coloring.rows), .rows = std::move(coloring.columns), .rows_first = true};
    }
    if (!best || cost_of(coloring) < cost_of(*best)) best = std::move(coloring);
  }
  return std::move(*best);
}

// A column differs from its neighbours. Two columns that meet in row i may share a colour only if it is higher than
// that of column i. So no path of four columns has only two colours.
Coloring color_symmetric(const Columns& pattern) {
  return color_greedily(pattern,
                        [](const Coloring& so_far, std::int32_t column, std::int32_t row, std::uint64_t in_row,
                           std::int32_t first) -> std::uint64_t {
                          if (row == column) return 0;
                          const std::int32_t color = so_far.colors[row];
                          if (color == kNoColor || color >= first + kWordColors) return in_row;
                          if (color < first) return 0;
                          const std::uint64_t own = std::uint64_t{1} << (color - first);
                          return own | (in_row & (own - 1));
                        });
}

}  // namespace dodiff::sparsity
