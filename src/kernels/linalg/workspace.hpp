#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "kernels/linalg/column_loops.hpp"
#include "kernels/linalg/matrix_batch.hpp"
#include "kernels/linalg/orthogonal.hpp"
#include "kernels/linalg/secular.hpp"

// What the factorisations into orthonormal bases share.
namespace dodiff::kernels {

struct WorkspaceLoops : ColumnLoops, OrthogonalLoops, SecularLoops {};

// The matrix at hand, the vector loops, and memory that is taken like a stack: what is taken from a copy of a workspace
// is free again when that copy goes. Amounts of memory are counted in doubles.
class Workspace {
 public:
  Workspace(const MatrixSlot& slot, const WorkspaceLoops& loops, std::int64_t memory)
      : slot_(&slot), loops_(&loops), next_(reinterpret_cast<double*>(slot.memory())), left_(memory) {}

  const MatrixSlot& slot() const { return *slot_; }
  const WorkspaceLoops& loops() const { return *loops_; }

  // What matrix(), or array() for one column, takes at most.
  static std::int64_t memory(std::int64_t rows, std::int64_t columns = 1) {
    return (padded(rows) + kRowGroup) * columns;
  }

  // Uninitialised, for elements no larger than a double.
  template <class T = double>
  T* array(std::int64_t count) {
    static_assert(sizeof(T) <= sizeof(double));
    return reinterpret_cast<T*>(take(padded(count)));
  }
  // Uninitialised, except for zeros that pad each column to whole groups.
  View matrix(std::int64_t rows, std::int64_t columns);
  View zeros(std::int64_t rows, std::int64_t columns);
  View identity(std::int64_t rows, std::int64_t columns);

 private:
  double* take(std::int64_t count);

  const MatrixSlot* slot_;
  const WorkspaceLoops* loops_;
  double* next_;
  std::int64_t left_;
};

// As for_each_matrix, with that much memory in each workspace.
Kernel with_workspace(const Matrices& matrices, double cost, std::int64_t memory, std::function<void(Workspace)> work);

// Columns of a workspace's matrix as the vector loops need them: from row `top`, which starts a group, to the padding's
// end.
inline View lower_rows(const View& a, std::int64_t top, std::int64_t first_column, std::int64_t columns) {
  return a.block(top, first_column, padded(a.rows) - top, columns);
}
inline View with_padding(const View& a) { return lower_rows(a, 0, 0, a.columns); }

struct ProductOptions {
  bool transpose_a = false;
  bool transpose_b = false;
  bool accumulate = false;
};
// c = a b, or c += a b.
void multiply(const MatrixSlot& slot, const View& a, const View& b, const View& c, const ProductOptions& options = {});

void fill(const View& a, double value);

// The power of two that brings this largest element of a matrix near 1, so that its squares neither overflow nor
// underflow. It is 1 for zero and for what is not finite.
double scale_for(double largest);
// Divides a matrix by that and returns it. If an element is not finite, it changes nothing and returns 0.
double rescale(const Workspace& space, const View& a);

// Negates a column, and says so, if its largest element is negative. The first of those that only rounding tells apart
// counts as the largest.
bool make_positive(const Workspace& space, const View& vectors, std::int64_t column);

}  // namespace dodiff::kernels
