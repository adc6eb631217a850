#pragma once

#include <cstddef>

#include "kernels/linalg/matrix_batch.hpp"

// Results are as in dodiff/ops/linalg.hpp, and in its order.
namespace dodiff::kernels {

Kernel cholesky(const Matrices& matrices);
Kernel lu(const Matrices& matrices);
Kernel det(const Matrices& matrices);
Kernel slogdet(const Matrices& matrices);
Kernel qr(const Matrices& matrices, bool full);

// Which vectors to give beside the values.
enum class Vectors : std::uint8_t { none, thin, full };
Kernel svd(const Matrices& matrices, Vectors vectors);
Kernel eigh(const Matrices& matrices, Vectors vectors);
Kernel pinv(const Matrices& matrices, double cutoff);

// The cofactors of input 0, differentiated along each of the `directions` inputs after it.
Kernel cofactors(const Matrices& matrices, std::size_t directions);

}  // namespace dodiff::kernels
