#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "dodiff/kernel.hpp"
#include "runtime/buffer.hpp"
#include "runtime/plan.hpp"
#include "runtime/team.hpp"

namespace dodiff::runtime {

// A plan with the code of each step. It is immutable: all that a run writes, except its outputs, lies in the call's
// workspace, so any number of threads may run it at once.
class Executable {
 public:
  using Code = std::function<void(const KernelCall&)>;
  // What takes back the write of each undoable step, by the step's index.
  using Undoing = std::map<std::size_t, Code>;

  Executable(Plan plan, std::vector<Code> code, Undoing undoing = {});

  const Plan& plan() const { return plan_; }
  // Runs the steps [begin, end).
  void run(const KernelCall& call, std::size_t begin, std::size_t end) const;

 private:
  // An operand, in the form that is quickest to turn into a pointer.
  struct Address {
    Plan::Region region;
    std::uint32_t index;  // of the input, output or constant
    std::int64_t offset;  // in bytes
  };
  struct Call {
    Code code;
    std::vector<Address> operands;  // the inputs and then the outputs
    std::size_t inputs;
    std::size_t workspace_offset;
  };

  Address address_of(const Plan::Operand& operand) const;
  // Takes back the writes of the steps before `end`, last first.
  void undo(const KernelCall& call, std::size_t end) const;

  Plan plan_;
  std::vector<Call> calls_;
  std::vector<void*> constants_;
  Undoing undoing_;
};

// The executable as the kernel of a subgraph.
Kernel as_kernel(std::shared_ptr<const Executable> executable);

// The threads and the memory with which one call at a time runs plans. It keeps them for the next call.
class Executor {
 public:
  Executor(int threads, bool flush_subnormals) : team_(threads), flush_subnormals_(flush_subnormals) {}

  // Runs a plan on `arguments`, into `outputs`. Just before the plan's commit step it calls `commit`, which may change
  // where the outputs of the remaining steps go.
  void run(const Executable& executable, const std::function<void()>& commit = {});
  // Frees the arena if it is larger than this.
  void limit_arena(std::size_t bytes);

  std::vector<Tensor> arguments;
  std::vector<void*> outputs;

 private:
  Team team_;
  bool flush_subnormals_;
  Buffer arena_;
  std::vector<const void*> inputs_;
};

}  // namespace dodiff::runtime
