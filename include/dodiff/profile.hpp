#pragma once

#include <string>
#include <vector>

#include "dodiff/compiler.h"

/// @file
/// @ingroup running
/// The timings that Function::profile measures.

namespace dodiff {

/// The timing of one run of one plan step.
struct ProfileEvent {
  /// The op's name, or the names of the fused ops joined by "+".
  std::string op;
  /// The name of the step's result.
  std::string name;
  /// The types of the step's operands.
  std::string signature;
  /// The start time, measured from the start of the first call.
  double start_seconds = 0;
  /// The duration.
  double seconds = 0;
  /// The number of arithmetic operations.
  double flops = 0;
  /// The total size of the inputs and outputs.
  double bytes = 0;
};

/// The time that each step took in several calls of a Function.
struct Profile {
  /// The number of calls that were measured.
  int calls = 0;
  /// One event for each run of each step.
  std::vector<ProfileEvent> events;

  /// Returns a table with one row for each op, slowest first. It shows the time per call, GFLOP/s and GB/s.
  DODIFF_API std::string table_by_op() const;
  /// Returns the same table with one row for each step, in the order of the plan.
  DODIFF_API std::string table_by_step() const;
  /// Returns the events as JSON for `chrome://tracing` or Perfetto.
  DODIFF_API std::string chrome_trace() const;
};

}  // namespace dodiff
