// In the halves' bases, the band is a diagonal and one vector z: diag(d) + z z^T if it is symmetric, and otherwise
// diag(d) with z as the row at the cut. The secular equation gives that matrix's vectors, and products turn the bases
// by them. z comes from the first and last rows of the right bases, so the values need only those rows.
#include "kernels/linalg/band_merge.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

class Merge {
 public:
  Merge(const MatrixSlot& slot, const WorkspaceLoops& loops, const BandProblem& problem, const MergeArrays& arrays,
        const BandPart& stretch)
      : slot_(slot), loops_(loops), problem_(problem), arrays_(arrays), stretch_(stretch), first_(stretch.first) {}

  void run() {
    make_z();
    deflate();
    if (count_ == 0) return;
    group_terms();
    solve_equation();
    if (problem_.left.data != nullptr) turn_basis(problem_.left, stretch_.end, true);
    if (problem_.right.data != nullptr) turn_basis(problem_.right, stretch_.columns_end(), false);
  }

 private:
  void make_z() {
    double* d = problem_.band.diagonal;
    const std::int64_t cut = stretch_.cut();
    const double beside = problem_.band.beside[cut - 1];
    double largest = std::abs(beside);
    for (std::int64_t j = first_; j < stretch_.end; ++j) largest = std::max(largest, std::abs(d[j]));
    const double above = problem_.upper ? std::exchange(d[cut - 1], 0) : std::sqrt(std::abs(beside));
    const double below = problem_.upper ? beside : std::copysign(above, beside);
    for (std::int64_t j = first_; j < stretch_.columns_end(); ++j) {
      arrays_.z[j] =
          j < cut ? above * std::exchange(arrays_.last_row[j], 0) : below * std::exchange(arrays_.first_row[j], 0);
      arrays_.halves[j] = j < cut ? Halves::upper : Halves::lower;
    }
    tolerance_ = 2 * std::numeric_limits<double>::epsilon() * largest;
    least_z_ = problem_.upper ? tolerance_ : tolerance_ / std::sqrt(2 * std::abs(beside));
  }

  // Rotates two columns so that z[from] becomes 0.
  void gather_z(std::int64_t from, std::int64_t to, bool with_left) const {
    const double length = std::sqrt((arrays_.z[from] * arrays_.z[from]) + (arrays_.z[to] * arrays_.z[to]));
    const double c = arrays_.z[to] / length;
    const double s = arrays_.z[from] / length;
    const auto turn = [&](double& x, double& y) {
      const double before = x;
      x = (c * before) - (s * y);
      y = (c * y) + (s * before);
    };
    const auto turn_columns = [&](const View& basis, std::int64_t end) {
      for (std::int64_t i = first_; basis.data != nullptr && i < end; ++i) turn(basis(i, from), basis(i, to));
    };
    turn(arrays_.first_row[from], arrays_.first_row[to]);
    turn(arrays_.last_row[from], arrays_.last_row[to]);
    turn_columns(problem_.right, stretch_.columns_end());
    if (with_left) turn_columns(problem_.left, stretch_.end);
    arrays_.z[to] = length;
    if (arrays_.halves[to] != arrays_.halves[from]) arrays_.halves[to] = Halves::both;
  }

  // A column whose z is negligible is finished already, and so is one of two whose values are nearly equal, once they
  // are rotated. This keeps the others, in rising order.
  void deflate() {
    double* d = problem_.band.diagonal;
    double* z = arrays_.z;
    std::int64_t* kept = arrays_.kept + first_;
    std::iota(kept, kept + stretch_.size(), first_);
    if (problem_.upper) {
      // The halves' null vectors give one column with the value 0, which is always kept, and the stretch's null vector.
      const std::int64_t middle = stretch_.cut() - 1;
      if (stretch_.wide && std::abs(z[stretch_.end]) > least_z_) gather_z(stretch_.end, middle, false);
      z[middle] = std::copysign(std::max(std::abs(z[middle]), least_z_), z[middle]);
      std::swap(kept[0], kept[middle - first_]);
      count_ = 1;
    }
    const std::int64_t fixed = count_;
    std::sort(kept + fixed, kept + stretch_.size(),
              [d](std::int64_t i, std::int64_t j) { return d[i] < d[j] || (d[i] == d[j] && i < j); });
    for (std::int64_t next = fixed; next < stretch_.size(); ++next) {
      const std::int64_t j = kept[next];
      if (std::abs(z[j]) <= least_z_) continue;
      if (count_ > fixed) {
        const std::int64_t i = kept[count_ - 1];
        const double share = (d[j] - d[i]) * z[i] / ((z[i] * z[i]) + (z[j] * z[j]));
        if (std::abs(share * z[j]) <= tolerance_) {
          d[i] += share * z[i];
          d[j] -= share * z[i];
          gather_z(i, j, true);
          --count_;
        }
      }
      kept[count_++] = j;
    }
    if (problem_.upper && count_ > 1) d[kept[1]] = std::max(d[kept[1]], tolerance_ / 2);
  }

  void group_terms() {
    std::int64_t next = first_;
    for (const Halves halves : {Halves::upper, Halves::both, Halves::lower}) {
      if (halves == Halves::both) lower_begin_ = next - first_;
      if (halves == Halves::lower) upper_end_ = next - first_;
      for (std::int64_t i = first_; i < first_ + count_; ++i) {
        const std::int64_t j = arrays_.kept[i];
        if (arrays_.halves[j] != halves) continue;
        arrays_.grouped[next] = j;
        arrays_.grouped_poles[next] = arrays_.poles[i] = problem_.band.diagonal[j];
        arrays_.grouped_z[next] = arrays_.z[j];
        arrays_.grouped_first_row[next] = arrays_.first_row[j];
        arrays_.grouped_last_row[next++] = arrays_.last_row[j];
        arrays_.weights[i] = arrays_.z[j] * arrays_.z[j];
      }
    }
  }

  Secular equation() const {
    return {count_,
            problem_.upper,
            arrays_.poles + first_,
            arrays_.weights + first_,
            arrays_.origins + first_,
            arrays_.offsets + first_};
  }

  SecularTerms terms(std::int64_t begin, std::int64_t end) const {
    return {end - begin, arrays_.grouped_poles + first_ + begin, arrays_.grouped_z + first_ + begin};
  }

  // Calls `work(begin, end, slot)` on ranges of the terms.
  template <class Work>
  void in_ranges(std::int64_t parts, const Work& work) const {
    slot_.in_parts(parts, [&](std::int64_t part, const MatrixSlot& slot) {
      work(count_ * part / parts, count_ * (part + 1) / parts, slot);
    });
  }

  void solve_equation() const {
    const Secular secular = equation();
    const std::int64_t parts = Blocks::worthwhile(static_cast<double>(count_ * count_) / 2);
    in_ranges(parts, [&](std::int64_t begin, std::int64_t end, const MatrixSlot& /*slot*/) {
      for (std::int64_t i = begin; i < end; ++i) loops_.find_root(secular, i);
    });
    in_ranges(parts, [&](std::int64_t begin, std::int64_t end, const MatrixSlot& /*slot*/) {
      loops_.fit_terms(secular, terms(begin, end));
    });
    in_ranges(parts, [&](std::int64_t begin, std::int64_t end, const MatrixSlot& /*slot*/) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t j = arrays_.kept[first_ + i];
        const double origin = secular.origins[i];
        const double offset = secular.offsets[i];
        problem_.band.diagonal[j] = secular.squared ? std::sqrt((origin * origin) + offset) : origin + offset;
        loops_.project(secular, i, terms(0, count_), arrays_.grouped_first_row + first_,
                       arrays_.grouped_last_row + first_, arrays_.first_row[j], arrays_.last_row[j]);
      }
    });
  }

  void turn_basis(const View& basis, std::int64_t rows_end, bool left) const {
    const std::int64_t rows = rows_end - first_;
    const std::int64_t upper_rows = stretch_.cut() - first_;
    const View old = arrays_.old_columns.block(first_, first_, rows, count_);
    const View vectors = arrays_.vectors.block(first_, first_, count_, count_);
    std::int64_t* places = arrays_.places + first_;
    const std::int64_t parts = slot_.product_parts(count_, static_cast<double>(rows * count_ * count_));
    in_ranges(parts, [&](std::int64_t begin, std::int64_t end, const MatrixSlot& /*slot*/) {
      for (std::int64_t i = begin; i < end; ++i) {
        const std::int64_t top = i < upper_end_ ? 0 : upper_rows;
        const std::int64_t bottom = i < lower_begin_ ? upper_rows : rows;
        std::copy_n(&basis(first_ + top, arrays_.grouped[first_ + i]), bottom - top, &old(top, i));
        places[i] = arrays_.kept[first_ + i] * basis.stride;
      }
    });
    in_ranges(parts, [&](std::int64_t begin, std::int64_t end, const MatrixSlot& slot) {
      for (std::int64_t i = begin; i < end; ++i)
        loops_.write_vector(equation(), i, terms(0, count_), left, vectors.column(i));
      const auto turn_rows = [&](std::int64_t top, std::int64_t bottom, std::int64_t first_term,
                                 std::int64_t end_term) {
        slot.multiply({.rows = end - begin, .depth = end_term - first_term, .columns = bottom - top},
                      {vectors.column(begin) + first_term, vectors.stride}, {old.column(first_term) + top, old.stride},
                      {basis.data + first_ + top, Spacing(places + begin)}, false);
      };
      turn_rows(0, upper_rows, 0, upper_end_);
      turn_rows(upper_rows, rows, lower_begin_, count_);
    });
  }

  const MatrixSlot& slot_;
  const WorkspaceLoops& loops_;
  const BandProblem& problem_;
  const MergeArrays& arrays_;
  BandPart stretch_;
  std::int64_t first_;
  // A change to the band of this size is negligible, and so is an element of z of that size.
  double tolerance_ = 0;
  double least_z_ = 0;
  // Of the terms. Those before `upper_end_` have rows in the upper half, and those from `lower_begin_` on in the lower.
  std::int64_t count_ = 0;
  std::int64_t upper_end_ = 0;
  std::int64_t lower_begin_ = 0;
};

}  // namespace

void merge_halves(const MatrixSlot& slot, const WorkspaceLoops& loops, const BandProblem& problem,
                  const MergeArrays& arrays, const BandPart& stretch) {
  Merge(slot, loops, problem, arrays, stretch).run();
}

}  // namespace dodiff::kernels
