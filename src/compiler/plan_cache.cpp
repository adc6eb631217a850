#include "compiler/plan_cache.hpp"

#include <algorithm>

#include "base/dim_expression.hpp"
#include "compiler/hash.hpp"
#include "compiler/passes/shared_constants.hpp"
#include "compiler/pipeline.hpp"
#include "compiler/tuning.hpp"
#include "graph/inference.hpp"
#include "interpreter/feeds.hpp"
#include "kernels/gemm/precision.hpp"
#include "runtime/float_mode.hpp"

namespace dodiff::compiler {
namespace {

void append_type(Sizes& types, DType dtype, std::span<const std::int64_t> sizes) {
  types.insert(types.end(), {static_cast<std::int64_t>(dtype), std::ssize(sizes)});
  types.insert(types.end(), sizes.begin(), sizes.end());
}

bool have_types(std::span<const Tensor> arguments, std::span<const std::int64_t> types) {
  for (const Tensor& argument : arguments) {
    const Sizes& sizes = argument.shape();
    if (types[0] != static_cast<std::int64_t>(argument.dtype()) || types[1] != std::ssize(sizes) ||
        !std::ranges::equal(sizes, types.subspan(2, sizes.size()))) {
      return false;
    }
    types = types.subspan(2 + sizes.size());
  }
  return true;
}

void check_arguments(const SubgraphData& function, std::span<const Facts> arguments) {
  TensorTypes types;
  types.reserve(arguments.size());
  for (const Facts& argument : arguments) types.push_back(argument.type);
  check_feeds(*function.graph, std::span(function.inputs).first(types.size()), types);
}

// The function's inputs, with a symbol for each name and for each unknown size. Nothing if that gives no symbol.
std::vector<Facts> symbolic_inputs(const SubgraphData& function, bool& has_related_sizes) {
  std::vector<Facts> inputs;
  Dims names;
  for (const Id input : function.inputs) {
    const TensorType& type = function.graph->type(input);
    if (!type.shape.has_rank()) return {};
    Dims dims = type.shape.dims();
    for (Dim& dim : dims) {
      if (dim.is_static()) continue;
      has_related_sizes = has_related_sizes || (!dim.is_unknown() && !is_name(dim));
      const auto index = static_cast<std::size_t>(
          std::ranges::find_if(names, [&](Dim name) { return provably_equal(name, dim); }) - names.begin());
      if (index == names.size()) names.push_back(dim);
      if (index == kMostSymbols) return {};
      dim = size_symbol(index);
    }
    inputs.push_back({.type = {type.dtype, std::move(dims)}});
  }
  return names.empty() ? std::vector<Facts>() : inputs;
}

// Estimates the memory that a cached plan holds.
std::size_t plan_bytes(const runtime::Plan& plan) {
  std::size_t bytes = sizeof(runtime::Executable) + (plan.steps.size() * tuning::kCachedBytesPerStep);
  for (const auto& [value] : plan.constants) bytes += claim_bytes(value);
  for (const runtime::Plan::Step& step : plan.steps) {
    for (const runtime::Plan::Body& body : step.bodies) bytes += plan_bytes(*body.plan);
  }
  return bytes;
}

std::size_t segment_bytes(const Segment& segment) {
  const std::size_t bound_steps = segment.executable.schedule().calls.size() - segment.outline().steps.size();
  return plan_bytes(segment.outline()) + (bound_steps * tuning::kCachedBytesPerKernel) +
         (segment.rest ? segment.rest->function.graph->variables.size() * tuning::kCachedBytesPerVariable : 0);
}

}  // namespace

PlanCache::PlanCache(SubgraphData function, std::vector<std::size_t> updated, std::size_t most_bytes, DType precision)
    : updated_(std::move(updated)), most_bytes_(most_bytes), precision_(precision) {
  const auto is_stored = [&](Id input) { return function.graph->variables[input].cell != nullptr; };
  key_inputs_ = static_cast<std::size_t>(std::ranges::find_if(function.inputs, is_stored) - function.inputs.begin());
  if (std::vector<Facts> inputs = symbolic_inputs(function, has_related_sizes_); !inputs.empty()) {
    const std::size_t bytes = std::min(tuning::kMostTemplateBytes, most_bytes / tuning::kTemplateCacheShare);
    family_ = std::make_unique<PlanFamily>(function, std::move(inputs),
                                           PlanFamily::Options{.updated = updated_, .most_bytes = bytes});
    earned_plans_ = tuning::kFirstBoundPlans;
  }
  std::vector<bool> by_value(function.inputs.size());
  whole_ = std::make_shared<const Stage>(Stage{.function = std::move(function), .by_value = std::move(by_value)});
}

std::shared_ptr<const Segment> PlanCache::find(std::span<const Tensor> arguments) {
  return find_or_plan(whole_, Hash(), arguments, 1);
}

std::shared_ptr<const Segment> PlanCache::find(const Segment& earlier, std::size_t stage,
                                               std::span<const Tensor> arguments, std::size_t count) {
  // The hash holds no address, so a dropped plan is recognised even if the segment before it was made again.
  Hash hash;
  hash.add(earlier.key);
  hash.add(stage);
  return find_or_plan({earlier.rest, &earlier.rest->stages[stage]}, hash, arguments, count);
}

std::shared_ptr<const Segment> PlanCache::find_or_plan(const std::shared_ptr<const Stage>& part, Hash hash,
                                                       std::span<const Tensor> arguments, std::size_t count) {
  const std::span<const Tensor> key = part == whole_ ? arguments.first(key_inputs_) : arguments;
  for (std::size_t i = 0; i < key.size(); ++i) {
    hash.add_type(arguments[i]);
    if (part->by_value[i]) hash.add_elements(arguments[i]);
  }
  if (std::shared_ptr<const Segment> kept = find_kept(hash.value(), *part, key)) return kept;

  // A plan holds computed constants, which the host's rounding and traps must not reach.
  const runtime::FloatMode mode(false);
  const kernels::ProductPrecision precision(precision_);
  Entry entry{.hash = hash.value(), .part = part, .types = {}, .values = {}, .segment = {}, .bytes = 0};
  entry.types.reserve(6 * key.size());
  for (const Tensor& argument : key) append_type(entry.types, argument.dtype(), argument.shape());
  const std::optional<Sizes> symbols = part == whole_ ? symbols_of(entry.types) : std::nullopt;
  std::optional<runtime::Executable> bound = symbols ? family_->bind(*symbols) : std::nullopt;
  std::vector<Facts> facts;
  for (std::size_t i = 0; !bound && i < arguments.size(); ++i) {
    facts.push_back(part->by_value[i] ? facts_of(entry.values.emplace_back(arguments[i].clone()))
                                      : Facts{.type = arguments[i].type()});
  }
  auto segment =
      std::make_shared<Segment>(bound ? Segment{.executable = std::move(*bound)} : plan_on_numbers(*part, facts));
  segment->key = hash.value();
  entry.segment = segment;
  entry.bytes = segment_bytes(*segment);
  keep(std::move(entry), count);
  return segment;
}

// Returns nothing if the family has no plans for these types. Planning on numbers then reports any error.
std::optional<Sizes> PlanCache::symbols_of(const Sizes& types) {
  if (!family_) return std::nullopt;
  Sizes sizes;
  sizes.reserve(types.size());
  std::vector<Facts> arguments;
  auto next = types.begin();
  for (const Facts& input : std::span(family_->inputs()).first(key_inputs_)) {
    const int rank = input.type.shape.rank();
    if (next[0] != static_cast<std::int64_t>(input.type.dtype) || next[1] != rank) return std::nullopt;
    next += 2 + rank;
    sizes.insert(sizes.end(), next - rank, next);
    if (has_related_sizes_) arguments.push_back({.type = {input.type.dtype, Sizes(next - rank, next)}});
  }
  if (has_related_sizes_) check_arguments(whole_->function, arguments);
  return family_->read_symbols({}, sizes);
}

Segment PlanCache::plan_on_numbers(const Stage& part, const std::vector<Facts>& arguments) const {
  check_arguments(part.function, arguments);
  return plan_segment(part.function, arguments, &part == whole_.get() ? updated_ : std::span<const std::size_t>());
}

std::optional<Sizes> PlanCache::symbols_of(const std::vector<Facts>& arguments) {
  check_arguments(whole_->function, arguments);
  Sizes types;
  for (const Facts& argument : arguments) append_type(types, argument.type.dtype, argument.type.shape.sizes());
  return symbols_of(types);
}

Segment PlanCache::plan(const std::vector<Facts>& arguments) {
  const runtime::FloatMode mode(false);
  const kernels::ProductPrecision precision(precision_);
  const std::optional<Sizes> symbols = symbols_of(arguments);
  std::optional<runtime::Executable> bound = symbols ? family_->bind(*symbols) : std::nullopt;
  return bound ? Segment{.executable = std::move(*bound)} : plan_on_numbers(*whole_, arguments);
}

SubgraphData PlanCache::after_pass(const std::vector<Facts>& arguments, std::string_view pass) {
  const runtime::FloatMode mode(false);
  const kernels::ProductPrecision precision(precision_);
  if (const std::optional<Sizes> symbols = symbols_of(arguments); symbols && family_->bind(*symbols)) {
    return family_->after_pass(*symbols, pass);
  }
  Compilation compilation{.function = whole_->function, .inputs = arguments};
  run_passes(compilation, pass);
  return compilation.function;
}

std::shared_ptr<const Segment> PlanCache::find_kept(std::size_t hash, const Stage& part,
                                                    std::span<const Tensor> arguments) {
  const std::scoped_lock guard(lock_);
  for (auto [found, end] = by_hash_.equal_range(hash); found != end; ++found) {
    const Entry& entry = *found->second;
    if (entry.part.get() != &part || !have_types(arguments, entry.types)) continue;
    auto value = entry.values.begin();
    std::size_t same = 0;
    while (same < arguments.size() && (!part.by_value[same] || identical(*value++, arguments[same]))) ++same;
    if (same < arguments.size()) continue;
    latest_first_.splice(latest_first_.begin(), latest_first_, found->second);
    return entry.segment;
  }
  return nullptr;
}

bool PlanCache::is_overfull() const {
  const std::size_t plans = latest_first_.size();
  if (plans <= plans_per_call_) return false;
  return bytes_ > most_bytes_ ||
         (plans > tuning::kLeastCachedCalls * plans_per_call_ && (bytes_ > earned_bytes_ || plans > earned_plans_));
}

void PlanCache::keep(Entry entry, std::size_t count) {
  const std::scoped_lock guard(lock_);
  plans_per_call_ = std::max(plans_per_call_, count);
  Entries added;
  added.push_back(std::move(entry));
  by_hash_.emplace(added.front().hash, added.begin());
  bytes_ += added.front().bytes;
  const auto bucket_of = [&](std::size_t hash) -> auto& { return dropped_[(hash >> 16U) % dropped_.size()]; };
  if (!dropped_.empty() && std::ranges::count(bucket_of(added.front().hash), added.front().hash) > 0) {
    earned_bytes_ += added.front().bytes;
    ++earned_plans_;
  }
  latest_first_.splice(latest_first_.begin(), added);
  while (is_overfull()) {
    const auto oldest = std::prev(latest_first_.end());
    dropped_.resize(tuning::kRememberedDrops / std::tuple_size_v<decltype(dropped_)::value_type>);
    auto& bucket = bucket_of(oldest->hash);
    std::shift_right(bucket.begin(), std::min(std::ranges::find(bucket, oldest->hash), bucket.end() - 1) + 1, 1);
    bucket.front() = oldest->hash;
    const auto [begin, end] = by_hash_.equal_range(oldest->hash);
    by_hash_.erase(std::find_if(begin, end, [&](const auto& other) { return other.second == oldest; }));
    bytes_ -= oldest->bytes;
    latest_first_.erase(oldest);
  }
}

}  // namespace dodiff::compiler
