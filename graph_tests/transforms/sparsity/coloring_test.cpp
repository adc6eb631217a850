#include "transforms/sparsity/coloring.hpp"

#include <functional>
#include <random>

#include "support/catch.hpp"

namespace dodiff::sparsity {
namespace {

Columns pattern_where(int rows, int columns, const std::function<bool(int, int)>& has_entry) {
  Columns pattern{.row_count = rows};
  for (int column = 0; column < columns; ++column) {
    for (int row = 0; row < rows; ++row) {
      if (has_entry(row, column)) pattern.rows.push_back(row);
    }
    pattern.end_column();
  }
  return pattern;
}

bool is_only_one_of_its_color(std::span<const std::int32_t> line, const Coloring& coloring, std::int32_t member) {
  const std::int32_t color = coloring.colors[member];
  return color >= 0 && color < coloring.count &&
         std::ranges::count(line, color, [&](std::int32_t other) { return coloring.colors[other]; }) == 1;
}

// Each of these returns the number of colours, or -1 if some entry cannot be read from its product.
int jacobian_colors(const Columns& pattern, JacobianMode mode = JacobianMode::automatic) {
  const Bicoloring coloring = color_jacobian(pattern, mode);
  const Columns rows = transposed(pattern);
  for (int column = 0; column < pattern.count(); ++column) {
    for (const int row : pattern[column]) {
      if (coloring.is_from_row(row, column) ? !is_only_one_of_its_color(pattern[column], coloring.rows, row)
                                            : !is_only_one_of_its_color(rows[row], coloring.columns, column)) {
        return -1;
      }
    }
  }
  return coloring.count();
}

int hessian_colors(const Columns& pattern) {
  const Coloring coloring = color_symmetric(pattern);
  for (int column = 0; column < pattern.count(); ++column) {
    for (const int row : pattern[column]) {
      const bool is_read_here = coloring.colors[row] >= coloring.colors[column];
      if (is_read_here && !is_only_one_of_its_color(pattern[row], coloring, column)) return -1;
    }
  }
  return coloring.count;
}

}  // namespace

TEST_CASE("regular patterns take few colours", "[sparse]") {
  const Columns band = pattern_where(200, 200, [](int i, int j) { return std::abs(i - j) <= 1; });
  CHECK(jacobian_colors(band) == 3);
  CHECK(hessian_colors(band) == 3);

  const Columns blocks = pattern_where(210, 210, [](int i, int j) { return i / 70 == j / 70; });
  CHECK(jacobian_colors(blocks) == 70);
  CHECK(hessian_colors(blocks) == 70);

  const Columns wide = pattern_where(20, 200, [](int i, int j) { return i == j / 10; });
  CHECK(jacobian_colors(wide) == 1);
  CHECK(jacobian_colors(transposed(wide)) == 1);
  CHECK(jacobian_colors(wide, JacobianMode::forward) == 10);
  CHECK(jacobian_colors(transposed(wide), JacobianMode::reverse) == 10);
  CHECK(jacobian_colors(pattern_where(3, 0, [](int, int) { return true; })) == 0);
}

TEST_CASE("a few dense rows and columns add a few colours", "[sparse]") {
  for (const int dense : {0, 77, 199}) {
    const Columns arrow = pattern_where(200, 200, [&](int i, int j) { return i == j || i == dense || j == dense; });
    CHECK(jacobian_colors(arrow) == 3);
    CHECK(hessian_colors(arrow) == 2);
  }
  const Columns bordered = pattern_where(22, 202, [](int i, int j) { return i == j / 10 || i >= 20 || j >= 200; });
  CHECK(jacobian_colors(bordered) == 5);
  CHECK(jacobian_colors(transposed(bordered)) == 5);
}

TEST_CASE("every entry of a random pattern can be read from one product", "[sparse]") {
  std::mt19937 random(2);
  for (int trial = 0; trial < 60; ++trial) {
    const int size = trial % 10 == 0 ? 110 : 1 + static_cast<int>(random() % 40);
    std::vector<unsigned> weights(size);
    for (unsigned& weight : weights) weight = random() % 8 == 0 ? 90 : random() % (1 + trial);
    const Columns pattern = pattern_where(
        size, size, [&](int i, int j) { return random() % 100 < std::max(weights[i], weights[size - 1 - j]); });
    for (const JacobianMode mode : {JacobianMode::automatic, JacobianMode::forward, JacobianMode::reverse}) {
      CHECK(jacobian_colors(pattern, mode) >= 0);
    }
    CHECK(jacobian_colors(pattern) <= jacobian_colors(pattern, JacobianMode::forward));
    CHECK(jacobian_colors(pattern) <= jacobian_colors(pattern, JacobianMode::reverse));
    CHECK(hessian_colors(pattern_where(size, size, [&](int i, int j) {
            return std::ranges::binary_search(pattern[std::min(i, j)], std::max(i, j));
          })) >= 0);
  }
}

}  // namespace dodiff::sparsity
