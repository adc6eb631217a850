#include "kernels/elementwise/program_kernels.hpp"

#include <algorithm>
#include <memory>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"
#include "kernels/common/finish.hpp"
#include "kernels/common/fused_epilogue.hpp"
#include "kernels/elementwise/program_runner.hpp"

namespace dodiff::kernels {
namespace {

class BoundRunner final : public FusedEpilogue {
 public:
  explicit BoundRunner(const ProgramRunner& runner) : runner_(runner) {}  // NOLINT(*-member-init): the user fills it
  void run(const Tile& tile) const override { runner_.run(pointers, tile); }
  void expect(const Tile& tile) const override { runner_.expect(pointers, tile); }
  void bind(std::size_t first, const void* const* operands, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) pointers[first + i] = const_cast<void*>(operands[i]);
  }

  ProgramRunner::Pointers pointers;

 private:
  const ProgramRunner& runner_;
};

double nanoseconds_of(const Program& program) {
  constexpr double kNanosecondsPerByte = 0.012;  // of a vectorised addition's result
  double cost = 0;
  for (const Program::Instruction& instruction : program.instructions) {
    cost += instruction.loop.cost * static_cast<double>(std::max<std::size_t>(size_of(instruction.dtype), 4));
  }
  double bytes = 0;
  const auto add_bytes = [&](const Walk& walk, DType dtype) {
    bytes += static_cast<double>(walk.distinct()) * static_cast<double>(size_of(dtype));
  };
  for (const Program::Input& input : program.inputs) add_bytes(input.walk, input.dtype);
  for (const Program::Output& output : program.outputs) add_bytes(output.walk, program.dtype(output.value));
  return (cost * static_cast<double>(program.count) * kNanosecondsPerByte) + streaming_nanoseconds(bytes);
}

double flops_of(const Program& program) {
  return static_cast<double>(program.count) * static_cast<double>(program.instructions.size());
}

// A whole program as a kernel. Each block adds to totals of its own, which are then combined in order.
class Standalone {
 public:
  explicit Standalone(const Program& program)
      : runner_(program, 0), inputs_(program.inputs.size()), outputs_(program.outputs.size()) {
    std::int64_t most_blocks = program.count;
    for (std::size_t output = 0; output < outputs_; ++output) {
      if (!program.is_sum(program.outputs[output])) continue;
      const std::int64_t count = program.outputs[output].walk.distinct();
      sums_.push_back({output, program.dtype(program.outputs[output].value), totals_, count,
                       program.outputs[output].is_mean ? program.count / count : 1});
      totals_ += round_up(count, kAlignment / sizeof(double));
      most_blocks = std::min(most_blocks, std::max<std::int64_t>(program.count / count / 16, 1));
    }
    double nanoseconds = nanoseconds_of(program);
    while (Blocks::worthwhile(nanoseconds) > most_blocks) nanoseconds /= 3;
    const std::int64_t rows = runner_.row_multiple() * runner_.columns();
    const bool many_rows = program.count / rows >= 4 * Blocks::worthwhile(nanoseconds);
    blocks_ = Blocks(program.count, nanoseconds, many_rows ? rows : 64);
  }

  bool parallel() const { return blocks_.parallel(); }
  std::size_t workspace_bytes() const { return memory_for(totals_ * blocks_.count(), sizeof(double)); }

  void run(const KernelCall& call) const {
    if (blocks_.parallel()) {
      call.for_each_block(blocks_.count(), [&](std::int64_t block, std::byte* /*scratch*/) { run_block(call, block); });
    } else {
      run_block(call, 0);
    }
    auto* totals = reinterpret_cast<double*>(call.workspace);
    for (std::int64_t block = 1; totals_ > 0 && block < blocks_.count(); ++block) {
      add_(totals + (block * totals_), totals, {.size = 1, .source = 0, .target = 0},
           {.size = totals_, .source = 1, .target = 1});
    }
    for (const Sum& sum : sums_) {
      for (std::int64_t i = 0; sum.divisor > 1 && i < sum.count; ++i)
        totals[sum.first_total + i] /= static_cast<double>(sum.divisor);
      convert_elements(float64, totals + sum.first_total, sum.dtype, call.outputs[sum.output], sum.count);
    }
  }

 private:
  struct Sum {
    std::size_t output;
    DType dtype;
    std::int64_t first_total;
    std::int64_t count;
    std::int64_t divisor;
  };

  void run_block(const KernelCall& call, std::int64_t block) const {
    BoundRunner bound(runner_);
    bound.bind(0, call.inputs, inputs_);
    bound.bind(inputs_, call.outputs, outputs_);
    if (totals_ > 0) {
      double* totals = reinterpret_cast<double*>(call.workspace) + (block * totals_);
      std::fill_n(totals, totals_, 0.0);
      for (const Sum& sum : sums_) bound.pointers[inputs_ + sum.output] = totals + sum.first_total;
    }
    finish_elements({.epilogue = &bound}, runner_.columns(), blocks_.begin(block), blocks_.end(block));
  }

  ProgramRunner runner_;
  std::size_t inputs_;
  std::size_t outputs_;
  std::vector<Sum> sums_;
  std::int64_t totals_ = 0;  // of one block
  Accumulate add_ = accumulate_loop(float64);
  Blocks blocks_{0, 0};
};

}  // namespace

Kernel program_kernel(const Program& program) {
  const auto standalone = std::make_shared<const Standalone>(program);
  return {.run = [standalone](const KernelCall& call) { standalone->run(call); },
          .workspace_bytes = standalone->workspace_bytes(),
          .parallel = standalone->parallel(),
          .flops = flops_of(program)};
}

Kernel with_epilogue(Kernel first, std::size_t first_inputs, std::size_t first_output, std::int64_t columns,
                     const Program& program) {
  first.flops += flops_of(program);
  first.run = [run = std::move(first.run), runner = ProgramRunner(program, columns), first_inputs, first_output,
               inputs = program.inputs.size(), outputs = program.outputs.size()](const KernelCall& call) {
    BoundRunner bound(runner);
    bound.pointers[0] = call.outputs[first_output];
    bound.bind(1, call.inputs + first_inputs, inputs - 1);
    bound.bind(inputs, call.outputs, outputs);
    run({.inputs = call.inputs,
         .outputs = call.outputs + first_output,
         .workspace = call.workspace,
         .workers = call.workers,
         .epilogue = &bound});
  };
  return first;
}

}  // namespace dodiff::kernels
