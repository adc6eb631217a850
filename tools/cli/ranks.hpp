#pragma once

#include <dodiff/communicator.hpp>
#include <memory>

namespace dodiff::tools {

// Under a launcher of several ranks, MPI runs while this lives. Otherwise MPI is never started.
class Ranks {
 public:
  Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks();

  // Null for a process on its own.
  const Communicator* communicator() const { return communicator_.get(); }
  bool is_first() const { return !communicator_ || communicator_->rank() == 0; }
  // This rank's share of its machine's cores.
  static int threads();

 private:
  std::unique_ptr<Communicator> communicator_;
};

}  // namespace dodiff::tools
