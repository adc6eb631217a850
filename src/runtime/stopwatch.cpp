#include "runtime/stopwatch.hpp"

#include <algorithm>

namespace dodiff::runtime {
namespace {

thread_local Stopwatch* running = nullptr;

}  // namespace

Stopwatch::Stopwatch() : outer_(std::exchange(running, this)) {}

Stopwatch::~Stopwatch() { running = outer_; }

Stopwatch* Stopwatch::current() { return running; }

template <class Action>
void Stopwatch::attempt(const Action& action) noexcept {
  if (failure_) return;
  try {
    action();
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void Stopwatch::begin_step() noexcept {
  attempt([&] { open_.push_back({.start = seconds()}); });
}

void Stopwatch::end_step(const Plan::Step& step) noexcept {
  attempt([&] { close_step(step); });
}

void Stopwatch::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Stopwatch::close_step(const Plan::Step& step) {
  const Open open = open_.back();
  const double own_seconds = seconds() - open.start - open.inside;
  open_.pop_back();
  if (open_.empty()) {
    report(step, open.start, own_seconds);
    return;
  }
  const auto [place, is_new] = places_.emplace(&step, inner_.size());
  if (is_new) {
    inner_.emplace_back(event_of(step), 0);
    if (open.inside > 0) inner_.back().first.flops = inner_.back().first.bytes = 0;
  }
  inner_[place->second].first.seconds += own_seconds;
  ++inner_[place->second].second;
  open_.back().inside += seconds() - open.start;
}

void Stopwatch::report(const Plan::Step& step, double start, double own_seconds) {
  ProfileEvent outer = event_of(step);
  double flops = 0;
  for (const auto& [event, runs] : inner_) flops += event.flops * runs;
  // Other threads have run the shards that this one has not.
  const double scale = flops > 0 && step.is_region ? std::max(outer.flops / flops, 1.0) : 1;
  if (!inner_.empty()) outer.flops = outer.bytes = 0;
  inner_.emplace_back(std::move(outer), 1 / scale).first.seconds = own_seconds;
  for (auto& [event, runs] : inner_) {
    event.start_seconds = std::exchange(start, start + event.seconds);
    event.flops *= runs * scale;
    event.bytes *= runs * scale;
    events.push_back(std::move(event));
  }
  inner_.clear();
  places_.clear();
}

}  // namespace dodiff::runtime
