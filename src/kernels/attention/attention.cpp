#include "kernels/attention/attention.hpp"

#include <algorithm>
#include <limits>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/gemm/gemm.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/normalize/softmax-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

template <class T>
Matrix<const T> transposed(const Matrix<const T>& matrix) {
  return {matrix.data, matrix.columns, matrix.rows};
}

// Works on one panel of a head's queries at a time. Scores are held as [keys, queries], so that each lane does one
// query's softmax, and only the panel, never all the keys, has to be transposed for a product.
template <class T>
class Panels {
 public:
  explicit Panels(const Attention& problem)
      : problem_(problem),
        heads_(product(problem.batch)),
        width_(std::min(round_up(problem.queries, kLanes<T>),
                        problem.causal && problem.queries <= kShort ? kNarrow : kWide)),
        panels_(ceil_divide(problem.queries, width_)),
        scores_bytes_(aligned(byte_count({problem.dtype, {problem.keys, width_}}))) {}

  Kernel forward() const {
    const Blocks blocks(heads_ * panels_, flops(1) / kFlopsPerNanosecond);
    const auto run = [*this, blocks](const KernelCall& call) {
      blocks.for_each_item(call, [&](std::int64_t item, std::byte* scratch) {
        // Early and late panels alternate, since causal ones differ in cost.
        const std::int64_t turn = item % panels_;
        attend(call, panel_of(item / panels_, turn % 2 == 0 ? turn / 2 : panels_ - 1 - turn / 2), scratch);
      });
    };
    return {.run = run, .scratch_bytes = scratch_bytes(1), .parallel = blocks.parallel(), .flops = flops(1)};
  }

  Kernel backward() const {
    const Blocks blocks(heads_, flops(2.5) / kFlopsPerNanosecond);
    const auto run = [*this, blocks](const KernelCall& call) {
      blocks.for_each_item(call, [&](std::int64_t head, std::byte* scratch) {
        // The last panel sees the most keys, so it goes first and the others add to it.
        for (std::int64_t index = panels_; index-- > 0;) {
          differentiate(call, panel_of(head, index), index + 1 < panels_, scratch);
        }
      });
    };
    return {.run = run, .scratch_bytes = scratch_bytes(2), .parallel = blocks.parallel(), .flops = flops(2.5)};
  }

 private:
  // Narrow panels skip more of a short causal head; wide ones read the keys less often.
  static constexpr std::int64_t kShort = 128;
  static constexpr std::int64_t kNarrow = std::max<std::int64_t>(16, 2 * kLanes<T>);
  static constexpr std::int64_t kWide = 64;
  static constexpr double kFlopsPerNanosecond = 40;
  static constexpr T kMasked = -std::numeric_limits<T>::infinity();

  struct Panel {
    std::int64_t head;
    std::int64_t first;
    std::int64_t queries;
    std::int64_t keys;  // that any of its queries sees
  };

  Panel panel_of(std::int64_t head, std::int64_t index) const {
    const std::int64_t first = index * width_;
    const std::int64_t queries = std::min(width_, problem_.queries - first);
    const std::int64_t seen = problem_.causal ? problem_.earlier_keys + first + queries : problem_.keys;
    return {head, first, queries, std::min(problem_.keys, seen)};
  }

  double flops(double forward_passes) const {
    const double scores = static_cast<double>(heads_ * problem_.queries) * static_cast<double>(problem_.keys);
    const double earlier = static_cast<double>(problem_.earlier_keys) / static_cast<double>(problem_.keys);
    return forward_passes * scores * static_cast<double>(problem_.features + problem_.values) *
           (problem_.causal ? 1 + earlier : 2);
  }

  std::size_t scratch_bytes(std::size_t score_buffers) const {
    const std::int64_t depth = std::max(problem_.features, problem_.values);
    return score_buffers * scores_bytes_ + std::max({gemm_.scratch_bytes({problem_.keys, depth, width_}),
                                                     gemm_.scratch_bytes({width_, problem_.keys, depth}),
                                                     gemm_.scratch_bytes({problem_.keys, width_, depth})});
  }

  // One head of an input, from row `first` on.
  template <class Element = T>
  Matrix<const Element> input(const KernelCall& call, std::size_t index, std::int64_t head,
                              std::int64_t first = 0) const {
    const Sizes& strides = problem_.strides[index];
    const std::size_t rank = problem_.batch.size();
    std::int64_t offset = first * strides[rank];
    for (std::size_t axis = rank; axis-- > 0; head /= problem_.batch[axis]) {
      offset += head % problem_.batch[axis] * strides[axis];
    }
    return {call.input<Element>(index) + offset, strides[rank], strides[rank + 1]};
  }

  // Replaces each score with `apply(score, the mask's element)`.
  template <class Element, class Apply>
  void apply_mask(const KernelCall& call, const Panel& panel, T* scores, const Apply& apply) const {
    const Matrix<const Element> mask = input<Element>(call, problem_.strides.size() - 1, panel.head, panel.first);
    const std::int64_t step = mask.rows.stride;
    for (std::int64_t key = 0; key < panel.keys; ++key, scores += width_) {
      const Element* elements = mask.data + key * mask.columns.stride;
      for (std::int64_t query = 0; query < panel.queries; query += kLanes<T>) {
        T lanes[kLanes<T>] = {};
        const std::int64_t count = step == 0 ? 0 : std::min(kLanes<T>, panel.queries - query);
        for (std::int64_t lane = 0; lane < count; ++lane) lanes[lane] = static_cast<T>(elements[(query + lane) * step]);
        store(apply(load(scores + query), step == 0 ? splat(static_cast<T>(*elements)) : load(lanes)), scores + query);
      }
    }
  }

  // scores = rows times the panel's `columns`, transposed. Lanes past the panel's end are zero.
  void multiply_panel(const Panel& panel, std::int64_t depth, const Matrix<const T>& rows,
                      const Matrix<const T>& columns, T* scores, std::byte* scratch) const {
    if (panel.queries % kLanes<T> != 0) std::fill_n(scores, panel.keys * width_, T{0});
    gemm_.multiply({panel.keys, depth, panel.queries}, rows, transposed(columns), {scores, width_}, scratch);
  }

  HWY_FLATTEN void weigh(const KernelCall& call, const Panel& panel, T* scores, std::byte* scratch) const {
    multiply_panel(panel, problem_.features, input(call, 1, panel.head), input(call, 0, panel.head, panel.first),
                   scores, scratch);
    const Vector<T> scale = splat(static_cast<T>(problem_.scale));
    if (problem_.mask == boolean) {
      apply_mask<bool>(call, panel, scores, [&](Vector<T> score, Vector<T> seen) HWY_ATTR {
        return hn::IfThenElse(seen == splat<T>(0), splat(kMasked), score * scale);
      });
    } else if (problem_.mask) {
      apply_mask<T>(call, panel, scores,
                    [&](Vector<T> score, Vector<T> bias) HWY_ATTR { return score * scale + bias; });
    }
    for (std::int64_t query = 0; query < panel.queries; query += kLanes<T>) {
      T* lanes = scores + query;
      const Columns<T> seen = keys_seen(panel, query);
      if (!problem_.mask) seen.each([&](auto at) HWY_ATTR { at.write(at.read(lanes) * scale, lanes); });
      if (problem_.causal) {
        const std::int64_t diagonal = last_key(panel, query);
        for (std::int64_t key = diagonal + 1; key < seen.length; ++key) {
          const auto earlier = hn::FirstN(Tag<T>(), static_cast<std::size_t>(key - diagonal));
          store(hn::IfThenElse(earlier, splat(kMasked), load(lanes + key * width_)), lanes + key * width_);
        }
      }
      softmax_line(seen, lanes, lanes);
      clear_unseen(panel, seen, lanes);
    }
  }

  // The last key that a causal mask shows to one of the panel's queries.
  std::int64_t last_key(const Panel& panel, std::int64_t query) const {
    return problem_.earlier_keys + panel.first + query;
  }

  // The keys that any of one vector of queries sees.
  Columns<T> keys_seen(const Panel& panel, std::int64_t query) const {
    return {problem_.causal ? std::min(panel.keys, last_key(panel, query) + kLanes<T>) : panel.keys, width_};
  }

  void clear_unseen(const Panel& panel, const Columns<T>& seen, T* lanes) const {
    for (std::int64_t key = seen.length; key < panel.keys; ++key) store(splat<T>(0), lanes + key * width_);
  }

  void attend(const KernelCall& call, const Panel& panel, std::byte* scratch) const {
    T* weights = reinterpret_cast<T*>(scratch);
    scratch += scores_bytes_;
    weigh(call, panel, weights, scratch);
    T* result = call.output<T>() + (panel.head * problem_.queries + panel.first) * problem_.values;
    gemm_.multiply({panel.queries, panel.keys, problem_.values}, {weights, 1, width_}, input(call, 2, panel.head),
                   {result, problem_.values}, scratch);
  }

  void differentiate(const KernelCall& call, const Panel& panel, bool accumulate, std::byte* scratch) const {
    const std::int64_t features = problem_.features;
    const std::int64_t values = problem_.values;
    T* weights = reinterpret_cast<T*>(scratch);
    T* slopes = reinterpret_cast<T*>(scratch + scores_bytes_);
    scratch += 2 * scores_bytes_;
    weigh(call, panel, weights, scratch);
    const Matrix<const T> gradient = input(call, 3, panel.head, panel.first);
    multiply_panel(panel, values, input(call, 2, panel.head), gradient, slopes, scratch);
    for (std::int64_t query = 0; query < panel.queries; query += kLanes<T>) {
      const Columns<T> seen = keys_seen(panel, query);
      softmax_bp_line(seen, weights + query, slopes + query, slopes + query, static_cast<T>(problem_.scale));
      clear_unseen(panel, seen, slopes + query);
    }

    T* of_queries = call.output<T>(0) + (panel.head * problem_.queries + panel.first) * features;
    T* of_keys = call.output<T>(1) + panel.head * problem_.keys * features;
    T* of_values = call.output<T>(2) + panel.head * problem_.keys * values;
    gemm_.multiply({panel.queries, panel.keys, features}, {slopes, 1, width_}, input(call, 1, panel.head),
                   {of_queries, features}, scratch);
    gemm_.multiply({panel.keys, panel.queries, features}, {slopes, width_}, input(call, 0, panel.head, panel.first),
                   {of_keys, features}, scratch, accumulate);
    gemm_.multiply({panel.keys, panel.queries, values}, {weights, width_}, gradient, {of_values, values}, scratch,
                   accumulate);
    if (accumulate) return;
    std::fill(of_keys + panel.keys * features, of_keys + problem_.keys * features, T{0});
    std::fill(of_values + panel.keys * values, of_values + problem_.keys * values, T{0});
  }

  Attention problem_;
  std::int64_t heads_;
  std::int64_t width_;
  std::int64_t panels_;
  std::size_t scores_bytes_;
  Gemm<T> gemm_;
};

Kernel bind_attention(const Attention& problem, bool backward) {
  return with_real(problem.dtype, [&]<class T>(T) {
    const Panels<T> panels(problem);
    return backward ? panels.backward() : panels.forward();
  });
}

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dodiff::kernels {

HWY_EXPORT(bind_attention);

Kernel attention(const Attention& problem) { return HWY_DYNAMIC_DISPATCH(bind_attention)(problem, false); }
Kernel attention_bp(const Attention& problem) { return HWY_DYNAMIC_DISPATCH(bind_attention)(problem, true); }

}  // namespace dodiff::kernels
#endif
