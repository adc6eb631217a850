#pragma once

#include <chrono>
#include <cstddef>
#include <exception>
#include <map>
#include <utility>
#include <vector>

#include "runtime/plan.hpp"

namespace dodiff::runtime {

// While it lives, times each step that its thread runs. The steps of a loop's body or of a shard are added up, and
// reported inside the step that holds them, which keeps only the time that they leave.
class Stopwatch {
 public:
  Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  // The calling thread's, or null.
  static Stopwatch* current();

  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

  // Around each step. They also run between the steps that write updates in place, where nothing may throw, so on
  // running out of memory they stop timing and keep the exception.
  void begin_step() noexcept;
  void end_step(const Plan::Step& step) noexcept;
  // Throws that exception, if there is one.
  void rethrow_failure() const;

  std::vector<ProfileEvent> events;

 private:
  struct Open {
    double start;
    double inside = 0;  // the time of the steps within it
  };

  template <class Action>
  void attempt(const Action& action) noexcept;
  void close_step(const Plan::Step& step);
  void report(const Plan::Step& step, double start, double own_seconds);

  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Stopwatch* outer_;
  std::exception_ptr failure_;
  std::vector<Open> open_;
  std::vector<std::pair<ProfileEvent, double>> inner_;  // with how often each ran
  std::map<const Plan::Step*, std::size_t> places_;
};

}  // namespace dodiff::runtime
