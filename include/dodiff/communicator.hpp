#pragma once

#include <functional>

#include "dodiff/tensor.hpp"

namespace dodiff {

/// Processes that train one model together. mpi.hpp has the one for MPI.
class Communicator {
 public:
  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  /// This process's number, from 0, and the number of processes.
  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Replaces a float32 or float64 tensor's elements by their sums over all ranks, with the same bits on each.
  virtual void sum(const Tensor& values) const = 0;
  /// Replaces a tensor's bytes by those of `root`.
  virtual void broadcast(const Tensor& values, int root) const = 0;
  /// Whether the process may run other threads beside the one that communicates. If not, `fit` uses only that one.
  virtual bool allows_threads() const { return true; }

  /// Every rank calls this. If `action` throws on any of them, all throw Error with its message, so that none is left
  /// waiting. The action may call `fit`, but must not communicate in any other way.
  void together(const std::function<void()>& action) const;
};

}  // namespace dodiff
