// Cuppen's method for a symmetric band, and Gu and Eisenstat's for an upper one: the band is cut in two, each half is
// diagonalised in the same way, and the halves are merged.
#include "kernels/linalg/divide_and_conquer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "kernels/linalg/band_merge.hpp"

namespace dodiff::kernels {
namespace {

// Up to this many rows, QR iterations are quicker.
constexpr std::int64_t kMostUndivided = 24;

void negate(double* x, std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) x[i] = -x[i];
}

// Leaves the values in no order, and singular values not negative.
void iterate(const MatrixSlot& slot, const WorkspaceLoops& loops, const BandProblem& problem) {
  const auto& [band, upper, left, right] = problem;
  if (!(upper ? loops.diagonalize_upper(band, left, right) : loops.diagonalize_symmetric(band, right))) {
    fail(ErrorKind::numerical, "the {} of {} do not converge", upper ? "singular values" : "eigenvalues",
         slot.describe());
  }
  for (std::int64_t i = 0; upper && i < band.size; ++i) {
    if (band.diagonal[i] < 0) negate(right.column(i), right.rows);
    band.diagonal[i] = std::abs(band.diagonal[i]);
  }
}

class Divider {
 public:
  Divider(Workspace& space, const BandProblem& problem)
      : space_(space),
        problem_(problem),
        arrays_(space, problem.band.size, problem.right.data != nullptr),
        most_alone_(std::clamp<std::int64_t>((problem.band.size / 4) + 1, kMostUndivided, kMostAlone)),
        firsts_(space.array<std::int64_t>(problem.band.size)),
        ends_(space.array<std::int64_t>(problem.band.size)),
        wides_(space.array<bool>(problem.band.size)) {}

  static constexpr std::int64_t kArrays = MergeArrays::kCount + 3;

  // Short stretches are solved side by side, and then the threads share each merge of longer ones.
  void run() {
    each_unreduced([&](const BandPart& stretch) { list_short_stretches(stretch); });
    space_.slot().in_parts(
        listed_, [&](std::int64_t i, const MatrixSlot& slot) { solve(slot, {firsts_[i], ends_[i], wides_[i]}); });
    each_unreduced([&](const BandPart& stretch) { merge_long_stretches(stretch); });
  }

 private:
  static constexpr std::int64_t kMostAlone = 128;

  template <class Visit>
  void each_unreduced(const Visit& visit) const {
    const Band& band = problem_.band;
    for (std::int64_t first = 0, end = 1; end <= band.size; ++end) {
      if (end == band.size || band.beside[end - 1] == 0) visit({std::exchange(first, end), end, false});
    }
  }

  std::array<BandPart, 2> halves_of(const BandPart& stretch) const {
    const std::int64_t cut = stretch.cut();
    return {{{stretch.first, problem_.upper ? cut - 1 : cut, problem_.upper}, {cut, stretch.end, stretch.wide}}};
  }

  // Takes z z^T out of a symmetric band.
  void tear(const BandPart& stretch) const {
    if (problem_.upper) return;
    const std::int64_t cut = stretch.cut();
    for (const std::int64_t i : {cut - 1, cut}) problem_.band.diagonal[i] -= std::abs(problem_.band.beside[cut - 1]);
  }

  void list_short_stretches(const BandPart& stretch) {
    if (stretch.size() > most_alone_) {
      tear(stretch);
      for (const BandPart& half : halves_of(stretch)) list_short_stretches(half);
      return;
    }
    firsts_[listed_] = stretch.first;
    ends_[listed_] = stretch.end;
    wides_[listed_++] = stretch.wide;
  }

  void merge_long_stretches(const BandPart& stretch) const {
    if (stretch.size() <= most_alone_) return;
    for (const BandPart& half : halves_of(stretch)) merge_long_stretches(half);
    merge_halves(space_.slot(), space_.loops(), problem_, arrays_, stretch);
  }

  void solve(const MatrixSlot& slot, const BandPart& stretch) const {
    if (stretch.size() <= kMostUndivided) {
      solve_undivided(slot, stretch);
      return;
    }
    tear(stretch);
    for (const BandPart& half : halves_of(stretch)) solve(slot, half);
    merge_halves(slot, space_.loops(), problem_, arrays_, stretch);
  }

  // It works on copies, which are aligned, and which exist when only the values are wanted.
  void solve_undivided(const MatrixSlot& slot, const BandPart& stretch) const {
    constexpr std::int64_t kRoom = padded(kMostUndivided + 1);
    using Square = std::array<double, kRoom * kRoom>;
    const std::int64_t first = stretch.first;
    const std::int64_t rows = stretch.size();
    const std::int64_t columns = stretch.columns_end() - first;
    const auto identity = [](Square& room, std::int64_t size) {
      const View basis{room.data(), padded(size), size, padded(size)};
      std::fill_n(basis.data, basis.stride * size, 0.0);
      for (std::int64_t i = 0; i < size; ++i) basis(i, i) = 1;
      return basis;
    };
    const auto copy_back = [first](const View& copy, const View& basis) {
      for (std::int64_t j = 0; basis.data != nullptr && j < copy.columns; ++j)
        std::copy_n(copy.column(j), copy.columns, &basis(first, first + j));
    };
    alignas(kAlignment) Square left_room;
    alignas(kAlignment) Square right_room;
    std::array<double, kRoom> diagonal{};
    std::array<double, kRoom> beside{};
    std::copy_n(problem_.band.diagonal + first, rows, diagonal.data());
    std::copy_n(problem_.band.beside + first, columns - 1, beside.data());
    const View left = problem_.left.data != nullptr ? identity(left_room, rows) : View();
    const View right = identity(right_room, columns);
    iterate(slot, space_.loops(), {{diagonal.data(), beside.data(), rows, stretch.wide}, problem_.upper, left, right});
    std::copy_n(diagonal.data(), rows, problem_.band.diagonal + first);
    copy_back(left, problem_.left);
    copy_back(right, problem_.right);
    for (std::int64_t j = 0; j < columns; ++j) {
      arrays_.first_row[first + j] = right(0, j);
      arrays_.last_row[first + j] = right(columns - 1, j);
    }
  }

  const Workspace& space_;
  const BandProblem& problem_;
  MergeArrays arrays_;
  std::int64_t most_alone_;
  // The short stretches.
  std::int64_t* firsts_;
  std::int64_t* ends_;
  bool* wides_;
  std::int64_t listed_ = 0;
};

// A selection sort, which moves each column of the bases once at most.
void sort_values(const BandProblem& problem) {
  double* values = problem.band.diagonal;
  const double sign = problem.upper ? -1 : 1;
  for (std::int64_t i = 0; i + 1 < problem.band.size; ++i) {
    std::int64_t best = i;
    double least = sign * values[i];
    for (std::int64_t j = i + 1; j < problem.band.size; ++j) {
      best = sign * values[j] < least ? j : best;
      least = std::min(least, sign * values[j]);
    }
    std::swap(values[i], values[best]);
    for (const View* basis : {&problem.left, &problem.right}) {
      for (std::int64_t top = 0; best != i && top < basis->rows; top += kRowGroup) {
        std::array<double, kRowGroup> group;
        std::memcpy(group.data(), &(*basis)(top, i), sizeof group);
        std::memcpy(&(*basis)(top, i), &(*basis)(top, best), sizeof group);
        std::memcpy(&(*basis)(top, best), group.data(), sizeof group);
      }
    }
  }
}

void solve_band(Workspace space, BandProblem problem) {
  const Band& band = problem.band;
  for (View* basis : {&problem.left, &problem.right}) {
    if (basis->data != nullptr) basis->rows = padded(band.size);
  }
  if (band.size <= kMostUndivided) {
    iterate(space.slot(), space.loops(), problem);
  } else {
    // What is left beside the diagonal is large enough that no merge needs to scale its numbers.
    for (std::int64_t i = 0; i + 1 < band.size; ++i) {
      if (splits_after(band, i, problem.upper ? kNegligibleIfUpper : kNegligibleIfSymmetric)) band.beside[i] = 0;
    }
    Divider(space, problem).run();
  }
  sort_values(problem);
}

}  // namespace

void solve_symmetric_band(Workspace space, const Band& band, const View& basis) {
  solve_band(space, {.band = band, .upper = false, .left = {}, .right = basis});
}

void solve_upper_band(Workspace space, const Band& band, const View& left, const View& right) {
  solve_band(space, {.band = band, .upper = true, .left = left, .right = right});
}

std::int64_t band_memory(std::int64_t size, bool with_vectors) {
  return size <= kMostUndivided ? 0 : Workspace::memory(size, Divider::kArrays + (with_vectors ? 2 * size : 0));
}

}  // namespace dodiff::kernels
