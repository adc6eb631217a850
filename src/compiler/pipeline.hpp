#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/passes/passes.hpp"

// The passes from graph to graph, in their order.
namespace dodiff::compiler {

// A function on its way through the passes.
struct Compilation {
  SubgraphData function;
  // What is known of its inputs.
  std::span<const Facts> inputs{};
  // What follows a size that depends on data, and so is planned later.
  std::optional<Remainder> rest{};
  bool has_loops = false;
};

// Runs the passes, up to and including the one called `last` if that is given. Throws for an unknown name.
void run_passes(Compilation& compilation, std::string_view last = {});

// The same, for a function that has been through the pass called `done`.
void resume_passes(Compilation& compilation, std::string_view done, std::string_view last = {});

// Runs only the passes that keep a function whole. It has been lowered, and every shape is plannable.
void optimize(SubgraphData& function);

// For tests of the other passes, whose small tensors would all vanish into register programs: whether functions that
// are planned from now on get such programs.
void set_unrolling(bool is_on);
bool unrolls();

// The types of the function's outputs.
TensorTypes result_types(const SubgraphData& function);

// Whether the environment variable DODIFF_VERIFY is set. Graphs are then verified after each pass, and plans once made.
bool verifies();

}  // namespace dodiff::compiler
