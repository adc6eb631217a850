#pragma once

#include <functional>

#include "dodiff/compiler.h"
#include "dodiff/tensor.hpp"

/// @file
/// @ingroup training
/// The interface between the processes of a data-parallel training run.

namespace dodiff {

/// Connects the processes (ranks) that train one model together. MpiCommunicator implements it with MPI.
class Communicator {
 public:
  /// Constructs the base of an implementation.
  Communicator() = default;
  /// A communicator cannot be copied.
  Communicator(const Communicator&) = delete;
  /// A communicator cannot be assigned.
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  /// Returns the number of this process, counted from 0.
  virtual int rank() const = 0;
  /// Returns the number of processes.
  virtual int size() const = 0;
  /// Sums a float32 or float64 tensor over all ranks, in place (all-reduce). Every rank gets the same bits.
  virtual void sum(const Tensor& values) const = 0;
  /// Overwrites the tensor on every rank with the tensor of rank `root`.
  virtual void broadcast(const Tensor& values, int root) const = 0;
  /// Returns whether the process may run more threads than the one that communicates. If not, `fit` uses one thread.
  virtual bool allows_threads() const { return true; }

  /// Runs `action` on every rank. All ranks must call this function. If the action throws on any rank, every rank
  /// throws Error with that message, so no rank is left waiting. The action may call `fit`, but must not communicate in
  /// any other way.
  DODIFF_API void together(const std::function<void()>& action) const;
};

}  // namespace dodiff
