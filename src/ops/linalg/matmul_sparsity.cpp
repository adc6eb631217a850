#include "ops/linalg/matmul_sparsity.hpp"

#include <algorithm>

#include "base/sizes.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff::ops {
namespace {

// A factor as a batch of matrices. Its lines are the rows of the first factor, or the columns of the second.
struct FactorLines {
  FactorLines(const SparsityContext& op, std::size_t input) : batch(op.sizes(input)), is_vector(batch.size() == 1) {
    const bool is_transposed = op.attribute<bool>(input == 0 ? "transpose_a" : "transpose_b");
    inner_is_last = is_vector || is_transposed == (input == 1);
    if (is_vector) batch.insert(batch.begin(), 1);
    count = batch[batch.size() - (inner_is_last ? 2 : 1)];
    length = batch[batch.size() - (inner_is_last ? 1 : 2)];
    batch.resize(batch.size() - 2);
  }

  std::int64_t element(std::int64_t matrix, std::int64_t line, std::int64_t position) const {
    return (matrix * count * length) + (inner_is_last ? (line * length) + position : (position * count) + line);
  }

  Sizes batch;
  bool is_vector;
  bool inner_is_last = true;
  std::int64_t count = 0;
  std::int64_t length = 0;
};

void depends_on_whole_lines(const SparsityContext& op, std::size_t input, const FactorLines& own,
                            std::int64_t batch_rank) {
  Sizes axes = iota(std::ssize(own.batch));
  for (std::int64_t& axis : axes) axis += batch_rank - std::ssize(own.batch);
  const std::int64_t line_axis = input == 0 ? batch_rank : op.output_type().shape.rank() - 1;
  if (!own.is_vector) axes.push_back(line_axis);
  axes.insert(own.inner_is_last ? axes.end() : axes.end() - 1, SparsityContext::kMixed);
  op.depends_along(input, axes);
}

void depends_on_factor(const SparsityContext& op, std::size_t input) {
  const FactorLines own(op, input);
  const FactorLines other(op, 1 - input);
  Sizes batch = op.output_sizes();
  batch.resize(std::max(own.batch.size(), other.batch.size()));
  const Tensor mask = op.known_nonzeros(1 - input);
  if (!mask.defined()) {
    depends_on_whole_lines(op, input, own, std::ssize(batch));
    return;
  }

  const Elements<bool> nonzero = mask.values<bool>();
  const Sizes own_matrices = broadcast_positions(own.batch, batch);
  const Sizes other_matrices = broadcast_positions(other.batch, batch);
  Sizes positions;
  for (std::int64_t matrix = 0; matrix < std::ssize(own_matrices); ++matrix) {
    for (std::int64_t j = 0; j < other.count; ++j) {
      positions.clear();
      for (std::int64_t k = 0; k < other.length; ++k) {
        if (nonzero[other.element(other_matrices[matrix], j, k)]) positions.push_back(k);
      }
      for (std::int64_t i = 0; i < own.count; ++i) {
        const std::int64_t result =
            (matrix * own.count * other.count) + (input == 0 ? (i * other.count) + j : (j * own.count) + i);
        for (const std::int64_t k : positions) op.add(result, op.of(input, own.element(own_matrices[matrix], i, k)));
      }
    }
  }
}

}  // namespace

void sparsity_of_matmul(const SparsityContext& op) {
  for (const std::size_t input : {0U, 1U}) {
    if (op.varies(input)) depends_on_factor(op, input);
  }
}

}  // namespace dodiff::ops
