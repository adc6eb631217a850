#pragma once

#include <cstdint>

#include "kernels/linalg/workspace.hpp"

// The step of divide and conquer that joins two halves of a band.
namespace dodiff::kernels {

struct BandProblem {
  Band band;
  bool upper;
  // A symmetric band has only the right basis.
  View left;
  View right;
};

// Some rows of the band, with the same columns and, if it is wide, the next.
struct BandPart {
  std::int64_t first;
  std::int64_t end;
  bool wide;

  std::int64_t size() const { return end - first; }
  std::int64_t columns_end() const { return wide ? end + 1 : end; }
  // Where the lower half starts. In an upper band, the row before it belongs to neither half.
  std::int64_t cut() const { return (first + end + 1) / 2; }
};

// In which halves' rows a column of a basis may not be zero.
enum class Halves : std::uint8_t { upper, both, lower };

// Each array has an element for each column of the band. A stretch uses only its own part of each, and its own square
// of each matrix, so stretches can be solved at once.
struct MergeArrays {
  static constexpr std::int64_t kCount = 15;

  MergeArrays(Workspace& space, std::int64_t size, bool with_vectors)
      : first_row(space.array(size)),
        last_row(space.array(size)),
        z(space.array(size)),
        halves(space.array<Halves>(size)),
        kept(space.array<std::int64_t>(size)),
        poles(space.array(size)),
        weights(space.array(size)),
        origins(space.array(size)),
        offsets(space.array(size)),
        places(space.array<std::int64_t>(size)),
        grouped(space.array<std::int64_t>(size)),
        grouped_poles(space.array(size)),
        grouped_z(space.array(size)),
        grouped_first_row(space.array(size)),
        grouped_last_row(space.array(size)),
        old_columns(space.matrix(size, with_vectors ? size : 0)),
        vectors(space.matrix(size, with_vectors ? size : 0)) {}

  // By column. The two rows are those of the right basis of the column's stretch.
  double* first_row;
  double* last_row;
  double* z;
  Halves* halves;
  // By term of the secular equation. Root i replaces column kept[i], which lies places[i] into a basis.
  std::int64_t* kept;
  double* poles;
  double* weights;
  double* origins;
  double* offsets;
  std::int64_t* places;
  // The terms again, grouped by halves so that the products can skip the zeros.
  std::int64_t* grouped;
  double* grouped_poles;
  double* grouped_z;
  double* grouped_first_row;
  double* grouped_last_row;
  View old_columns;
  View vectors;
};

// Diagonalises a stretch whose halves are diagonal.
void merge_halves(const MatrixSlot& slot, const WorkspaceLoops& loops, const BandProblem& problem,
                  const MergeArrays& arrays, const BandPart& stretch);

}  // namespace dodiff::kernels
