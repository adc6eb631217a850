#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace dodiff {

/// The threads of one run.
class Workers {
 public:
  using Task = void (*)(const void* closure, std::int64_t block, std::byte* scratch);
  /// Runs every block once, on any threads, and returns when all are done. Rethrows a block's exception.
  virtual void run(std::int64_t blocks, Task task, const void* closure) = 0;

 protected:
  ~Workers() = default;
};

/// A rectangle of a result, seen as a matrix whose columns are its last axis.
struct Tile {
  std::int64_t row = 0;
  std::int64_t rows = 0;
  std::int64_t column = 0;
  std::int64_t columns = 0;
};

/// Work that a plan does on each part of a result while that part is in cache.
class Epilogue {
 public:
  /// Called once for each tile, on any thread.
  virtual void run(const Tile& tile) const = 0;

 protected:
  ~Epilogue() = default;
};

/// The memory and threads of one call of a kernel. Operands are aligned to their elements and no further.
struct KernelCall {
  const void* const* inputs = nullptr;
  void* const* outputs = nullptr;
  /// Kernel::workspace_bytes of uninitialised memory, aligned to 64, shared by the call's blocks.
  std::byte* workspace = nullptr;
  Workers* workers = nullptr;
  const Epilogue* epilogue = nullptr;

  template <class T>
  const T* input(std::size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* output(std::size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }

  /// Calls `function(block, scratch)` for each block in [0, blocks), in parallel, and waits for all. `scratch`
  /// is Kernel::scratch_bytes of uninitialised memory, aligned to 64, that no other running block shares. A
  /// thread tends to get the same run of neighbouring blocks each time. Calls do not nest.
  template <class Function>
  void for_each_block(std::int64_t blocks, const Function& function) const {
    const Workers::Task task = [](const void* closure, std::int64_t block, std::byte* scratch) {
      (*static_cast<const Function*>(closure))(block, scratch);
    };
    workers->run(blocks, task, &function);
  }

  /// An op with Trait::tiled calls this exactly once for every part of its output, when it will neither read
  /// nor write that part again.
  void finish(const Tile& tile) const {
    if (epilogue != nullptr) epilogue->run(tile);
  }
};

/// An op bound to concrete shapes and attributes. Many threads may call `run` at once. So that results have the
/// same bits on any number of threads, blocks depend on shapes alone and partial sums combine in a fixed order.
struct Kernel {
  std::function<void(const KernelCall&)> run{};
  std::size_t workspace_bytes = 0;
  std::size_t scratch_bytes = 0;
  /// Whether `run` ever has more than one block. A plan with no such kernel starts no threads.
  bool parallel = false;
  /// Arithmetic operations a call, for the profiler.
  double flops = 0;
};

/// One operand of a Loop: a matrix whose rows are each contiguous, or each one repeated element.
struct LoopOperand {
  void* data = nullptr;
  /// In elements; 0 repeats the first row.
  std::int64_t row_stride = 0;
  bool repeated = false;
};

/// An elementwise op's inner loop, from which plans build fused kernels.
struct Loop {
  using Parameters = std::array<double, 4>;
  /// Fills operands[0] from the operands after it. The result is never repeated, and may be exactly an input.
  /// An element's result may not depend on its position.
  using Function = void (*)(const LoopOperand* operands, std::int64_t rows, std::int64_t columns,
                            const Parameters& parameters);
  Function function = nullptr;
  Parameters parameters{};
  /// Time an element, as a multiple of a vectorised addition's.
  int cost = 1;
};

}  // namespace dodiff
