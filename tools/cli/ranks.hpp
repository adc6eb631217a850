#pragma once

#include <dodiff/communicator.hpp>
#include <functional>
#include <memory>
#include <string>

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
  // Returns false if the action has thrown on any rank, and the first has printed why. A process on its own throws.
  bool all_succeed(const std::function<void()>& action) const;
  // This rank's share of its machine's cores.
  static int threads();

 private:
  std::unique_ptr<Communicator> communicator_;
};

// For a rank that fails before it has made its Ranks.
void print_error_on_first_rank(const std::string& cause);

}  // namespace dodiff::tools
