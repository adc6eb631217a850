#pragma once

#include <cstddef>
#include <memory>

#include "base/serial_workers.hpp"
#include "dodiff/kernel.hpp"
#include "runtime/threads.hpp"

namespace dodiff::runtime {

// The threads of a run. One OpenMP region spans it: the caller's thread leads, going through the steps in order, and
// the others help with any step that has several blocks. The leader waits only for blocks that have been begun, so a
// helper that the system does not schedule holds nothing up.
class Team {
 public:
  // `threads` is as for thread_count.
  explicit Team(int threads);
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team();

  // Makes each thread's scratch at least this large. It is called between runs, or by the leader between steps.
  void reserve_scratch(std::size_t bytes);

  struct Mode {
    bool parallel = false;
    bool flush_subnormals = false;
  };

  // Calls `leader(workers)`, and restores the caller's floating-point mode. No region is opened unless the mode is
  // parallel. An exception is rethrown once the region has closed.
  template <class Leader>
  void run(Mode mode, const Leader& leader) {
    run_erased(
        mode, [](const void* closure, Workers& workers) { (*static_cast<const Leader*>(closure))(workers); }, &leader);
  }

 private:
  class State;
  void run_erased(Mode mode, void (*leader)(const void*, Workers&), const void* closure);
  std::unique_ptr<State> state_;
};

}  // namespace dodiff::runtime
