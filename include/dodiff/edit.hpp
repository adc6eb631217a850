#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup graphs
/// Changes a graph after it is built.
///
/// An edit that throws changes nothing. An edit never changes a function that was compiled before it.

namespace dodiff {

/// Sets the full name of a variable. Open name scopes are ignored. A parameter keeps its optimiser state.
DODIFF_API void rename(const Variable& variable, std::string_view name);

/// Replaces `original` with `replacement` in the inputs of every node and in the graph's outputs. The nodes that
/// compute `replacement` are not changed, so `replace_all_uses(h, relu(h))` inserts a node after `h`.
DODIFF_API void replace_all_uses(const Variable& original, const Variable& replacement);

/// Turns a parameter or state variable into a constant with its current value. A compiled function that updates the
/// variable throws until you thaw it.
DODIFF_API void freeze(const Variable& stored);
/// Turns a constant into a parameter. A function that was compiled while the variable was a parameter uses its current
/// value again. A function that was compiled while it was a constant throws. The running statistics of a batch norm
/// layer become state instead.
DODIFF_API void thaw(const Variable& constant);

/// Removes every variable that `outputs` do not need, and returns the number removed. The random state is kept. It is
/// an error to use a handle to a removed variable.
DODIFF_API std::size_t prune(const Graph& graph, const Variables& outputs);

/// Returns a copy of the graph, with every variable and node, and the same names and outputs. The copy has its own
/// parameters and state.
DODIFF_API Graph copy(const Graph& graph);
/// Returns a copy() in which every floating-point variable has type `dtype`, also inside branches and loops. For a
/// half-precision type, plain numbers in elementwise ops stay float32, as in a graph that was built in that type.
/// Running statistics and optimiser state stay float32 too.
DODIFF_API Graph with_floating_type(const Graph& graph, DType dtype);
/// Returns a new graph that computes `outputs` from `inputs`. The inputs may be any variables, and become placeholders.
/// The new graph keeps the variables' names, and has its own parameters and state.
DODIFF_API Graph extract(const Variables& inputs, const Variables& outputs);

/// Copies the part of `source` that computes its outputs into `target`, and returns the copied outputs. The copies keep
/// their names, inside the target's open name scopes, and have their own parameters and state. `inputs` replaces
/// variables of the source, by name. Random ops use the target's random state.
DODIFF_API Variables splice(const Graph& target, const Graph& source,
                            const std::map<std::string, Variable>& inputs = {});

/// Builds an expression from its arguments. It describes a pattern or a replacement.
using PatternFunction = std::function<Variable(const Variables& arguments)>;

/// An expression to search for in a graph. Its arguments are wildcards that match any variable. Ops, attributes and
/// constants must be equal, with two exceptions: the operands of a commutative op match in either order, and any
/// floating-point type matches any other.
class Pattern {
 public:
  /// Creates a pattern whose arguments match floating-point variables of any shape.
  DODIFF_API Pattern(std::size_t argument_count, const PatternFunction& expression);
  /// Creates a pattern whose arguments match only variables that are compatible with the given types.
  DODIFF_API Pattern(const std::vector<TensorType>& argument_types, const PatternFunction& expression);

  /// Returns the pattern's arguments. They belong to a separate graph that the pattern owns.
  const Variables& arguments() const { return arguments_; }
  /// Returns the pattern's result, in that same graph.
  const Variable& result() const { return result_; }

 private:
  Variables arguments_;
  Variable result_;
};

/// One occurrence of a pattern in a graph.
struct Match {
  /// The variables that matched the pattern's arguments.
  Variables arguments;
  /// The variable that matched the pattern's result.
  Variable result;
};

/// Returns every occurrence of the pattern, in topological order. It does not search inside branches and loops.
DODIFF_API std::vector<Match> find_pattern(const Graph& graph, const Pattern& pattern);

/// Replaces each match with `replacement(arguments)`, and returns the number of replacements. The result of a match
/// keeps its handle and its name. To skip a match, return an undefined Variable. Matched nodes that are no longer used
/// are removed.
DODIFF_API std::size_t replace_pattern(const Graph& graph, const Pattern& pattern, const PatternFunction& replacement);

}  // namespace dodiff
