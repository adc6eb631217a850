#include "runtime/executor.hpp"

#include <array>
#include <mutex>
#include <ranges>

#include "base/message.hpp"
#include "base/serial_workers.hpp"
#include "base/sizes.hpp"
#include "runtime/float_mode.hpp"
#include "runtime/stopwatch.hpp"

namespace dodiff::runtime {

struct Executable::Resized {
  std::shared_ptr<const Executable> pattern;
  std::vector<std::shared_ptr<const void>> owners;
  std::function<Plan()> describe;
  std::mutex lock{};
  std::unique_ptr<const Plan> plan{};
};

Executable::Executable(Plan plan, std::vector<Code> code, Undoing undoing)
    : plan_(std::move(plan)), schedule_{.undoing = std::move(undoing)}, code_(std::move(code)) {
  for (const Plan::Constant& constant : plan_.constants) constants_.push_back(constant.value.bytes());
  std::vector<Call>& calls = schedule_.calls;
  std::vector<Address>& operands = schedule_.operands;
  calls.reserve(plan_.steps.size());
  std::size_t operand_count = 0;
  for (const Plan::Step& step : plan_.steps) operand_count += step.inputs.size() + step.outputs.size();
  operands.reserve(operand_count);
  for (const Plan::Step& step : plan_.steps) {
    calls.push_back({.code = &code_.at(calls.size()),
                     .first_operand = operands.size(),
                     .inputs = static_cast<std::uint32_t>(step.inputs.size()),
                     .outputs = static_cast<std::uint32_t>(step.outputs.size()),
                     .workspace_offset = step.workspace_offset});
    for (const Plan::Operand& input : step.inputs) operands.push_back(address_of(input));
    for (const Plan::Operand& output : step.outputs) operands.push_back(address_of(output));
  }
}

Executable::Executable(std::shared_ptr<const Executable> pattern, Resizing resizing)
    : plan_(std::move(resizing.outline)),
      schedule_(std::move(resizing.schedule)),
      constants_(pattern->constants_),
      resized_(new Resized{std::move(pattern), std::move(resizing.owners), std::move(resizing.describe)}) {}

Executable::Executable(Executable&&) noexcept = default;
Executable& Executable::operator=(Executable&&) noexcept = default;
Executable::~Executable() = default;

const Plan& Executable::plan() const {
  if (!resized_) return plan_;
  const std::scoped_lock guard(resized_->lock);
  if (!resized_->plan) resized_->plan = std::make_unique<const Plan>(resized_->describe());
  return *resized_->plan;
}

const std::vector<TensorType>& Executable::outputs() const {
  return resized_ && plan_.outputs.empty() ? resized_->pattern->plan_.outputs : plan_.outputs;
}

Executable::Address Executable::address_of(const Plan::Operand& operand) const {
  const Plan::Buffer& buffer = plan_.buffers[operand.buffer];
  const std::int64_t offset = operand.offset * static_cast<std::int64_t>(size_of(operand.type.dtype));
  if (buffer.region == Plan::Region::arena) {
    return {.region = buffer.region, .index = 0, .offset = static_cast<std::int64_t>(buffer.place) + offset};
  }
  return {.region = buffer.region, .index = static_cast<std::uint32_t>(buffer.place), .offset = offset};
}

void Executable::undo(const KernelCall& call, std::size_t end) const {
  for (const auto& [index, code] : std::views::reverse(schedule_.undoing)) {
    const Call& step = schedule_.calls[index];
    if (index >= end) continue;
    code({.outputs = call.outputs + schedule_.operands[step.first_operand + step.inputs + step.outputs - 1].index,
          .workspace = call.workspace + step.workspace_offset,
          .workers = call.workers});
  }
}

void Executable::run(const KernelCall& call, std::size_t begin, std::size_t end) const {
  void* const arena = call.workspace;
  const std::array<const void* const*, 4> regions{&arena, call.inputs, call.outputs, constants_.data()};
  auto* const pointers = static_cast<void**>(arena);
  Stopwatch* const stopwatch = Stopwatch::current();
  const Plan* const timed = stopwatch != nullptr ? &plan() : nullptr;
  std::size_t index = begin;
  std::size_t done = begin;
  try {
    for (; index < end; ++index) {
      const Call& step = schedule_.calls[index];
      void** next = pointers;
      for (const Address& address :
           std::span(schedule_.operands).subspan(step.first_operand, step.inputs + step.outputs)) {
        const void* start = regions[static_cast<std::size_t>(address.region)][address.index];
        *next++ = static_cast<std::byte*>(const_cast<void*>(start)) + address.offset;
      }
      if (stopwatch != nullptr) stopwatch->begin_step();
      (*step.code)({.inputs = pointers,
                    .outputs = pointers + step.inputs,
                    .workspace = call.workspace + step.workspace_offset,
                    .workers = call.workers});
      done = index + 1;
      if (stopwatch != nullptr) stopwatch->end_step(timed->steps[index]);
    }
  } catch (const Error&) {
    undo(call, done);
    const Plan::Step& step = (resized_ ? resized_->pattern->plan_ : plan_).steps[index];
    // A region is not one of the user's ops, and the node inside it has named itself.
    if (step.is_region) throw;
    rethrow_within(message("{} \"{}\"", step.op, step.name));
  } catch (...) {
    undo(call, done);
    throw;
  }
}

Kernel as_kernel(std::shared_ptr<const Executable> executable) {
  const Plan& plan = executable->outline();
  Kernel kernel{.workspace_bytes = plan.workspace_bytes,
                .scratch_bytes = plan.scratch_bytes,
                .parallel = plan.parallel,
                .flops = plan.flops};
  const std::size_t steps = executable->schedule().calls.size();
  kernel.run = [steps, executable = std::move(executable)](const KernelCall& call) { executable->run(call, 0, steps); };
  return kernel;
}

void Executor::run(const Executable& executable, const std::function<void()>& commit) {
  const Plan& plan = executable.outline();
  const std::size_t workspace_bytes = aligned(plan.workspace_bytes);
  arena_.reserve(workspace_bytes + (plan.parallel ? 0 : plan.scratch_bytes));
  inputs_.clear();
  for (const Tensor& argument : arguments) inputs_.push_back(argument.bytes());
  const auto run_steps = [&](Workers& workers) {
    const KernelCall call{
        .inputs = inputs_.data(), .outputs = outputs.data(), .workspace = arena_.data(), .workers = &workers};
    executable.run(call, 0, plan.commit_step);
    if (commit) commit();
    executable.run(call, plan.commit_step, executable.schedule().calls.size());
  };
  if (plan.parallel) {
    team_.reserve_scratch(plan.scratch_bytes);
    team_.run({.parallel = true, .flush_subnormals = flush_subnormals_}, run_steps);
  } else {
    const FloatMode mode(flush_subnormals_);
    SerialWorkers workers(arena_.data() + workspace_bytes);
    run_steps(workers);
  }
}

void Executor::limit_arena(std::size_t bytes) {
  if (arena_.size() > bytes) arena_ = {};
}

}  // namespace dodiff::runtime
