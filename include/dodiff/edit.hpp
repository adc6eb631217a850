#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "dodiff/graph.hpp"

// Changing a graph after it is built. An edit that throws changes nothing, and none changes a function that was
// compiled before it.
namespace dodiff {

/// Gives a variable a full name, whatever name scopes are open.
void rename(const Variable& variable, std::string_view name);

/// Makes every node, and the list of outputs, read `replacement` in place of `original`; but for the nodes from which
/// `replacement` is computed, so that replace_all_uses(h, relu(h)) inserts a node.
void replace_all_uses(const Variable& original, const Variable& replacement);

/// Turns a parameter or state into a constant with its present value. A function that updates it throws until it is
/// thawed.
void freeze(const Variable& stored);
/// Turns a constant into a parameter. A function that was compiled while it was a parameter follows it again, and one
/// that was compiled while it was a constant throws.
void thaw(const Variable& constant);

/// Removes every variable that `outputs` do not need, and returns how many those were. The random state stays.
/// Using a handle to a removed variable is an error.
std::size_t prune(const Graph& graph, const Variables& outputs);

// The new graphs below have the originals' names, and parameters and state of their own.

/// Every variable and node, with the same outputs.
Graph copy(const Graph& graph);
/// A copy in which every floating variable has the floating type `dtype`, inside branches and loops too. For
/// a half type, the plain numbers of elementwise ops stay float32, as they do in a graph that is built in that type.
Graph with_floating_type(const Graph& graph, DType dtype);
/// What computes `outputs`, which become its outputs. `inputs`, which may be any variables, become placeholders.
Graph extract(const Variables& inputs, const Variables& outputs);

/// Adds a copy of what computes `source`'s outputs to `target`, inside its open name scopes, and returns the copies
/// of those outputs. `inputs` stand in for the source's variables of those names. Random draws become the target's.
Variables splice(const Graph& target, const Graph& source, const std::map<std::string, Variable>& inputs = {});

using PatternFunction = std::function<Variable(const Variables& arguments)>;

/// An expression to look for, whose arguments stand for any variables. Ops, attributes and constants must agree, but
/// the operands of a commutative op may be swapped, and one floating type matches another.
class Pattern {
 public:
  /// The arguments are floating, and have any shape.
  Pattern(std::size_t argument_count, const PatternFunction& expression);
  /// Each argument matches the variables that may have its type.
  Pattern(const std::vector<TensorType>& argument_types, const PatternFunction& expression);

  /// In a graph of the pattern's own.
  const Variables& arguments() const { return arguments_; }
  const Variable& result() const { return result_; }

 private:
  Variables arguments_;
  Variable result_;
};

/// The variables that a pattern's arguments and result stand for at one place.
struct Match {
  Variables arguments;
  Variable result;
};

/// Every place where the pattern occurs, outside branches and loops, each after those that it reads.
std::vector<Match> find_pattern(const Graph& graph, const Pattern& pattern);

/// Makes each match's result, which keeps its handle and name, be computed as `replacement(arguments)`, unless that
/// gives no variable. Removes the matched nodes that nothing reads any more, and returns the number replaced.
std::size_t replace_pattern(const Graph& graph, const Pattern& pattern, const PatternFunction& replacement);

}  // namespace dodiff
