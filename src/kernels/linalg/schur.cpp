// Householder reflections make the matrix Hessenberg, and Francis's double-shift QR steps then leave blocks of one or
// two rows on its diagonal. Eigen's RealSchur does the same in several times as much code.
#include "kernels/linalg/schur.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <span>

#include "base/message.hpp"

namespace dodiff::kernels {
namespace {

// Reduces `h` by orthogonal similarities, and multiplies `basis` by each.
class RealSchurForm {
 public:
  using Index = Eigen::Index;

  RealSchurForm(Dense& h, Dense& basis) : h_(h), basis_(basis), size_(h.rows()), sums_(h.rows()) {}

  void make_hessenberg() {
    std::vector<double> column;
    for (Index k = 0; k + 2 < size_; ++k) {
      column.assign(&h_(k + 1, k), &h_(k + 1, k) + (size_ - k - 1));
      apply_reflection(column, k + 1, k, size_);
      std::fill_n(&h_(k + 2, k), size_ - k - 2, 0.0);
    }
  }

  // Returns whether the iteration converged.
  bool iterate() {
    const Index most_steps = 30 * std::max<Index>(size_, 10);
    Index steps = 0;
    for (Index last = size_ - 1; last > 0;) {
      const Index first = start_of_block(last);
      if (first + 1 >= last) {
        last = first - 1;
        steps = 0;
      } else if (++steps > most_steps) {
        return false;
      } else {
        chase_bulge(first, last, steps % 10 == 0);
      }
    }
    return true;
  }

 private:
  // Finds the nearest negligible element below the diagonal, and makes it zero.
  Index start_of_block(Index last) {
    constexpr double kEpsilon = std::numeric_limits<double>::epsilon();
    for (Index row = last; row > 0; --row) {
      const double beside = std::abs(h_(row - 1, row - 1)) + std::abs(h_(row, row));
      if (std::abs(h_(row, row - 1)) > kEpsilon * std::max(beside, kEpsilon)) continue;
      h_(row, row - 1) = 0;
      return row;
    }
    return 0;
  }

  // One QR step, shifted by the eigenvalues of the last 2 x 2 block. An exceptional shift breaks a cycle.
  void chase_bulge(Index first, Index last, bool is_exceptional) {
    const double corner = h_(first, first);
    double upper = h_(last - 1, last - 1) - corner;
    double lower = h_(last, last) - corner;
    double across = h_(last - 1, last) * h_(last, last - 1);
    if (is_exceptional) {
      const double reach = std::abs(h_(last, last - 1)) + std::abs(h_(last - 1, last - 2));
      upper = lower = lower + (0.75 * reach);
      across = -0.4375 * reach * reach;
    }
    const double below = h_(first + 1, first);
    std::array<double, 3> bulge{(upper * lower) - across + (h_(first, first + 1) * below),
                                below * (h_(first + 1, first + 1) - corner - upper - lower),
                                below * h_(first + 2, first + 1)};
    for (Index k = first; k < last; ++k) {
      const Index length = std::min<Index>(3, last - k + 1);
      if (k > first) std::copy_n(&h_(k, k - 1), length, bulge.begin());
      apply_reflection(std::span(bulge).first(static_cast<std::size_t>(length)), k, std::max(first, k - 1),
                       std::min(k + 3, last) + 1);
      if (k > first) std::fill_n(&h_(k + 1, k - 1), length - 1, 0.0);
    }
  }

  // Applies the reflection that turns `x` into a multiple of its first axis, which is row `first`. Only the columns
  // from `first_column` on and the first `rows` rows are not zero there. It overwrites `x`.
  void apply_reflection(std::span<double> x, Index first, Index first_column, Index rows) {
    double tail = 0;
    for (const double element : x.subspan(1)) tail += element * element;
    if (tail < std::numeric_limits<double>::min()) return;
    const double image = -std::copysign(std::sqrt((x[0] * x[0]) + tail), x[0]);
    const double weight = (image - x[0]) / image;
    for (double& element : x.subspan(1)) element /= x[0] - image;
    x[0] = 1;
    for (Index j = first_column; j < size_; ++j) {
      double* column = &h_(first, j);
      double sum = 0;
      for (std::size_t i = 0; i < x.size(); ++i) sum += x[i] * column[i];
      for (std::size_t i = 0; i < x.size(); ++i) column[i] -= weight * sum * x[i];
    }
    reflect_columns(&h_(0, first), rows, x, weight);
    reflect_columns(&basis_(0, first), size_, x, weight);
  }

  void reflect_columns(double* columns, Index rows, std::span<const double> x, double weight) {
    double* sums = sums_.data();
    std::fill_n(sums, rows, 0.0);
    for (Index j = 0; const double factor : x) {
      const double* column = columns + (j++ * size_);
      for (Index i = 0; i < rows; ++i) sums[i] += factor * column[i];
    }
    for (Index j = 0; const double factor : x) {
      double* column = columns + (j++ * size_);
      for (Index i = 0; i < rows; ++i) column[i] -= weight * factor * sums[i];
    }
  }

  Dense& h_;
  Dense& basis_;
  Index size_;
  Eigen::VectorXd sums_;
};

Dense real_schur_form(const MatrixSlot& slot, Dense a, Dense& basis) {
  RealSchurForm form(a, basis);
  form.make_hessenberg();
  if (!form.iterate()) fail(ErrorKind::numerical, "the eigenvalues of {} do not converge", slot.describe());
  return a;
}

}  // namespace

Schur::Schur(const MatrixSlot& slot, Dense a)
    : slot_(slot), basis_(Dense::Identity(a.rows(), a.cols())), triangle_(real_schur_form(slot, std::move(a), basis_)) {
  ComplexMatrix& t = triangle_;
  for (Eigen::Index k = 0; k + 1 < t.size; ++k) {
    const double below = t(k + 1, k).real();
    if (below == 0) continue;
    const double corner = t(k + 1, k + 1).real();
    const double half_gap = (t(k, k).real() - corner) / 2;
    const double across = t(k, k + 1).real() * below;
    const Complex root = std::sqrt(Complex((half_gap * half_gap) + across));
    // The eigenvalues are `corner` plus the two roots of z² - 2 half_gap z - across. The larger one does not cancel.
    const Complex far = half_gap + (half_gap < 0 ? -root : root);
    const Complex near = root.imag() != 0 || far == 0.0 ? std::conj(far) : Complex(-across / far.real());
    triangularize(k, far, below, corner + far, corner + near);
  }
}

void Schur::Rotation::apply(ComplexMatrix& m) const {
  const auto turn = [](Complex& first, Complex& second, Complex cosine, Complex sine) {
    const Complex turned = (cosine * first) + (sine * second);
    second = (std::conj(cosine) * second) - (std::conj(sine) * first);
    first = turned;
  };
  for (Eigen::Index j = 0; j < m.size; ++j) turn(m(index, j), m(index + 1, j), std::conj(x), std::conj(y));
  for (Eigen::Index i = 0; i < m.size; ++i) turn(m(i, index), m(i, index + 1), x, y);
}

void Schur::triangularize(Eigen::Index index, Complex x, Complex y, Complex first, Complex second) {
  const double length = std::hypot(std::abs(x), std::abs(y));
  rotations_.push_back({.index = index, .x = x / length, .y = y / length});
  rotations_.back().apply(triangle_);
  triangle_(index, index) = first;
  triangle_(index + 1, index) = 0;
  triangle_(index + 1, index + 1) = second;
}

void Schur::swap_eigenvalues(Eigen::Index index) {
  const Complex upper = triangle_(index, index);
  const Complex lower = triangle_(index + 1, index + 1);
  triangularize(index, triangle_(index, index + 1), lower - upper, lower, upper);
}

ComplexMatrix Schur::into_basis(const Dense& x) const {
  ComplexMatrix result(block_product(slot_, block_product(slot_, basis_.transpose(), x), basis_));
  for (const Rotation& rotation : rotations_) rotation.apply(result);
  return result;
}

Dense Schur::out_of_basis(ComplexMatrix x) const {
  for (const Rotation& rotation : std::views::reverse(rotations_)) {
    Rotation{.index = rotation.index, .x = std::conj(rotation.x), .y = -rotation.y}.apply(x);
  }
  Dense real(x.size, x.size);
  std::ranges::transform(x.elements, real.data(), [](Complex element) { return element.real(); });
  return block_product(slot_, block_product(slot_, basis_, real), basis_.transpose());
}

}  // namespace dodiff::kernels
