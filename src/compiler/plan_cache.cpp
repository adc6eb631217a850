#include "compiler/plan_cache.hpp"

#include <algorithm>

#include "compiler/hash.hpp"
#include "compiler/passes/shared_constants.hpp"
#include "compiler/recycler.hpp"
#include "compiler/tuning.hpp"
#include "graph/inference.hpp"
#include "interpreter/feeds.hpp"
#include "runtime/float_mode.hpp"

namespace dodiff::compiler {
namespace {

bool matches(const Facts& planned, const Tensor& argument) {
  return planned.value.defined() ? identical(planned.value, argument) : has_type(argument, planned.type);
}

// Roughly what keeping it costs.
std::size_t plan_bytes(const runtime::Plan& plan) {
  std::size_t bytes = sizeof(runtime::Executable) + (plan.steps.size() * tuning::kCachedBytesPerStep);
  for (const auto& [value] : plan.constants) bytes += claim_bytes(value);
  for (const runtime::Plan::Step& step : plan.steps) {
    for (const runtime::Plan::Body& body : step.bodies) bytes += plan_bytes(*body.plan);
  }
  return bytes;
}

std::size_t segment_bytes(const Segment& segment) {
  return plan_bytes(segment.plan()) +
         (segment.rest ? segment.rest->function.graph->variables.size() * tuning::kCachedBytesPerVariable : 0);
}

}  // namespace

PlanCache::PlanCache(SubgraphData function, std::vector<std::size_t> updated, std::size_t most_bytes)
    : updated_(std::move(updated)), most_bytes_(most_bytes) {
  const auto is_stored = [&](Id input) { return function.graph->variables[input].cell != nullptr; };
  key_inputs_ = static_cast<std::size_t>(std::ranges::find_if(function.inputs, is_stored) - function.inputs.begin());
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

  std::vector<Facts> facts;
  facts.reserve(arguments.size());
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    facts.push_back(part->by_value[i] ? facts_of(arguments[i].clone()) : Facts{.type = arguments[i].type()});
  }
  auto segment = std::make_shared<Segment>(plan(*part, facts));
  segment->key = hash.value();
  facts.resize(key.size());
  keep({.hash = hash.value(),
        .part = part,
        .arguments = std::move(facts),
        .segment = segment,
        .bytes = segment_bytes(*segment)},
       count);
  return segment;
}

Segment PlanCache::plan(const Stage& part, const std::vector<Facts>& arguments) const {
  // A plan holds computed constants, which the host's rounding and traps must not reach.
  const runtime::FloatMode mode(false);
  TensorTypes types;
  for (const Facts& argument : arguments) types.push_back(argument.type);
  check_feeds(*part.function.graph, part.function.inputs, types);
  return plan_segment(part.function, arguments, &part == whole_.get() ? updated_ : std::span<const std::size_t>());
}

std::shared_ptr<const Segment> PlanCache::find_kept(std::size_t hash, const Stage& part,
                                                    std::span<const Tensor> arguments) {
  const std::scoped_lock guard(lock_);
  for (auto [found, end] = by_hash_.equal_range(hash); found != end; ++found) {
    const Entry& entry = *found->second;
    if (entry.part.get() != &part || !std::ranges::equal(entry.arguments, arguments, matches)) continue;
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
  if (std::ranges::count(dropped_, added.front().hash) > 0) {
    earned_bytes_ += added.front().bytes;
    ++earned_plans_;
  }
  latest_first_.splice(latest_first_.begin(), added);
  while (is_overfull()) {
    const auto oldest = std::prev(latest_first_.end());
    dropped_.resize(tuning::kRememberedDrops);
    dropped_[drops_++ % tuning::kRememberedDrops] = oldest->hash;
    const auto [begin, end] = by_hash_.equal_range(oldest->hash);
    by_hash_.erase(std::find_if(begin, end, [&](const auto& other) { return other.second == oldest; }));
    bytes_ -= oldest->bytes;
    latest_first_.erase(oldest);
  }
}

}  // namespace dodiff::compiler
