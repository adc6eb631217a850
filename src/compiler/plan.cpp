#include "compiler/plan.hpp"

#include <array>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "compiler/step_text.hpp"
#include "compiler/stopwatch.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {
namespace {

std::string list_of(const TensorTypes& types) {
  std::vector<std::string> texts;
  texts.reserve(types.size());
  for (const TensorType& type : types) texts.push_back(to_string(type));
  return join(texts);
}

}  // namespace

void Plan::run(const KernelCall& call, std::size_t begin, std::size_t end) const {
  void* const arena = call.workspace;
  const std::array<const void* const*, 4> regions{&arena, call.inputs, call.outputs, constant_data.data()};
  auto* const pointers = static_cast<void**>(arena);
  Stopwatch* const stopwatch = Stopwatch::current();
  std::size_t index = begin;
  try {
    for (; index < end; ++index) {
      const Step& step = steps[index];
      void** next = pointers;
      for (const Address& address : step.operands) {
        const void* start = regions[static_cast<std::size_t>(address.region)][address.index];
        *next++ = static_cast<std::byte*>(const_cast<void*>(start)) + address.offset;
      }
      if (stopwatch != nullptr) stopwatch->begin_step();
      step.kernel.run({.inputs = pointers,
                       .outputs = pointers + step.inputs,
                       .workspace = call.workspace + step.workspace_offset,
                       .workers = call.workers});
      if (stopwatch != nullptr) stopwatch->end_step(*this, index);
    }
  } catch (const Error&) {
    // A shard is no op of the user's, and the step inside it has named itself.
    if (labels[index].is_sharded) throw;
    rethrow_within(message("{} \"{}\"", labels[index].op, labels[index].name));
  }
}

ProfileEvent Plan::event(std::size_t step) const {
  const Label& label = labels[step];
  double bytes = 0;
  for (const TensorTypes* types : {&label.inputs, &label.outputs}) {
    for (const TensorType& type : *types) bytes += static_cast<double>(byte_count(type));
  }
  return {.op = label.op,
          .name = label.name,
          .signature = message("({}) -> {}", list_of(label.inputs), list_of(label.outputs)),
          .flops = steps[step].kernel.flops,
          .bytes = bytes};
}

// NOLINTNEXTLINE(misc-no-recursion): subgraphs nest to a bounded depth
std::string Plan::describe(const std::string& indent) const {
  std::string text = message("{}{} steps, {} bytes of arena\n", indent, steps.size(), workspace_bytes);
  for (std::size_t step = 0; step < steps.size(); ++step) {
    text += message("{}{:>4}  {}{}\n", indent, step, step_text(event(step)),
                    steps[step].kernel.parallel ? ", parallel" : "");
    for (const auto& body : labels[step].bodies) text += body->describe(indent + "      ");
  }
  return text;
}

// NOLINTNEXTLINE(misc-no-recursion): subgraphs nest to a bounded depth
std::size_t Plan::own_bytes() const {
  constexpr std::size_t kBytesPerStep = 2048;
  std::size_t bytes = sizeof(Plan) + (steps.size() * kBytesPerStep);
  for (const Tensor& constant : constants) bytes += constant.is_unique() ? constant.byte_count() : 0;
  for (const Label& label : labels) {
    for (const auto& body : label.bodies) bytes += body->own_bytes();
  }
  return bytes;
}

void require_outputs(const Plan& plan, const TensorTypes& types) {
  for (std::size_t i = 0; i < types.size(); ++i) {
    if (plan.outputs[i] != types[i]) fail("a result is {}, where {} is needed", plan.outputs[i], types[i]);
  }
}

Kernel as_kernel(std::shared_ptr<const Plan> plan) {
  Kernel kernel{.workspace_bytes = plan->workspace_bytes,
                .scratch_bytes = plan->scratch_bytes,
                .parallel = plan->parallel,
                .flops = plan->flops};
  kernel.run = [plan = std::move(plan)](const KernelCall& call) { plan->run(call, 0, plan->steps.size()); };
  return kernel;
}

}  // namespace dodiff::compiler
