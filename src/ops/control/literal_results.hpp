#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string_view>

#include "dodiff/graph.hpp"

// Literals as the carries of loops and as the results of branches. An undefined variable counts as the literal 0.
namespace dodiff::ops {

// A loop whose initial carries include literals.
struct LiteralLoop {
  std::string_view name;
  Variables initial;
  Variables sequences{};
  // If its length or limit is a variable, that gives it a graph too.
  std::optional<Integers> length{};
  // Calls the user's lambdas for one step, and returns the next carries.
  std::function<Variables(const Variables& carries, const Variables& slices, const Variable& index)> step;
};

// Calls `build` with a constant in place of each literal carry. The constants are first floating-point scalars. If that
// throws, they take the types that the body gives them, and a carry that only counts may become an integer.
void build_with_typed_carries(const LiteralLoop& loop, const std::function<void(const Variables& initial)>& build);

// What a body returns, with each literal filled like the carry that it replaces.
Variables typed_like_carries(Variables next, const Variables& carries);
// A loop's condition, as a bool constant if it is a literal.
Variable typed_condition(const Graph& graph, const Variable& condition);

// Traces both branches. A literal result takes the type and the shape of the other branch's result.
std::array<Closure, 2> close_branches(const Variable& predicate, const std::function<Variables()>& then_branch,
                                      const std::function<Variables()>& else_branch);

}  // namespace dodiff::ops
