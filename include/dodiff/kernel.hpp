#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

/// @file
/// @ingroup extending
/// Kernels: the code that computes an op on raw memory.

namespace dodiff {

/// The threads that execute one run.
class Workers {
 public:
  /// A function that computes one block of work.
  using Task = void (*)(const void* closure, std::int64_t block, std::byte* scratch);
  /// Runs `task` once for each block, on any of the threads, and waits for all blocks. If a block throws, this function
  /// rethrows the exception.
  virtual void run(std::int64_t blocks, Task task, const void* closure) = 0;

 protected:
  ~Workers() = default;
};

/// A rectangular part of a result. The result is viewed as a matrix whose columns are its last axis.
struct Tile {
  /// The first row.
  std::int64_t row = 0;
  /// The number of rows.
  std::int64_t rows = 0;
  /// The first column.
  std::int64_t column = 0;
  /// The number of columns.
  std::int64_t columns = 0;
};

/// Fused work that a plan applies to each tile of a result while the tile is still in the cache.
class Epilogue {
 public:
  /// Processes one tile. It is called once for each tile, on any thread.
  virtual void run(const Tile& tile) const = 0;

 protected:
  ~Epilogue() = default;
};

/// The memory and threads for one call of a kernel. Operands are aligned only to the size of their elements.
struct KernelCall {
  /// A pointer to the elements of each input.
  const void* const* inputs = nullptr;
  /// A pointer to the elements of each output.
  void* const* outputs = nullptr;
  /// Kernel::workspace_bytes of uninitialised memory, aligned to 64 bytes. All blocks of the call share it.
  std::byte* workspace = nullptr;
  /// The threads that for_each_block() uses.
  Workers* workers = nullptr;
  /// The work that finish() runs, or null.
  const Epilogue* epilogue = nullptr;

  /// Returns the elements of one input. `T` is not checked.
  template <class T>
  const T* input(std::size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  /// Returns the elements of one output. `T` is not checked.
  template <class T>
  T* output(std::size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }

  /// Calls `function(block, scratch)` in parallel for each block in `[0, blocks)`, and waits for all of them.
  ///
  /// `scratch` is Kernel::scratch_bytes of uninitialised memory, aligned to 64 bytes, that no other running block uses.
  /// A thread usually gets the same range of adjacent blocks on each call. Calls must not be nested.
  template <class Function>
  void for_each_block(std::int64_t blocks, const Function& function) const {
    const Workers::Task task = [](const void* closure, std::int64_t block, std::byte* scratch) {
      (*static_cast<const Function*>(closure))(block, scratch);
    };
    workers->run(blocks, task, &function);
  }

  /// Reports that a tile of the output is complete. An op with Trait::tiled must call it exactly once for every part of
  /// its output, and must not read or write that part afterwards.
  void finish(const Tile& tile) const {
    if (epilogue != nullptr) epilogue->run(tile);
  }
};

/// The code of an op for concrete shapes and attributes.
///
/// Results must have the same bits on any number of threads. So the division into blocks must depend only on the
/// shapes, and partial sums must be combined in a fixed order.
struct Kernel {
  /// Computes the outputs. Many threads may call it at once.
  std::function<void(const KernelCall&)> run{};
  /// The size of KernelCall::workspace.
  std::size_t workspace_bytes = 0;
  /// The size of the scratch memory that each block gets from KernelCall::for_each_block.
  std::size_t scratch_bytes = 0;
  /// Whether `run` ever uses more than one block. A plan starts threads only if it has a parallel kernel.
  bool parallel = false;
  /// The number of arithmetic operations in one call, for the profiler.
  double flops = 0;
};

/// One operand of a Loop. It is a matrix in which each row is either contiguous or a single repeated element.
struct LoopOperand {
  /// The first element.
  void* data = nullptr;
  /// The distance between rows, in elements. 0 repeats the first row.
  std::int64_t row_stride = 0;
  /// Whether each row is a single repeated element.
  bool repeated = false;
};

/// The inner loop of an elementwise op. Plans combine these loops into fused kernels.
struct Loop {
  /// The constants that the loop needs, such as the values of attributes.
  using Parameters = std::array<double, 4>;
  /// Computes `operands[0]` from the operands after it. The result is never `repeated`, and may use exactly the same
  /// memory as an input. An element's result must not depend on its position.
  using Function = void (*)(const LoopOperand* operands, std::int64_t rows, std::int64_t columns,
                            const Parameters& parameters);
  /// The code of the loop.
  Function function = nullptr;
  /// The constants that are passed to `function`.
  Parameters parameters{};
  /// The time per element, as a multiple of the time of a vectorised addition.
  int cost = 1;
};

}  // namespace dodiff
