#include "train/loop/bad_rows.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/grad.hpp"
#include "dodiff/modes.hpp"
#include "graph/scaffold.hpp"
#include "train/learners/stored_values.hpp"
#include "train/loss/loss_parts.hpp"

namespace dodiff::train {
namespace {

// Tries the task on some rows, in inference mode, in which no row affects another.
class RowSearch {
 public:
  RowSearch(const Task& task, const Failure& failure, const CompileOptions& options) : task_(task), failure_(failure) {
    const Scaffold scaffold(task.loss.graph());
    LossParts parts = split_loss(task.inputs, task.loss);
    Variables outputs = parts.outputs;
    if (!failure.parameters.empty()) {
      for (const Variable& gradient : grad(parts.loss, failure.parameters)) outputs.push_back(gradient);
    }
    function_ = compile(task.inputs, inference_mode(outputs), {},
                        {.optimize = options.optimize, .threads = options.threads, .precision = options.precision});
    formula_ = std::move(parts.formula);
  }

  std::optional<std::int64_t> first_bad_row(std::span<const std::int64_t> rows) const {
    for (std::span<const std::int64_t> part; !rows.empty(); rows = rows.subspan(part.size())) {
      part = rows.first(std::min<std::int64_t>(failure_.batch, std::ssize(rows)));
      if (std::isfinite(loss_of(part))) continue;
      while (part.size() > 1) {
        const std::span<const std::int64_t> half = part.first(part.size() / 2);
        part = std::isfinite(loss_of(half)) ? part.subspan(half.size()) : half;
      }
      if (!std::isfinite(loss_of(part))) return part[0];
      break;
    }
    return {};
  }

  // Returns a description such as `NaN in "x"`, or an empty string if the row is finite.
  std::string bad_value_in(std::int64_t row) const {
    const std::vector<Tensor> tensors = failure_.data.batch(Sizes{row}, failure_.epoch, failure_.seed);
    for (std::size_t index = 0; index < std::min(tensors.size(), task_.inputs.size()); ++index) {
      if (has_only_finite(tensors[index])) continue;
      const bool has_nan =
          std::ranges::any_of(tensors[index].to_vector<double>(), [](double x) { return std::isnan(x); });
      return message("{} in \"{}\"", has_nan ? "NaN" : "an infinity", task_.inputs[index].name());
    }
    return {};
  }

  // In a run that has diverged, the loss of every row overflows or is about to.
  bool is_sound(std::int64_t row) const {
    const DType dtype = task_.loss.dtype();
    return std::abs(loss_of(Sizes{row})) < (dtype == float16 ? 256 : dtype == float64 ? 1e154 : 1e19);
  }

 private:
  // Returns NaN if the rows fail in any way. They are repeated to fill a batch, since the graph may take only that
  // size.
  double loss_of(std::span<const std::int64_t> rows) const {
    Sizes filled(failure_.batch);
    for (std::size_t at = 0; at < filled.size(); ++at) filled[at] = rows[at % rows.size()];
    const std::vector<Tensor> batch = failure_.data.batch(filled, failure_.epoch, failure_.seed);
    std::vector<Tensor> results;
    try {
      results = (*function_)(batch);
    } catch (const Error&) {
      return NAN;
    }
    if (!std::ranges::all_of(std::span(results).last(failure_.parameters.size()), has_only_finite)) return NAN;
    Tally tally;
    formula_->measure(results, filled.size(), tally);
    return formula_->lenient_loss(tally);
  }

  const Task& task_;
  const Failure& failure_;
  std::optional<Function> function_;
  std::optional<LossFormula> formula_;
};

}  // namespace

std::string name_bad_row(const Task& task, const Failure& failure, const CompileOptions& options) try {
  const SameDraws same_draws(task.loss.graph());
  const RowSearch search(task, failure, options);
  Sizes suspects(failure.rows.begin(), failure.rows.end());
  std::ranges::sort(suspects);
  std::optional<std::int64_t> row = search.first_bad_row(suspects);
  if (!row) return {};

  // The row is to blame if it differs from the next few: they are sound, or they have bad values too.
  constexpr std::int64_t kComparedRows = 8;
  const std::int64_t count = failure.data.row_count();
  Sizes others;
  for (std::int64_t step = 1; step < std::min(count, kComparedRows); ++step) others.push_back((*row + step) % count);
  const auto has_bad_value = [&](std::int64_t other) { return !search.bad_value_in(other).empty(); };
  if (std::ranges::none_of(others, [&](std::int64_t other) { return search.is_sound(other); }) &&
      !(has_bad_value(*row) && std::ranges::all_of(others, has_bad_value))) {
    return {};
  }

  if (failure.data.is_in_memory()) row = search.first_bad_row(iota(*row)).value_or(*row);
  const std::string value = search.bad_value_in(*row);
  return message("row {} of the {} (counted from 0) {}", *row, failure.data_name,
                 value.empty() ? "is the first that causes this" : "has " + value);
} catch (const std::exception&) {
  // The failure that is being explained matters more than one in explaining it.
  return {};
}

}  // namespace dodiff::train
