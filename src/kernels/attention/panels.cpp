// Attention on one panel of queries and one block of keys at a time. Scores are held as [keys, queries], so that only
// the panel, and never the keys or the values, has to be transposed for a product.
#include <limits>

#include "base/elements.hpp"
#include "kernels/attention/drivers.hpp"
#include "kernels/attention/visibility.hpp"
#include "kernels/attention/weight_factors.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/gemm/far_operands.hpp"

namespace dodiff::kernels {
namespace {

constexpr double kPanelFlopsPerNanosecond = 60;

// What one thread needs for the scores of a panel.
template <class T>
class PanelScores {
 protected:
  PanelScores(const BoundAttention<T>& problem, const KernelCall& call, ScratchParts& scratch)
      : problem_(problem),
        routines_(*problem.routines),
        call_(call),
        visibility_(problem, call, scratch),
        stride_(std::min(round_up(problem.queries, routines_.lanes), kPanelQueries)),
        weight_factors_(problem, call, scratch, stride_),
        queries_(scratch.take<T>(problem.features * stride_)),
        scores_(scratch.take<T>(std::min(problem.keys, kBlockKeys) * stride_)),
        products_(scratch.take<std::byte>(product_bytes())) {}

  void begin(std::int64_t head, std::int64_t index) {
    panel_ = {head, index * kPanelQueries, std::min(kPanelQueries, problem_.queries - index * kPanelQueries)};
    columns_ = round_up(panel_.count, routines_.lanes);
    keys_ = problem_.template matrix<T>(call_, problem_.key, head);
    values_ = problem_.template matrix<T>(call_, problem_.value, head);
    visibility_.look_from(panel_);
    weight_factors_.begin(panel_, visibility_);
  }

  void take_queries(const Matrix<const T>& rows) const {
    transpose_in(rows, problem_.features, queries_);
    routines_.scale(queries_, problem_.features * stride_, static_cast<T>(problem_.scale));
  }

  Matrix<const T> rows_of(const Attention::Operand& operand) const {
    return problem_.template matrix<T>(call_, operand, panel_.head, panel_.first);
  }

  // The columns past the panel's end are zero.
  void transpose_in(const Matrix<const T>& rows, std::int64_t depth, T* target) const {
    if (panel_.count < stride_) std::fill_n(target, depth * stride_, T{0});
    problem_.gemm.copy(rows.transposed(), depth, panel_.count, {target, stride_});
  }

  void transpose_out(const T* source, std::int64_t depth, std::size_t output) const {
    T* target = call_.output<T>(output) + (panel_.head * problem_.queries + panel_.first) * depth;
    problem_.gemm.copy({source, 1, stride_}, panel_.count, depth, {target, depth});
  }

  ScoreTile<T> tile(T* data, std::int64_t rows, std::int64_t first_query = 0) const {
    return {data + first_query, rows, columns_ - first_query, stride_};
  }

  // target = left times right, or += that. `right` has `depth` rows.
  void multiply(const Matrix<const T>& left, std::int64_t depth, const T* right, const ScoreTile<T>& target,
                bool accumulate = false) const {
    problem_.gemm.multiply({target.rows, depth, target.columns}, left,
                           Matrix<const T>{right + (columns_ - target.columns), stride_}, {target.data, stride_},
                           products_, accumulate);
  }

  // With a cap, `cap_slopes` may take its derivatives.
  ScoreTile<T> masked_scores(const KeyBlock<T>& block, T* cap_slopes = nullptr) const {
    // The products fetch the keys and values that follow, which in a long head have left the second cache.
    const std::int64_t next = block.first + block.count;
    if (next < problem_.keys && is_far<T>(problem_.keys, problem_.features + problem_.values)) {
      expect(values_.from(next, 0), std::min(kBlockKeys, problem_.keys - next), problem_.values);
      expect(keys_.from(next, 0), std::min(kBlockKeys, problem_.keys - next), problem_.features);
    }
    const ScoreTile<T> scores = tile(scores_, block.count, block.first_query);
    multiply(keys_.from(block.first, 0), problem_.features, queries_, scores);
    if (problem_.cap != 0) routines_.cap(scores, static_cast<T>(problem_.cap), cap_slopes);
    visibility_.mask(block, scores);
    return scores;
  }

  void apply_factors(const ScoreTile<T>& target, const T* factors) const {
    if (factors != nullptr) routines_.multiply(target, factors);
  }

  bool is_negligible(const KeyBlock<T>& block, const T* greatest) const {
    return visibility_.is_negligible(block, {greatest, greatest + panel_.count},
                                     {queries_, queries_ + problem_.features * stride_});
  }

  const BoundAttention<T>& problem_;
  const ScoreRoutines<T>& routines_;
  const KernelCall& call_;
  Visibility<T> visibility_;
  std::int64_t stride_;
  WeightFactors<T> weight_factors_;
  T* queries_;  // scaled
  T* scores_;
  std::byte* products_;

  QueryPanel panel_{};
  std::int64_t columns_ = 0;
  Matrix<const T> keys_{nullptr, 0};
  Matrix<const T> values_{nullptr, 0};

 private:
  std::int64_t product_bytes() const {
    const std::int64_t depth = std::max({problem_.features, problem_.values, kBlockKeys});
    return static_cast<std::int64_t>(problem_.gemm.scratch_bytes({depth, depth, depth}));
  }
};

template <class T>
class ForwardPanels : PanelScores<T> {
 public:
  ForwardPanels(const BoundAttention<T>& problem, const KernelCall& call, ScratchParts& scratch)
      : PanelScores<T>(problem, call, scratch), sums_(scratch.take<T>(problem.values * this->stride_)) {}

  void attend(std::int64_t head, std::int64_t index, bool with_statistics) {
    const BoundAttention<T>& problem = this->problem_;
    this->begin(head, index);
    this->take_queries(this->rows_of(problem.query));
    std::array<T, kPanelQueries> greatest;
    std::array<T, kPanelQueries> totals{};
    greatest.fill(-std::numeric_limits<T>::infinity());
    bool has_sums = false;
    for (KeyBlock<T> block : this->visibility_.blocks()) {
      if (this->is_negligible(block, greatest.data())) continue;
      if (!has_sums) block.first_query = 0;
      const std::int64_t query = block.first_query;
      const ScoreTile<T> weights = this->masked_scores(block);
      this->routines_.weigh(weights, {greatest.data() + query, totals.data() + query},
                            this->tile(sums_, has_sums ? problem.values : 0, query));
      this->apply_factors(weights, this->weight_factors_.tile(block));
      this->multiply(this->values_.from(block.first, 0).transposed(), block.count, this->scores_,
                     this->tile(sums_, problem.values, query), has_sums);
      has_sums = true;
    }
    if (!has_sums) std::fill_n(sums_, problem.values * this->stride_, T{0});
    this->routines_.normalize(this->tile(sums_, problem.values), totals.data(), problem.zeroes_nan);
    this->transpose_out(sums_, problem.values, 0);
    if (!with_statistics) return;
    T* statistics = this->call_.template output<T>(1) + 2 * (head * problem.queries + this->panel_.first);
    for (std::int64_t i = 0; i < this->panel_.count; ++i) {
      statistics[2 * i] = greatest[i];
      statistics[2 * i + 1] = totals[i];
    }
  }

 private:
  T* sums_;  // [values, queries]
};

template <class T>
class BackwardPanels : PanelScores<T> {
 public:
  BackwardPanels(const BoundAttention<T>& problem, const AttentionGradient& given, const KernelCall& call,
                 ScratchParts& scratch)
      : PanelScores<T>(problem, call, scratch),
        given_(given),
        slopes_(scratch.take<T>(std::min(problem.keys, kBlockKeys) * this->stride_)),
        cap_slopes_(scratch.take<T>(problem.cap != 0 ? kBlockKeys * this->stride_ : 0)),
        gradient_(scratch.take<T>(problem.values * this->stride_)),
        of_queries_(scratch.take<T>(std::max(problem.features, problem.values) * this->stride_)),
        query_rows_(scratch.take<T>(this->stride_ * problem.features)),
        gradient_rows_(scratch.take<T>(this->stride_ * problem.values)) {}

  // Writes the gradient of the panel's queries, and adds to those of the head's keys and values. The first panel
  // finds these uninitialised.
  void differentiate(std::int64_t head, std::int64_t index, bool is_first, T* of_keys, T* of_values) {
    const BoundAttention<T>& problem = this->problem_;
    this->begin(head, index);
    const bool is_one_block = this->visibility_.blocks().size() == 1;
    prepare(is_one_block);
    const bool accumulate = !is_first || !visits_all_keys();
    if (is_first && accumulate) {
      std::fill_n(of_keys, problem.keys * problem.features, T{0});
      std::fill_n(of_values, problem.keys * problem.values, T{0});
    }
    bool has_sums = false;
    for (KeyBlock<T> block : this->visibility_.blocks()) {
      if (this->is_negligible(block, shifts_.data())) continue;
      if (!has_sums) block.first_query = 0;
      const std::int64_t query = block.first_query;
      T* const cap_slopes = problem.cap != 0 ? cap_slopes_ + query : nullptr;
      const T* const weight_factors = this->weight_factors_.tile(block);
      const ScoreTile<T> weights = this->masked_scores(block, cap_slopes);
      const ScoreTile<T> slopes = this->tile(slopes_, block.count, query);
      this->multiply(this->values_.from(block.first, 0), problem.values, gradient_, slopes);
      this->apply_factors(slopes, weight_factors);
      this->routines_.differentiate(
          weights, slopes.data,
          {shifts_.data() + query, factors_.data() + query, is_one_block ? nullptr : means_.data() + query});
      this->visibility_.clear_replaced(block, slopes);
      this->apply_factors(slopes, cap_slopes);
      this->apply_factors(weights, weight_factors);
      add_for_keys(block, weights, gradient_rows_, problem.values, of_values, accumulate);
      add_for_keys(block, slopes, query_rows_, problem.features, of_keys, accumulate);
      this->multiply(this->keys_.from(block.first, 0).transposed(), block.count, slopes_,
                     this->tile(of_queries_, problem.features, query), has_sums);
      has_sums = true;
    }
    if (!has_sums) std::fill_n(of_queries_, problem.features * this->stride_, T{0});
    this->routines_.scale(of_queries_, problem.features * this->stride_, static_cast<T>(given_.query_scale));
    this->transpose_out(of_queries_, problem.features, 0);
  }

 private:
  bool visits_all_keys() const {
    std::int64_t count = 0;
    for (const KeyBlock<T>& block : this->visibility_.blocks().first(this->visibility_.first_faint()))
      count += block.count;
    return count == this->problem_.keys;
  }

  void prepare(bool is_one_block) {
    const BoundAttention<T>& problem = this->problem_;
    const std::int64_t count = this->panel_.count;
    const Matrix<const T> statistics = this->rows_of(*given_.statistics);
    std::fill(factors_.begin() + count, factors_.end(), T{0});
    for (std::int64_t i = 0; i < count; ++i) {
      shifts_[i] = statistics.data[i * statistics.rows.stride];
      factors_[i] = statistics.data[i * statistics.rows.stride + statistics.columns.stride];
    }
    problem.gemm.copy(this->rows_of(problem.query), count, problem.features, {query_rows_, problem.features});
    this->take_queries({query_rows_, problem.features});
    this->routines_.scale(query_rows_, count * problem.features, static_cast<T>(given_.key_scale));
    problem.gemm.copy(this->rows_of(given_.gradient), count, problem.values, {gradient_rows_, problem.values});
    this->transpose_in({gradient_rows_, problem.values}, problem.values, gradient_);
    if (is_one_block) return;
    // The weighted mean of the gradient at the weights is the dot product of the result and its gradient.
    this->transpose_in(this->rows_of(*given_.result), problem.values, of_queries_);
    this->routines_.column_dots(this->tile(of_queries_, problem.values), gradient_, means_.data());
  }

  // Adds `left` times the panel's `rows` to the block's rows of `target`.
  void add_for_keys(const KeyBlock<T>& block, const ScoreTile<T>& left, const T* rows, std::int64_t depth, T* target,
                    bool accumulate) const {
    this->problem_.gemm.multiply({block.count, this->panel_.count - block.first_query, depth}, {left.data, left.stride},
                                 Matrix<const T>{rows + block.first_query * depth, depth},
                                 {target + block.first * depth, depth}, this->products_, accumulate);
  }

  const AttentionGradient& given_;
  T* slopes_;
  T* cap_slopes_;
  // These two have a column for each query, and the next two a row.
  T* gradient_;
  T* of_queries_;
  T* query_rows_;
  T* gradient_rows_;
  std::array<T, kPanelQueries> shifts_{};
  std::array<T, kPanelQueries> factors_{};
  std::array<T, kPanelQueries> means_{};
};

// Early and late panels alternate, since causal ones differ in cost.
std::int64_t panel_at(std::int64_t turn, std::int64_t panels) {
  return turn % 2 == 0 ? panels - 1 - turn / 2 : turn / 2;
}

template <class T>
Kernel bind_forward(const BoundAttention<T>& problem, bool with_statistics) {
  const std::int64_t panels = ceil_divide(problem.queries, kPanelQueries);
  const Blocks blocks(problem.heads * panels, problem.flops() / kPanelFlopsPerNanosecond);
  const auto run = [=](const KernelCall& call) {
    call.for_each_block(blocks.count(), [&](std::int64_t block, std::byte* memory) {
      ScratchParts scratch(memory);
      ForwardPanels<T> worker(problem, call, scratch);
      for (std::int64_t item = blocks.begin(block), end = blocks.end(block); item < end; ++item) {
        worker.attend(item / panels, panel_at(item % panels, panels), with_statistics);
      }
    });
  };
  ScratchParts counted(nullptr);
  const KernelCall none;
  const ForwardPanels<T> sizer(problem, none, counted);
  return {.run = run, .scratch_bytes = counted.bytes(), .parallel = blocks.parallel(), .flops = problem.flops()};
}

// A few long heads would leave threads idle. So a head's panels are dealt to several parts, each of which has its own
// sums for the keys and the values.
template <class T>
class BackwardParts {
 public:
  BackwardParts(const BoundAttention<T>& problem, AttentionGradient given)
      : problem_(problem),
        given_(std::move(given)),
        panels_(ceil_divide(problem.queries, kPanelQueries)),
        parts_(std::max<std::int64_t>(1, std::min(kEnoughItems / problem.heads, panels_ / kLeastPanels))),
        key_elements_(problem.keys * problem.features),
        value_elements_(problem.keys * problem.values),
        blocks_(problem.heads * parts_, flops() / kPanelFlopsPerNanosecond) {}

  Kernel kernel() const {
    ScratchParts counted(nullptr);
    const KernelCall none;
    const BackwardPanels<T> sizer(problem_, given_, none, counted);
    return {
        .run = [*this](const KernelCall& call) { run(call); },
        .workspace_bytes = byte_count({problem_.dtype, {problem_.heads, parts_ - 1, key_elements_ + value_elements_}}),
        .scratch_bytes = counted.bytes(),
        .parallel = blocks_.parallel() || parts_ > 1,
        .flops = flops()};
  }

 private:
  static constexpr std::int64_t kEnoughItems = 16;
  static constexpr std::int64_t kLeastPanels = 8;

  double flops() const { return 2.5 * problem_.flops(); }

  // The sums for the keys, and those for the values. The first part's are the outputs.
  std::array<T*, 2> sums_of(const KernelCall& call, std::int64_t head, std::int64_t part) const {
    if (part == 0) return {call.output<T>(1) + head * key_elements_, call.output<T>(2) + head * value_elements_};
    T* own =
        reinterpret_cast<T*>(call.workspace) + (head * (parts_ - 1) + part - 1) * (key_elements_ + value_elements_);
    return {own, own + key_elements_};
  }

  void run(const KernelCall& call) const {
    call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte* memory) {
      ScratchParts scratch(memory);
      BackwardPanels<T> worker(problem_, given_, call, scratch);
      for (std::int64_t item = blocks_.begin(block), end = blocks_.end(block); item < end; ++item) {
        const auto [of_keys, of_values] = sums_of(call, item / parts_, item % parts_);
        // The last panel sees the most keys, so it goes first.
        const std::int64_t last = panels_ - 1 - item % parts_;
        for (std::int64_t index = last; index >= 0; index -= parts_) {
          worker.differentiate(item / parts_, index, index == last, of_keys, of_values);
        }
      }
    });
    if (parts_ > 1)
      call.for_each_block(2 * problem_.heads, [&](std::int64_t item, std::byte*) { add_parts(call, item); });
  }

  void add_parts(const KernelCall& call, std::int64_t item) const {
    const auto side = static_cast<std::size_t>(item % 2);
    const std::int64_t count = side == 0 ? key_elements_ : value_elements_;
    T* total = sums_of(call, item / 2, 0)[side];
    for (std::int64_t part = 1; part < parts_; ++part) {
      const T* sums = sums_of(call, item / 2, part)[side];
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) total[i] += sums[i];
    }
  }

  BoundAttention<T> problem_;
  AttentionGradient given_;
  std::int64_t panels_;
  std::int64_t parts_;
  std::int64_t key_elements_;
  std::int64_t value_elements_;
  Blocks blocks_;
};

}  // namespace

Kernel attention_by_panels(const Attention& problem, bool with_statistics) {
  return with_real(problem.dtype, [&]<class T>(T) {
    return bind_forward(BoundAttention<T>(problem, ProductPrecision::current()), with_statistics);
  });
}

Kernel attention_bp_by_panels(const Attention& problem, const AttentionGradient& given) {
  return with_real(problem.dtype, [&]<class T>(T) {
    return BackwardParts<T>(BoundAttention<T>(problem, ProductPrecision::current()), given).kernel();
  });
}

}  // namespace dodiff::kernels
