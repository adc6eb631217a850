// Attention for a few queries, whose time is that of reading the keys and the values. Scores are held as
// [queries, keys].
#include <limits>

#include "base/elements.hpp"
#include "kernels/attention/drivers.hpp"
#include "kernels/attention/visibility.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

// The number of consecutive heads that have the same keys, values and masks.
std::int64_t heads_in_group(const Attention& problem) {
  constexpr std::int64_t kMostRows = 128;
  std::int64_t group = 1;
  for (std::size_t axis = problem.batch.size(); axis-- > 0; group *= problem.batch[axis]) {
    if (problem.batch[axis] == 1) continue;
    bool is_shared = problem.key.strides[axis] == 0 && problem.value.strides[axis] == 0;
    for (const auto* operand : {&problem.starts, &problem.stops, &problem.inside.bias, &problem.inside.kept,
                                &problem.outside.bias, &problem.outside.kept}) {
      is_shared = is_shared && (!*operand || (*operand)->strides[axis] == 0);
    }
    if (!is_shared || group * problem.batch[axis] * problem.queries > kMostRows) break;
  }
  return group;
}

// The queries of a group of heads are the rows of one matrix. To occupy the threads, the keys that they see are divided
// into parts, each with a softmax of its own, and these are joined at the end.
template <class T>
class RowAttention {
 public:
  explicit RowAttention(const Attention& problem)
      : problem_(problem, problem.dtype),
        group_(heads_in_group(problem)),
        groups_(problem_.heads / group_),
        rows_(group_ * problem.queries),
        parts_(part_count()),
        blocks_(groups_ * parts_, nanoseconds()) {}

  Kernel kernel() const {
    ScratchParts counted(nullptr);
    const KernelCall none;
    buffers(none, counted);
    return {.run = [*this](const KernelCall& call) { run(call); },
            .workspace_bytes = byte_count({problem_.dtype, {groups_, parts_, state_size()}}),
            .scratch_bytes = counted.bytes(),
            .parallel = blocks_.parallel(),
            .flops = problem_.flops()};
  }

 private:
  struct Buffers {
    Visibility<T> visibility;
    T* queries;
    T* scores;
    std::byte* products;
  };
  // Of one part: for each row its greatest score, its total, and its weighted sum of the values.
  struct State {
    T* greatest;
    T* totals;
    T* sums;
  };

  double nanoseconds() const {
    const double elements =
        static_cast<double>(groups_ * problem_.keys) * static_cast<double>(problem_.features + problem_.values);
    return streaming_nanoseconds(elements * sizeof(T)) + problem_.flops() / 40 + 50 * static_cast<double>(groups_);
  }

  std::int64_t part_count() const {
    constexpr std::int64_t kEnoughItems = 8;
    const std::int64_t wanted = std::min(Blocks::worthwhile(nanoseconds()), kEnoughItems);
    std::int64_t parts = 1;
    while (groups_ * parts < wanted && 2 * parts * kBlockKeys <= problem_.keys) parts *= 2;
    return parts;
  }

  std::int64_t state_size() const { return round_up(rows_ * (2 + problem_.values), kAlignment / sizeof(T)); }

  State state_of(const KernelCall& call, std::int64_t item) const {
    T* data = reinterpret_cast<T*>(call.workspace) + item * state_size();
    return {.greatest = data + rows_ * problem_.values, .totals = data + rows_ * (problem_.values + 1), .sums = data};
  }

  Buffers buffers(const KernelCall& call, ScratchParts& scratch) const {
    const std::int64_t depth = std::max({problem_.features, problem_.values, kBlockKeys, rows_});
    return {.visibility = Visibility<T>(problem_, call, scratch),
            .queries = scratch.take<T>(rows_ * problem_.features),
            .scores = scratch.take<T>(rows_ * kBlockKeys),
            .products =
                scratch.take<std::byte>(static_cast<std::int64_t>(problem_.gemm.scratch_bytes({depth, depth, depth})))};
  }

  void run(const KernelCall& call) const {
    call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte* memory) {
      ScratchParts scratch(memory);
      Buffers own = buffers(call, scratch);
      for (std::int64_t item = blocks_.begin(block), end = blocks_.end(block); item < end; ++item) {
        attend(call, item, own);
        if (parts_ == 1) join_parts(call, item);
      }
    });
    for (std::int64_t group = 0; parts_ > 1 && group < groups_; ++group) join_parts(call, group);
  }

  void attend(const KernelCall& call, std::int64_t item, Buffers& own) const {
    const std::int64_t head = item / parts_ * group_;
    const State state = state_of(call, item);
    std::fill_n(state.greatest, rows_, -std::numeric_limits<T>::infinity());
    std::fill_n(state.totals, rows_, T{0});
    std::fill_n(state.sums, rows_ * problem_.values, T{0});
    for (std::int64_t member = 0; member < group_; ++member) {
      problem_.gemm.copy(problem_.template matrix<T>(call, problem_.query, head + member), problem_.queries,
                         problem_.features,
                         {own.queries + member * problem_.queries * problem_.features, problem_.features});
    }
    problem_.routines->scale(own.queries, rows_ * problem_.features, static_cast<T>(problem_.scale));

    own.visibility.look_from({head, 0, problem_.queries});
    const std::span<const KeyBlock<T>> blocks = own.visibility.blocks();
    const Matrix<const T> keys = problem_.template matrix<T>(call, problem_.key, head);
    const Matrix<const T> values = problem_.template matrix<T>(call, problem_.value, head);
    const auto add = [&](const KeyBlock<T>& block) {
      add_block(block, keys.from(block.first, 0), values.from(block.first, 0), own, state);
    };
    const auto clear = static_cast<std::int64_t>(own.visibility.first_faint());
    const std::int64_t part = item % parts_;
    std::for_each(blocks.begin() + ceil_divide(clear * part, parts_),
                  blocks.begin() + ceil_divide(clear * (part + 1), parts_), add);
    // The first part has a clear block if there is any, and so can tell that the faint ones do not matter.
    if (part > 0) return;
    for (const KeyBlock<T>& block : blocks.subspan(own.visibility.first_faint())) {
      if (!own.visibility.is_negligible(block, {state.greatest, state.greatest + rows_},
                                        {own.queries, own.queries + rows_ * problem_.features})) {
        add(block);
      }
    }
  }

  void add_block(const KeyBlock<T>& block, const Matrix<const T>& keys, const Matrix<const T>& values,
                 const Buffers& own, const State& state) const {
    const GemmSizes sizes{rows_, problem_.features, block.count};
    const Matrix<const T> queries{own.queries, problem_.features};
    // A few rows do not repay transposing the keys.
    constexpr std::int64_t kMostDottedRows = 8;
    if (rows_ <= kMostDottedRows && keys.columns.contiguous()) {
      problem_.gemm.routines().dots({block.count, problem_.features, rows_}, keys, queries.transposed(),
                                    {own.scores, 1, kBlockKeys}, false);
    } else {
      problem_.gemm.multiply(sizes, queries, keys.transposed(), {own.scores, kBlockKeys}, own.products);
    }
    if (problem_.cap != 0) {
      problem_.routines->cap({own.scores, rows_, round_up(block.count, problem_.routines->lanes), kBlockKeys},
                             static_cast<T>(problem_.cap), nullptr);
    }
    for (std::int64_t row = 0; row < rows_; ++row) {
      T* scores = own.scores + row * kBlockKeys;
      if (!block.is_plain) own.visibility.mask_row(block, row % problem_.queries, scores);
      const T correction =
          problem_.routines->weigh_row(scores, block.count, {state.greatest + row, state.totals + row});
      if (correction != 1) problem_.routines->scale(state.sums + row * problem_.values, problem_.values, correction);
    }
    problem_.gemm.multiply({rows_, block.count, problem_.values}, {own.scores, kBlockKeys}, values,
                           {state.sums, problem_.values}, own.products, true);
  }

  void join_parts(const KernelCall& call, std::int64_t group) const {
    const std::int64_t values = problem_.values;
    const State whole = state_of(call, group * parts_);
    for (std::int64_t part = 1; part < parts_; ++part) {
      const State other = state_of(call, group * parts_ + part);
      for (std::int64_t row = 0; row < rows_; ++row) {
        if (other.totals[row] == 0) continue;
        const T greatest = std::max(other.greatest[row], whole.greatest[row]);
        const T own_share = std::exp(whole.greatest[row] - greatest);
        const T other_share = std::exp(other.greatest[row] - greatest);
        whole.greatest[row] = greatest;
        whole.totals[row] = whole.totals[row] * own_share + other.totals[row] * other_share;
#pragma omp simd
        for (std::int64_t i = row * values; i < (row + 1) * values; ++i) {
          whole.sums[i] = whole.sums[i] * own_share + other.sums[i] * other_share;
        }
      }
    }
    T* result = call.output<T>() + group * rows_ * values;
    for (std::int64_t row = 0; row < rows_; ++row) {
      const T total = whole.totals[row];
      const T factor = total == 0 || (problem_.zeroes_nan && std::isnan(total)) ? 0 : 1 / total;
      for (std::int64_t i = row * values; i < (row + 1) * values; ++i)
        result[i] = factor == 0 ? 0 : whole.sums[i] * factor;
    }
  }

  BoundAttention<T> problem_;
  std::int64_t group_;
  std::int64_t groups_;
  std::int64_t rows_;
  std::int64_t parts_;
  Blocks blocks_;
};

}  // namespace

bool has_few_queries(const Attention& problem) {
  const std::int64_t lanes = with_real(problem.dtype, [](auto type) { return score_routines(type).lanes; });
  return problem.queries == 1 || (2 * problem.queries <= lanes && problem.keys >= 4 * problem.queries);
}

Kernel attention_by_rows(const Attention& problem) {
  return with_real(problem.dtype, [&]<class T>(T) { return RowAttention<T>(problem).kernel(); });
}

}  // namespace dodiff::kernels
