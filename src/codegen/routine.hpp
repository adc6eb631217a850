#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "codegen/program.hpp"

namespace dodiff::codegen {

// A program that is ready to run. Any number of threads may run it at once, each with its own memory.
class Routine {
 public:
  Routine() = default;
  Routine(const Routine&) = delete;
  Routine& operator=(const Routine&) = delete;
  virtual ~Routine() = default;

  // The size of the memory that a run needs, which is aligned to 64 bytes.
  std::size_t bytes() const { return cell_bytes_ + frame_bytes_; }
  // Where the frame lies in that memory.
  std::byte* frame(std::byte* memory) const { return memory + cell_bytes_; }
  virtual void run(std::byte* frame) const = 0;

 protected:
  // The cells lie below the frame.
  void lay_out(const Program& program, std::size_t cells);

 private:
  std::size_t cell_bytes_ = 0;
  std::size_t frame_bytes_ = 0;
};

// These two give the same bits, except for the choice among NaNs.
std::unique_ptr<Routine> interpreted(const Program& program);
// Nothing if the build, the instruction set in use or the operating system does not allow machine code.
std::unique_ptr<Routine> translated(const Program& program);
// The size of the vectors in such code: 32, 64, or 0 if the build or the instruction set allows none.
std::int64_t machine_vector_bytes();

// The faster of the two. Setting the environment variable DODIFF_JIT to 0 chooses the interpreter.
std::unique_ptr<Routine> make_routine(const Program& program);

// The number of lanes that suits a program of about that many instructions. It does not change any result.
std::int64_t lanes_for(Type type, std::size_t instructions);

}  // namespace dodiff::codegen
