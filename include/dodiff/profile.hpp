#pragma once

#include <string>
#include <vector>

namespace dodiff {

/// One run of one step of a plan.
struct ProfileEvent {
  /// The op, or the fused ops joined by "+".
  std::string op;
  /// The name of its result, and its operands' types.
  std::string name;
  std::string signature;
  /// From the start of the first call.
  double start_seconds = 0;
  double seconds = 0;
  double flops = 0;
  /// The size of its inputs and outputs.
  double bytes = 0;
};

/// Where the time of some calls of a Function went.
struct Profile {
  int calls = 0;
  std::vector<ProfileEvent> events;

  /// A row for each op, slowest first, with its time a call, GFLOP/s and GB/s.
  std::string table_by_op() const;
  /// The same for each step, in the plan's order.
  std::string table_by_step() const;
  /// JSON for chrome://tracing or Perfetto.
  std::string chrome_trace() const;
};

}  // namespace dodiff
