#include "codegen/routine.hpp"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "base/sizes.hpp"

namespace dodiff::codegen {
namespace {

// Machine code costs a page and two system calls, which is too much for a short program with no loop.
constexpr std::size_t kFewestTranslated = 16;
// Several vectors at once hide the latency of dependent instructions, but multiply the code and its memory.
constexpr std::size_t kMostForFourVectors = 600;
constexpr std::size_t kMostForTwoVectors = 20000;
// The interpreter spreads the cost of an instruction over this many bytes of lanes.
constexpr std::int64_t kInterpretedBytes = 512;

bool allows_machine_code() {
  const char* const setting = std::getenv("DODIFF_JIT");
  return setting == nullptr || std::string_view(setting) != "0";
}

}  // namespace

void Routine::lay_out(const Program& program, std::size_t cells) {
  cell_bytes_ = aligned(cells * program.cell_bytes());
  frame_bytes_ = program.frame_bytes;
}

std::unique_ptr<Routine> make_routine(const Program& program) {
  const bool repays = program.instructions.size() >= kFewestTranslated ||
                      std::ranges::count(program.instructions, Opcode::begin_loop, &Instruction::op) > 0;
  std::unique_ptr<Routine> routine = repays && allows_machine_code() ? translated(program) : nullptr;
  return routine ? std::move(routine) : interpreted(program);
}

std::int64_t lanes_for(Type type, std::size_t instructions) {
  const std::int64_t vector = allows_machine_code() ? machine_vector_bytes() : 0;
  const std::int64_t vectors = instructions <= kMostForFourVectors && vector == 64 ? 4
                               : instructions <= kMostForTwoVectors                ? 2
                                                                                   : 1;
  return (vector == 0 ? kInterpretedBytes : vector * vectors) / (type == Type::f32 ? 4 : 8);
}

}  // namespace dodiff::codegen
