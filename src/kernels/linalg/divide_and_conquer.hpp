#pragma once

#include <cstdint>

#include "kernels/linalg/workspace.hpp"

// The eigenvalues and singular values of a band, which replace its diagonal. A basis is none, or a workspace's identity
// matrix, whose leading square becomes the vectors. The values have the same bits with and without the vectors.
namespace dodiff::kernels {

// In rising order.
void solve_symmetric_band(Workspace space, const Band& band, const View& basis);
// In falling order.
void solve_upper_band(Workspace space, const Band& band, const View& left, const View& right);

// What either needs while it runs.
std::int64_t band_memory(std::int64_t size, bool with_vectors);

}  // namespace dodiff::kernels
