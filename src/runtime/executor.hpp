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

  // An operand, in the form that is quickest to turn into a pointer.
  struct Address {
    Plan::Region region;
    std::uint32_t index;  // of the input, output or constant
    std::int64_t offset;  // in bytes
  };
  struct Call {
    const Code* code;
    std::size_t first_operand;  // the inputs and then the outputs
    std::uint32_t inputs;
    std::uint32_t outputs;
    std::size_t workspace_offset;
  };
  // All that a run reads.
  struct Schedule {
    std::vector<Call> calls{};
    std::vector<Address> operands{};
    Undoing undoing{};
  };
  // What changes when the steps of another executable get new sizes.
  struct Resizing {
    // It has no outputs if they are the same.
    Plan outline{};
    Schedule schedule{};
    // They hold the code that is not the other executable's.
    std::vector<std::shared_ptr<const void>> owners{};
    // Makes the whole plan, which few calls need.
    std::function<Plan()> describe{};
  };

  Executable(Plan plan, std::vector<Code> code, Undoing undoing = {});
  Executable(std::shared_ptr<const Executable> pattern, Resizing resizing);
  Executable(Executable&&) noexcept;
  Executable& operator=(Executable&&) noexcept;
  ~Executable();

  const Plan& plan() const;
  // The plan, perhaps without its buffers, steps, constants and outputs. It is always at hand, as are the outputs.
  const Plan& outline() const { return plan_; }
  const std::vector<TensorType>& outputs() const;
  const Schedule& schedule() const { return schedule_; }
  // Runs the steps [begin, end).
  void run(const KernelCall& call, std::size_t begin, std::size_t end) const;

 private:
  struct Resized;

  Address address_of(const Plan::Operand& operand) const;
  // Takes back the writes of the steps before `end`, last first.
  void undo(const KernelCall& call, std::size_t end) const;

  Plan plan_;
  Schedule schedule_;
  std::vector<Code> code_;
  std::vector<void*> constants_;
  std::unique_ptr<Resized> resized_;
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
