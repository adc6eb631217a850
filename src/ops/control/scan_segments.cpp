#include <algorithm>
#include <cmath>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/control/loops.hpp"
#include "ops/support/shape_rules.hpp"

// A checkpointed loop is a loop over segments, whose body is a loop, and then a loop over the steps left over. The
// gradient of the outer one keeps its carries alone, and so runs each segment again.
namespace dodiff::ops {
namespace {

std::optional<std::int64_t> known_count(const Variable& count) {
  const std::optional<Dims>& contents = Access::data(count).facts.contents;
  return contents && contents->front().is_static() ? std::optional(contents->front().size()) : std::nullopt;
}

Variable steps_per_segment(const Variable& trips, std::int64_t segment) {
  if (segment > 0) return maximum(minimum(trips, segment), 1);
  if (const std::optional<std::int64_t> known = known_count(trips)) {
    return as_variable(trips.graph(), std::max<std::int64_t>(1, std::llround(std::sqrt(*known))));
  }
  return maximum(cast(round(sqrt(cast(trips, float64))), int64), 1);
}

// x with `sizes` in place of its first `axes` axes.
Variable regrouped(const Variable& x, int axes, const Variables& sizes) {
  return reshape(x, concatenate(chained(sizes, {slice(shape_of(x), axes, kToEnd)})));
}

// Some steps of a loop. The last of the sequences has their indices.
ScanResult run_steps(const Scan& loop, const Variables& carries, const Variables& sequences) {
  const Scan part{.graph = loop.graph, .carries = carries, .sequences = sequences, .reverse = loop.reverse};
  const auto step = [&](const Variables& current, const Variables& slices, const Variable& /*index*/) {
    return loop.step(current, range_of(slices, 0, slices.size() - 1), slices.back());
  };
  return part.with_body(step).add();
}

}  // namespace

ScanResult Scan::add_in_segments(std::int64_t segment) const {
  const Variable total = length_of(length) == 0 ? trips() : as_variable(graph, length);
  const Variable steps = steps_per_segment(total, segment);
  const Variable segments = floor_divide(total, steps);
  const Variable covered = segments * steps;
  const Variable left = total - covered;
  const bool is_even = known_count(left) == 0;

  // The cuts run to the ends of a sequence, so that one of another length is still an error.
  const Integers cut = reverse ? left : covered;
  Scan outer{.graph = graph, .carries = carries, .reverse = reverse};
  Variables leftovers;
  for (const Variable& sequence : chained(sequences, {arange(graph, total)})) {
    const Variable front = slice(sequence, 0, cut);
    const Variable back = slice(sequence, cut, kToEnd);
    outer.sequences.push_back(regrouped(is_even ? sequence : (reverse ? back : front), 1, {segments, steps}));
    leftovers.push_back(reverse ? front : back);
  }
  const auto run_segment = [&](const Variables& current, const Variables& slices, const Variable& /*index*/) {
    return run_steps(*this, current, slices);
  };
  ScanResult result = outer.with_body(run_segment).add();
  for (Variable& output : result.outputs) output = regrouped(output, 2, {covered});
  if (is_even) return result;

  ScanResult rest = run_steps(*this, result.carries, leftovers);
  for (std::size_t i = 0; i < rest.outputs.size(); ++i) {
    Variable& tail = rest.outputs[i];
    const Variable& bulk = result.outputs[i];
    tail = regrouped(concatenate(reverse ? Variables{tail, bulk} : Variables{bulk, tail}), 1, {total});
  }
  return rest;
}

}  // namespace dodiff::ops
