#pragma once

#include <dodiff/communicator.hpp>
#include <functional>
#include <memory>
#include <string>

namespace dodiff::tools {

// Under a launcher, MPI runs while this lives, and says how many ranks there are. Otherwise MPI is never started.
// Throws if the launcher has started several processes that MPI does not join.
class Ranks {
 public:
  Ranks();
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks();

  // Null for a process on its own.
  const Communicator* communicator() const { return communicator_.get(); }
  bool is_first() const { return !communicator_ || communicator_->rank() == 0; }
  // Returns false if the action has thrown on any rank, and the first has printed why. A process on its own throws.
  bool all_succeed(const std::function<void()>& action) const;
  // How many threads to use, given --threads. The default, 0, becomes this rank's share of its machine's cores. Throws
  // if several are asked for, and MPI allows none beside its own.
  int threads(int requested) const;

 private:
  std::unique_ptr<Communicator> communicator_;
  // The ranks on this machine, with this one.
  int neighbours_ = 1;
  bool allows_threads_ = true;
};

// For a rank that fails before it has made its Ranks.
void print_error_on_first_rank(const std::string& cause);

}  // namespace dodiff::tools
