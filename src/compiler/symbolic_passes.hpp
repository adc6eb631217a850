#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "compiler/schedule/steps.hpp"
#include "compiler/sizes/guards.hpp"

// Running the passes once for a class of sizes.
namespace dodiff::compiler {

struct SymbolicJob {
  const SubgraphData& function;
  std::span<const Facts> inputs;
  // A size near the middle of the class, for each symbol. One below kLeastSymbolicSize is the symbol's only value.
  Sizes middle;
  // The first symbols belong to an enclosing function, which has chosen their typical values.
  std::size_t outer_symbols;
  BodyPasses passes;
};

struct SymbolicFunction {
  SubgraphData function;
  Assumptions assumptions;
  // Values of the symbols that meet the assumptions.
  Sizes typical;
};

// Runs the passes up to the one called `last`, or all. Throws if the function can only be planned on numbers.
SymbolicFunction run_symbolic_passes(const SymbolicJob& job, std::string_view last = {});

}  // namespace dodiff::compiler
