#pragma once

#include <cstdint>

// The vector loops of attention, between its matrix products.
namespace dodiff::kernels {

// A part of a matrix with one query in each column, so that each vector lane does the softmax of one query. The number
// of columns is a multiple of the lanes.
template <class T>
struct ScoreTile {
  T* data;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
};

// A mask's values for a tile: one for each element, or one for each row.
template <class T>
struct TileValues {
  const T* data;
  std::int64_t stride;
  bool by_column;
};

// Column j takes `inside` in the rows from begins[j] to before ends[j], and `outside` in the others.
template <class T>
struct TileMask {
  TileValues<T> inside;
  TileValues<T> outside;
  const T* begins;
  const T* ends;
};

template <class T>
struct Extremes {
  T least;
  T greatest;
};

// Each query's greatest score so far, and the sum of the exponentials that are shifted by it.
template <class T>
struct RunningSoftmax {
  T* greatest;
  T* total;
};

// For each column: the shift and the factor of its softmax, and the weighted mean of the gradient at its weights.
template <class T>
struct SoftmaxSlopes {
  const T* shifts;
  const T* factors;
  // Null if the tile has all the keys, so that it can be computed there.
  const T* means;
};

template <class T>
struct ScoreRoutines {
  std::int64_t lanes;

  // Of a matrix whose rows are contiguous. A NaN makes them -inf and inf.
  Extremes<T> (*extremes)(const T* data, std::int64_t rows, std::int64_t columns, std::int64_t stride);
  // Adds the mask. Where it is -inf, so is the result, even for a NaN.
  void (*add_mask)(const ScoreTile<T>& scores, const TileMask<T>& mask);
  // Writes 0 where the mask is -inf.
  void (*clear_masked)(const ScoreTile<T>& scores, const TileMask<T>& mask);
  // Turns scores into shifted exponentials. If the shift grows, it rescales `sums`, which may have no rows.
  void (*weigh)(const ScoreTile<T>& scores, const RunningSoftmax<T>& softmax, const ScoreTile<T>& sums);
  // The same for the contiguous scores of one query. It returns the factor for the earlier sums.
  T (*weigh_row)(T* scores, std::int64_t count, const RunningSoftmax<T>& softmax);
  // Turns scores into weights, and the gradient at the weights, in a tile like it, into that at the scores.
  void (*differentiate)(const ScoreTile<T>& scores, T* gradient, const SoftmaxSlopes<T>& softmax);
  // The dot product of each column with that of a tile like it.
  void (*column_dots)(const ScoreTile<T>& tile, const T* other, T* dots);
  // Replaces each total by its reciprocal, and multiplies its column by that. Both become 0 if the total is 0, or with
  // `zeroes_nan` if it is NaN.
  void (*normalize)(const ScoreTile<T>& sums, T* totals, bool zeroes_nan);
  void (*scale)(T* data, std::int64_t count, T factor);
  // Multiplies by a tile like it, with 0 where either is 0.
  void (*multiply)(const ScoreTile<T>& tile, const T* factors);
  // Turns each score s into limit * tanh(s / limit). Unless `slopes` is null, that tile gets the derivatives.
  void (*cap)(const ScoreTile<T>& scores, T limit, T* slopes);
};

// Those of the instruction set in use.
const ScoreRoutines<float>& score_routines(float /*type*/);
const ScoreRoutines<double>& score_routines(double /*type*/);

}  // namespace dodiff::kernels
