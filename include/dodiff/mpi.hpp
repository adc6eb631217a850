#pragma once

#include <mpi.h>

#include <algorithm>
#include <cstddef>
#include <string>

#include "dodiff/communicator.hpp"
#include "dodiff/error.hpp"

/// @file
/// @ingroup training
/// Data-parallel training over MPI. A program that includes this header must link the CMake target `dodiff::mpi`.

namespace dodiff {

/// A Communicator that uses MPI.
///
/// You must initialise and finalise MPI, and keep the MPI communicator alive. Only the thread that calls `fit` uses
/// MPI, so MPI_THREAD_FUNNELED is enough if that thread initialised MPI. With MPI_THREAD_SINGLE, `fit` runs on one
/// thread.
class MpiCommunicator final : public Communicator {
 public:
  /// Wraps an MPI communicator. Throws if MPI has not been initialised.
  explicit MpiCommunicator(MPI_Comm communicator = MPI_COMM_WORLD) : communicator_(communicator) {
    int started = 0;
    check(MPI_Initialized(&started));
    if (started == 0) throw Error("MPI has not been started; call MPI_Init_thread first");
    check(MPI_Comm_rank(communicator, &rank_));
    check(MPI_Comm_size(communicator, &size_));
    check(MPI_Query_thread(&thread_level_));
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  bool allows_threads() const override { return thread_level_ >= MPI_THREAD_FUNNELED; }

  void sum(const Tensor& values) const override {
    const DType dtype = values.dtype();
    if (dtype != float32 && dtype != float64) throw Error("only float32 and float64 are summed over ranks");
    for_each_piece(values, [&](char* piece, std::size_t bytes) {
      return MPI_Allreduce(MPI_IN_PLACE, piece, static_cast<int>(bytes / size_of(dtype)),
                           dtype == float32 ? MPI_FLOAT : MPI_DOUBLE, MPI_SUM, communicator_);
    });
  }

  void broadcast(const Tensor& values, int root) const override {
    for_each_piece(values, [&](char* piece, std::size_t bytes) {
      return MPI_Bcast(piece, static_cast<int>(bytes), MPI_BYTE, root, communicator_);
    });
  }

 private:
  static void check(int status) {
    if (status != MPI_SUCCESS) throw Error("MPI failed with the code " + std::to_string(status));
  }

  // Sends the tensor in pieces, because MPI's element counts must fit in an int.
  template <class Send>
  void for_each_piece(const Tensor& values, const Send& send) const {
    int is_main = 1;
    if (thread_level_ < MPI_THREAD_SERIALIZED) check(MPI_Is_thread_main(&is_main));
    if (is_main == 0)
      throw Error("only the thread that started MPI may use it, unless MPI_THREAD_SERIALIZED is granted");
    constexpr std::size_t kPieceBytes = std::size_t{1} << 30;
    for (std::size_t at = 0; at < values.byte_count(); at += kPieceBytes) {
      check(send(static_cast<char*>(values.bytes()) + at, std::min(kPieceBytes, values.byte_count() - at)));
    }
  }

  MPI_Comm communicator_;
  int rank_ = 0;
  int size_ = 1;
  int thread_level_ = MPI_THREAD_SINGLE;
};

}  // namespace dodiff
