#include <algorithm>

#include "kernels/linalg/factorizations.hpp"
#include "kernels/linalg/reflections.hpp"

namespace dodiff::kernels {

Kernel qr(const Matrices& matrices, bool full) {
  const std::int64_t rows = matrices.rows;
  const std::int64_t columns = matrices.columns;
  const std::int64_t kept = full ? rows : std::min(rows, columns);
  const std::int64_t memory = Workspace::memory(rows, columns + kept) + Workspace::memory(kept, columns) +
                              reflections_memory(std::min(rows, columns), std::max(columns, kept));
  return with_workspace(matrices, 4, memory, [=](Workspace space) {
    const View a = space.matrix(rows, columns);
    const View q = space.identity(rows, kept);
    const View r = space.zeros(kept, columns);
    space.slot().read(0, a);
    const double scale = rescale(space, a);
    const Reflections reflections = triangularize(space, a, r);
    apply(space, reflections, q, true);
    if (scale != 0) space.loops().scale(with_padding(r), scale);
    space.slot().write(0, q);
    space.slot().write(1, r);
  });
}

}  // namespace dodiff::kernels
