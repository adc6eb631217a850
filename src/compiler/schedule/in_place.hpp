#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "compiler/schedule/steps.hpp"

// Finding where a tensor can be changed in place: in the arena, in a loop's carry or in a parameter.
namespace dodiff::compiler {

// Moves the other readers of a buffer before the step that could overwrite it, unless they depend on that step.
void order_readers_first(const Work& work, std::vector<BoundStep>& steps);

// Whether the step reads all of the input's buffer, and only in a way that lets it write the output there.
bool may_overwrite(const Work& work, const BoundStep& step, Overwrite pair);

// The versions of a result: buffers that all lie in its place, as each is overwritten by the next.
struct ResultChain {
  // The result itself comes first, and the earliest version last.
  Ids buffers{};
  // The step that writes each.
  std::vector<std::size_t> steps{};
  // The function's inputs that the earliest version may be written over.
  std::vector<std::size_t> inputs{};
};
std::vector<ResultChain> find_result_chains(const Work& work, std::span<const BoundStep> steps, std::size_t results);

}  // namespace dodiff::compiler
