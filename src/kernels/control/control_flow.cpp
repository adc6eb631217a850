#include "kernels/control/control_flow.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <utility>

#include "base/serial_workers.hpp"
#include "base/sizes.hpp"
#include "kernels/common/lookahead.hpp"

namespace dodiff::kernels {
namespace {

// What a kernel needs that runs one of two others at a time.
Kernel room_for_either(const Kernel& a, const Kernel& b) {
  return {.workspace_bytes = std::max(a.workspace_bytes, b.workspace_bytes),
          .scratch_bytes = std::max(a.scratch_bytes, b.scratch_bytes),
          .parallel = a.parallel || b.parallel,
          .flops = std::max(a.flops, b.flops)};
}

// Adds a part to the kernel's workspace, and returns its offset.
std::size_t reserve(Kernel& kernel, std::size_t bytes) {
  const std::size_t offset = aligned(kernel.workspace_bytes);
  kernel.workspace_bytes = sum_of_bytes({offset, bytes});
  return offset;
}

template <class T>
T* part(const KernelCall& call, std::size_t offset) {
  return reinterpret_cast<T*>(call.workspace + offset);
}

// An inner kernel has the start of the workspace.
void run_inner(const Kernel& inner, const KernelCall& call, const void* const* inputs, void* const* outputs) {
  inner.run({.inputs = inputs, .outputs = outputs, .workspace = call.workspace, .workers = call.workers});
}

void move_to(void* target, const void* source, std::size_t bytes) {
  if (target != source && bytes != 0) std::memcpy(target, source, bytes);
}

class BranchRunner {
 public:
  BranchRunner(BranchSide side, std::vector<std::size_t> output_bytes, Kernel& outer)
      : side_(std::move(side)), bytes_(std::move(output_bytes)), spares_(bytes_.size()) {
    if (side_.clashes.empty()) return;
    outputs_ = reserve(outer, bytes_.size() * sizeof(void*));
    for (const auto [output, input] : side_.clashes) {
      if (spares_[output] == 0) spares_[output] = reserve(outer, bytes_[output]);
    }
  }

  void operator()(const KernelCall& call) const {
    const void* const* inputs = call.inputs + side_.first_input;
    if (side_.clashes.empty()) {
      run_inner(side_.kernel, call, inputs, call.outputs);
      return;
    }
    void** outputs = part<void*>(call, outputs_);
    std::copy_n(call.outputs, bytes_.size(), outputs);
    for (const auto [output, input] : side_.clashes) {
      if (inputs[input] == call.outputs[output]) outputs[output] = call.workspace + spares_[output];
    }
    run_inner(side_.kernel, call, inputs, outputs);
    for (std::size_t i = 0; i < bytes_.size(); ++i) move_to(call.outputs[i], outputs[i], bytes_[i]);
  }

 private:
  BranchSide side_;
  std::vector<std::size_t> bytes_;
  // Offsets in the workspace.
  std::size_t outputs_ = 0;
  std::vector<std::size_t> spares_;
};

class ScanLoop {
 public:
  // One thread does the fraction `own` of each step, from the start of each slice on.
  ScanLoop(ScanLayout layout, Kernel body, double own, Kernel& outer)
      : layout_(std::move(layout)), body_(std::move(body)), own_(own) {
    const std::size_t carries = layout_.carries.size();
    inputs_ = reserve(outer, (1 + carries + layout_.slice_strides.size() + layout_.invariants) * sizeof(void*));
    outputs_ = reserve(outer, (carries + layout_.stacks.size()) * sizeof(void*));
    for (const ScanCarry& carry : layout_.carries)
      spares_.push_back(reserve(outer, carry.history || carry.in_place ? 0 : carry.bytes));
    std::size_t step_bytes = std::reduce(layout_.slice_strides.begin(), layout_.slice_strides.end());
    for (const ScanLayout::Stack& stack : layout_.stacks) step_bytes += stack.stride;
    const std::int64_t own_bytes = own_part(step_bytes);
    looks_ahead_ = own_bytes > 0 && own_bytes <= kCachedBytes && layout_.length > kCachedBytes / own_bytes;
  }

  void operator()(const KernelCall& call) const {
    const std::size_t carries = layout_.carries.size();
    const std::size_t sequences = layout_.slice_strides.size();
    const void** inputs = part<const void*>(call, inputs_);
    void** outputs = part<void*>(call, outputs_);
    const void** operands = inputs + 1;
    std::int64_t index = 0;
    inputs[0] = &index;
    std::copy_n(call.inputs, carries + sequences + layout_.invariants, operands);
    record_initial_values(call);

    for (std::int64_t step = 0; step < layout_.length; ++step) {
      const std::size_t place = position(step);
      index = static_cast<std::int64_t>(place);
      for (std::size_t i = 0; i < sequences; ++i) {
        operands[carries + i] = call.input<std::byte>(carries + i) + (place * layout_.slice_strides[i]);
      }
      for (std::size_t i = 0; i < carries; ++i) outputs[i] = home_after(call, i, step);
      void** slot = outputs + carries;
      for (const auto& [output, stride] : layout_.stacks) *slot++ = call.output<std::byte>(output) + (place * stride);
      if (looks_ahead_ && step + 1 < layout_.length) expect(call, step + 1);
      run_inner(body_, call, inputs, outputs);
      std::copy_n(outputs, carries, operands);
    }
    for (std::size_t i = 0; i < carries; ++i) move_to(call.outputs[i], operands[i], layout_.carries[i].bytes);
  }

 private:
  static constexpr std::int64_t kCachedBytes = 256 << 10;

  std::int64_t own_part(std::size_t bytes) const {
    return static_cast<std::int64_t>(static_cast<double>(bytes) * own_);
  }

  // Has the body's products fetch what a later step reads and writes.
  void expect(const KernelCall& call, std::int64_t step) const {
    Lookahead& lookahead = Lookahead::of_this_thread();
    lookahead.clear();
    const auto add = [&](const std::byte* first, std::size_t stride) {
      lookahead.add(first + (position(step) * stride), own_part(stride));
    };
    const std::size_t carries = layout_.carries.size();
    for (std::size_t i = 0; i < carries; ++i) {
      if (layout_.carries[i].history)
        lookahead.add(home_after(call, i, step), static_cast<std::int64_t>(layout_.carries[i].bytes));
    }
    for (const auto& [output, stride] : layout_.stacks) add(call.output<std::byte>(output), stride);
    for (std::size_t i = 0; i < layout_.slice_strides.size(); ++i)
      add(call.input<std::byte>(carries + i), layout_.slice_strides[i]);
  }

  std::size_t position(std::int64_t step) const {
    return static_cast<std::size_t>(layout_.reverse ? layout_.length - 1 - step : step);
  }

  void record_initial_values(const KernelCall& call) const {
    for (std::size_t i = 0; i < layout_.carries.size() && layout_.length > 0; ++i) {
      const std::optional<CarryHistory>& history = layout_.carries[i].history;
      if (history && history->before_step) move_to(home_after(call, i, -1), call.inputs[i], layout_.carries[i].bytes);
    }
  }

  // Where a step writes a carry. One that is neither in place nor in a history takes turns between two buffers, and
  // ends in the output.
  void* home_after(const KernelCall& call, std::size_t carry, std::int64_t step) const {
    if (layout_.carries[carry].in_place) return call.outputs[carry];
    const std::optional<CarryHistory>& history = layout_.carries[carry].history;
    if (!history) return (layout_.length - step) % 2 == 1 ? call.outputs[carry] : call.workspace + spares_[carry];
    const std::int64_t owner = history->before_step ? step + 1 : step;
    if (owner == layout_.length) return call.outputs[carry];
    return call.output<std::byte>(history->output) + (position(owner) * history->stride);
  }

  ScanLayout layout_;
  Kernel body_;
  double own_;
  bool looks_ahead_ = false;
  // Offsets in the workspace.
  std::size_t inputs_ = 0;
  std::size_t outputs_ = 0;
  std::vector<std::size_t> spares_;
};

Kernel scan_loop(ScanLayout layout, Kernel body, double own) {
  Kernel kernel = room_for_either(body, {});
  kernel.flops *= static_cast<double>(layout.length);
  kernel.run = ScanLoop(std::move(layout), std::move(body), own, kernel);
  return kernel;
}

// A part's whole memory is its thread's scratch: the pointers, the workspace, and then the scratch of its own blocks.
class SplitScan {
 public:
  SplitScan(const ScanLayout& layout, const ScanParts& parts, Kernel& outer)
      : parts_(parts), shorter_(part_kernel(layout, parts.shorter, 0)), longer_(part_kernel(layout, parts.longer, 1)) {
    const Kernel room = room_for_either(shorter_, longer_);
    workspace_ = aligned((parts.input_row_bytes.size() + parts.output_row_bytes.size()) * sizeof(void*));
    scratch_ = workspace_ + aligned(room.workspace_bytes);
    outer.scratch_bytes = sum_of_bytes({scratch_, room.scratch_bytes});
    outer.flops = shorter_.flops * static_cast<double>(parts.rows) / static_cast<double>(fewest_rows());
  }

  void operator()(const KernelCall& call) const {
    call.for_each_block(parts_.count, [&](std::int64_t block, std::byte* scratch) {
      const std::int64_t first = parts_.rows * block / parts_.count;
      const std::int64_t rows = (parts_.rows * (block + 1) / parts_.count) - first;
      const auto row = static_cast<std::size_t>(first);
      void* const memory = scratch;
      auto* const inputs = static_cast<const void**>(memory);
      auto* const outputs = static_cast<void**>(memory) + parts_.input_row_bytes.size();
      for (std::size_t i = 0; i < parts_.input_row_bytes.size(); ++i) {
        inputs[i] = call.input<std::byte>(i) + (row * parts_.input_row_bytes[i]);
      }
      for (std::size_t i = 0; i < parts_.output_row_bytes.size(); ++i) {
        outputs[i] = call.output<std::byte>(i) + (row * parts_.output_row_bytes[i]);
      }
      SerialWorkers workers(scratch + scratch_);
      (rows == fewest_rows() ? shorter_ : longer_)
          .run({.inputs = inputs, .outputs = outputs, .workspace = scratch + workspace_, .workers = &workers});
    });
  }

 private:
  std::int64_t fewest_rows() const { return parts_.rows / parts_.count; }

  Kernel part_kernel(ScanLayout layout, const Kernel& body, std::int64_t more_rows) const {
    for (std::size_t i = 0; i < layout.carries.size(); ++i) {
      layout.carries[i].bytes = parts_.input_row_bytes[i] * static_cast<std::size_t>(fewest_rows() + more_rows);
    }
    return scan_loop(std::move(layout), body,
                     static_cast<double>(fewest_rows() + more_rows) / static_cast<double>(parts_.rows));
  }

  ScanParts parts_;
  Kernel shorter_;
  Kernel longer_;
  // Offsets in the scratch.
  std::size_t workspace_ = 0;
  std::size_t scratch_ = 0;
};

class WhileLoop {
 public:
  WhileLoop(WhileLayout layout, Kernel condition, Kernel body, Kernel& outer)
      : layout_(std::move(layout)), condition_(std::move(condition)), body_(std::move(body)) {
    const std::size_t carries = layout_.carry_bytes.size();
    body_inputs_ = reserve(outer, (1 + carries + layout_.body_invariants) * sizeof(void*));
    condition_inputs_ = reserve(outer, (1 + carries + layout_.condition_invariants) * sizeof(void*));
    outputs_ = reserve(outer, carries * sizeof(void*));
    layout_.in_place.resize(carries);
    for (std::size_t i = 0; i < carries; ++i)
      spares_.push_back(reserve(outer, layout_.in_place[i] ? 0 : layout_.carry_bytes[i]));
  }

  void operator()(const KernelCall& call) const {
    const std::size_t carries = layout_.carry_bytes.size();
    const void** inputs = part<const void*>(call, body_inputs_);
    const void** tested = part<const void*>(call, condition_inputs_);
    void** outputs = part<void*>(call, outputs_);
    std::int64_t trips = 0;
    inputs[0] = &trips;
    std::copy_n(call.inputs, carries + layout_.body_invariants, inputs + 1);
    std::copy_n(call.inputs + carries + layout_.body_invariants, layout_.condition_invariants, tested + 1 + carries);

    bool goes_on = false;
    void* const verdict = &goes_on;
    for (;; ++trips) {
      std::copy_n(inputs, 1 + carries, tested);
      run_inner(condition_, call, tested, &verdict);
      if (!goes_on) break;
      for (std::size_t i = 0; i < carries; ++i) {
        outputs[i] = trips % 2 == 0 || layout_.in_place[i] ? call.outputs[i] : call.workspace + spares_[i];
      }
      run_inner(body_, call, inputs, outputs);
      std::copy_n(outputs, carries, inputs + 1);
    }
    for (std::size_t i = 0; i < carries; ++i) move_to(call.outputs[i], inputs[1 + i], layout_.carry_bytes[i]);
    *call.output<std::int64_t>(carries) = trips;
  }

 private:
  WhileLayout layout_;
  Kernel condition_;
  Kernel body_;
  // Offsets in the workspace.
  std::size_t body_inputs_ = 0;
  std::size_t condition_inputs_ = 0;
  std::size_t outputs_ = 0;
  std::vector<std::size_t> spares_;
};

}  // namespace

Kernel branch_kernel(BranchSide taken, BranchSide otherwise, const std::vector<std::size_t>& output_bytes) {
  Kernel kernel = room_for_either(taken.kernel, otherwise.kernel);
  Kernel other_room = kernel;
  BranchRunner first(std::move(taken), output_bytes, kernel);
  BranchRunner second(std::move(otherwise), output_bytes, other_room);
  kernel = room_for_either(kernel, other_room);
  kernel.run = [first = std::move(first), second = std::move(second)](const KernelCall& call) {
    (*call.input<std::uint8_t>(0) != 0 ? first : second)(call);
  };
  return kernel;
}

Kernel scan_kernel(ScanLayout layout, Kernel body) {
  const double own = body.parallel ? 0 : 1;
  return scan_loop(std::move(layout), std::move(body), own);
}

Kernel split_scan_kernel(const ScanLayout& layout, const ScanParts& parts) {
  Kernel kernel{.parallel = true};
  kernel.run = SplitScan(layout, parts, kernel);
  return kernel;
}

Kernel while_kernel(WhileLayout layout, Kernel condition, Kernel body) {
  Kernel kernel = room_for_either(condition, body);
  kernel.run = WhileLoop(std::move(layout), std::move(condition), std::move(body), kernel);
  return kernel;
}

}  // namespace dodiff::kernels
