#include "kernels/attention/score_routines.hpp"

#include <limits>

#include "dodiff/compiler.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/score_routines.cpp"
#include <hwy/foreach_target.h>

#include "kernels/common/lines-inl.hpp"
#include "kernels/common/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <class T>
constexpr T kHidden = -std::numeric_limits<T>::infinity();

// exp(x) for an x that is not positive, or NaN. What would be subnormal is 0: it is lost beside the greatest weight,
// which is 1, and would slow the products down.
template <class T>
HWY_INLINE Vector<T> weight_of(Vector<T> x) {
  const Exponential<T> exponential(x);
  const Vector<T> power = exponential.power();
  return hn::IfThenZeroElse(x < splat<T>(sizeof(T) == 4 ? -87 : -708),
                            hn::MulAdd(exponential.fraction(), power, power));
}

// A query that has seen no key yet is not shifted.
template <class T>
HWY_INLINE Vector<T> shift_for(Vector<T> greatest) {
  return hn::IfThenZeroElse(greatest == splat(kHidden<T>), greatest);
}

template <class T>
Extremes<T> extremes(const T* data, std::int64_t rows, std::int64_t columns, std::int64_t stride) {
  Vector<T> least = splat(*data);
  Vector<T> greatest = least;
  Mask<T> has_nan = hn::IsNaN(least);
  const auto visit = [&](Vector<T> x) HWY_ATTR {
    least = hn::Min(least, x);
    greatest = hn::Max(greatest, x);
    has_nan = hn::Or(has_nan, hn::IsNaN(x));
  };
  const std::int64_t rest = columns % kLanes<T>;
  const Mask<T> last = hn::FirstN(Tag<T>(), static_cast<std::size_t>(rest));
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* line = data + row * stride;
    for (std::int64_t j = 0; j < columns - rest; j += kLanes<T>) visit(load(line + j));
    if (rest > 0) visit(hn::IfThenElse(last, load_first(line + columns - rest, rest), splat(*line)));
  }
  if (!hn::AllFalse(Tag<T>(), has_nan)) return {kHidden<T>, -kHidden<T>};
  return {hn::GetLane(hn::MinOfLanes(Tag<T>(), least)), hn::GetLane(hn::MaxOfLanes(Tag<T>(), greatest))};
}

template <class T, bool kAdds>
void apply_mask(const ScoreTile<T>& scores, const TileMask<T>& mask) {
  const auto [data, rows, columns, stride] = scores;
  const TileValues<T> inside = mask.inside;
  const TileValues<T> outside = mask.outside;
  for (std::int64_t j = 0; j < columns; j += kLanes<T>) {
    const Vector<T> begin = load(mask.begins + j);
    const Vector<T> end = load(mask.ends + j);
    Vector<T> place = splat<T>(0);
    for (std::int64_t row = 0; row < rows; ++row, place = place + splat<T>(1)) {
      const auto read = [&](const TileValues<T>& values) HWY_ATTR {
        const T* line = values.data + row * values.stride;
        return values.by_column ? load(line + j) : splat(*line);
      };
      const Vector<T> bias = hn::IfThenElse(hn::AndNot(place < begin, place < end), read(inside), read(outside));
      const Mask<T> hidden = bias == splat(kHidden<T>);
      T* score = data + row * stride + j;
      store(kAdds ? hn::IfThenElse(hidden, bias, load(score) + bias) : hn::IfThenZeroElse(hidden, load(score)), score);
    }
  }
}

template <class T>
HWY_FLATTEN void weigh(const ScoreTile<T>& scores, const RunningSoftmax<T>& softmax, const ScoreTile<T>& sums) {
  const auto [data, rows, columns, stride] = scores;
  for (std::int64_t j = 0; j < columns; j += kLanes<T>) {
    T* lanes = data + j;
    const Vector<T> earlier = load(softmax.greatest + j);
    const Vector<T> greatest = hn::Max(earlier, Columns<T>{rows, stride}.greatest(lanes));
    const Vector<T> shift = shift_for<T>(greatest);
    Vector<T> total = splat<T>(0);
    DODIFF_UNROLL(2)
    for (std::int64_t row = 0; row < rows; ++row, lanes += stride) {
      const Vector<T> weight = weight_of<T>(load(lanes) - shift);
      store(weight, lanes);
      total = total + weight;
    }
    const Vector<T> correction = weight_of<T>(earlier - shift);
    store(greatest, softmax.greatest + j);
    store(hn::MulAdd(load(softmax.total + j), correction, total), softmax.total + j);
    if (hn::AllTrue(Tag<T>(), greatest == earlier)) continue;
    T* sum = sums.data + j;
    for (std::int64_t left = sums.rows; left > 0; --left, sum += stride) store(load(sum) * correction, sum);
  }
}

template <class T>
HWY_FLATTEN T weigh_row(T* scores, std::int64_t count, const RunningSoftmax<T>& softmax) {
  const Row<T> row{count};
  const Vector<T> earlier = splat(*softmax.greatest);
  const Vector<T> greatest = hn::Max(earlier, row.greatest(scores));
  const Vector<T> shift = shift_for<T>(greatest);
  Vector<T> total = splat<T>(0);
  for (std::int64_t j = 0; j < count; j += kLanes<T>) {
    const std::int64_t lanes = std::min(kLanes<T>, count - j);
    const Vector<T> weight = hn::IfThenElseZero(hn::FirstN(Tag<T>(), static_cast<std::size_t>(lanes)),
                                                weight_of<T>(load_first(scores + j, lanes) - shift));
    lanes == kLanes<T> ? store(weight, scores + j) : store_first(weight, scores + j, lanes);
    total = total + weight;
  }
  const T correction = hn::GetLane(weight_of<T>(earlier - shift));
  *softmax.greatest = hn::GetLane(greatest);
  *softmax.total = *softmax.total * correction + sum_of_lanes<T>(total);
  return correction;
}

template <class T>
HWY_FLATTEN void differentiate(const ScoreTile<T>& scores, T* gradient, const SoftmaxSlopes<T>& softmax) {
  const auto [data, rows, columns, stride] = scores;
  for (std::int64_t j = 0; j < columns; j += kLanes<T>) {
    const Vector<T> shift = load(softmax.shifts + j);
    const Vector<T> factor = load(softmax.factors + j);
    const Mask<T> is_empty = factor == splat<T>(0);
    const std::int64_t end = j + rows * stride;
    const auto write_weight = [&, weights = data](std::int64_t at) HWY_ATTR {
      const Vector<T> weight = hn::IfThenZeroElse(is_empty, weight_of<T>(load(weights + at) - shift) * factor);
      store(weight, weights + at);
      return weight;
    };
    if (softmax.means != nullptr) {
      const Vector<T> mean = load(softmax.means + j);
      for (std::int64_t at = j; at < end; at += stride) {
        store(vector_chain<T>(load(gradient + at) - mean, write_weight(at)), gradient + at);
      }
      continue;
    }
    Vector<T> mean = splat<T>(0);
    for (std::int64_t at = j; at < end; at += stride)
      mean = mean + vector_chain<T>(load(gradient + at), write_weight(at));
    for (std::int64_t at = j; at < end; at += stride) {
      store(vector_chain<T>(load(gradient + at) - mean, load(data + at)), gradient + at);
    }
  }
}

template <class T>
void column_dots(const ScoreTile<T>& tile, const T* other, T* dots) {
  for (std::int64_t j = 0; j < tile.columns; j += kLanes<T>) {
    Vector<T> sum = splat<T>(0);
    for (std::int64_t at = j; at < tile.rows * tile.stride; at += tile.stride) {
      sum = hn::MulAdd(load(tile.data + at), load(other + at), sum);
    }
    store(sum, dots + j);
  }
}

template <class T>
void normalize(const ScoreTile<T>& sums, T* totals, bool zeroes_nan) {
  const auto [data, rows, columns, stride] = sums;
  for (std::int64_t j = 0; j < columns; j += kLanes<T>) {
    const Vector<T> total = load(totals + j);
    const Mask<T> is_empty = zeroes_nan ? hn::Not(total > splat<T>(0)) : total == splat<T>(0);
    const Vector<T> factor = hn::IfThenZeroElse(is_empty, splat<T>(1) / total);
    store(factor, totals + j);
    for (std::int64_t at = j; at < rows * stride; at += stride) {
      store(hn::IfThenZeroElse(is_empty, load(data + at) * factor), data + at);
    }
  }
}

template <class T>
void scale(T* data, std::int64_t count, T factor) {
  if (factor == 1) return;
  Row<T>{count}.each([&](auto at) HWY_ATTR { at.write(at.read(data) * splat(factor), data); });
}

template <class T>
void multiply(const ScoreTile<T>& tile, const T* factors) {
  const auto [data, rows, columns, stride] = tile;
  for (std::int64_t row = 0; row < rows * stride; row += stride) {
    for (std::int64_t at = row; at < row + columns; at += kLanes<T>) {
      store(vector_chain<T>(load(data + at), load(factors + at)), data + at);
    }
  }
}

template <class T>
void cap(const ScoreTile<T>& scores, T limit, T* slopes) {
  const auto [data, rows, columns, stride] = scores;
  for (std::int64_t row = 0; row < rows * stride; row += stride) {
    for (std::int64_t at = row; at < row + columns; at += kLanes<T>) {
      const Vector<T> share = vector_tanh<T>(load(data + at) * splat<T>(1 / limit));
      store(share * splat(limit), data + at);
      if (slopes != nullptr) store(hn::NegMulAdd(share, share, splat<T>(1)), slopes + at);
    }
  }
}

template <class T>
constexpr ScoreRoutines<T> kScoreRoutines{kLanes<T>,    extremes<T>,  apply_mask<T, true>, apply_mask<T, false>,
                                          weigh<T>,     weigh_row<T>, differentiate<T>,    column_dots<T>,
                                          normalize<T>, scale<T>,     multiply<T>,         cap<T>};

const ScoreRoutines<float>* float_score_routines() { return &kScoreRoutines<float>; }
const ScoreRoutines<double>* double_score_routines() { return &kScoreRoutines<double>; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(float_score_routines);
HWY_EXPORT(double_score_routines);

const ScoreRoutines<float>& score_routines(float /*type*/) { return *HWY_DYNAMIC_DISPATCH(float_score_routines)(); }

const ScoreRoutines<double>& score_routines(double /*type*/) { return *HWY_DYNAMIC_DISPATCH(double_score_routines)(); }

}  // namespace dodiff::kernels
#endif
