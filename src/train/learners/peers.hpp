#pragma once

#include <span>
#include <vector>

#include "dodiff/communicator.hpp"
#include "dodiff/error.hpp"
#include "dodiff/io.hpp"

namespace dodiff::train {

// The ranks of a run, which may be this process alone. Every exchange starts with a roll call of one fixed size. A
// rank that has failed answers the next one from `together`, wherever the others are, and then all of them throw.
class Peers {
 public:
  explicit Peers(const Communicator* communicator)
      : communicator_(communicator != nullptr && communicator->size() > 1 ? communicator : nullptr) {}

  int rank() const { return alone() ? 0 : communicator_->rank(); }
  int size() const { return alone() ? 1 : communicator_->size(); }
  bool alone() const { return communicator_ == nullptr; }

  void together(const std::function<void()>& action) const;
  // Sums the tensors in place, and returns the sum of `number`.
  double sum(double number, std::span<const Tensor> tensors = {}) const;
  // Returns the `size` numbers of every rank. An empty `own` stands for zeros.
  std::vector<std::vector<double>> gather(const std::vector<double>& own, std::size_t size) const;
  // Broadcasts the tensors of `root` to every rank.
  NamedTensors share(const NamedTensors& tensors, int root = 0) const;

  // Returns this rank's part of the rows. Parts differ by at most one row. If they would have fewer than `least` rows,
  // the last ranks get none.
  std::span<const std::int64_t> part_of(std::span<const std::int64_t> rows, std::int64_t least = 1) const;

 private:
  double roll_call(double number, const Error* failure) const;
  Tensor share(const Tensor& tensor, int root) const;

  const Communicator* communicator_;
};

}  // namespace dodiff::train
