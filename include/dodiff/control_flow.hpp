#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "dodiff/compiler.h"
#include "dodiff/graph.hpp"

/// @file
/// @ingroup graphs
/// Branches, loops, gradient checkpointing and custom gradients.
///
/// Each function here calls your lambda once, to build a subgraph. The lambda may read any outer variable, and may call
/// these functions itself. To use a variable outside the lambda that created it, return it from the lambda.
///
/// A carry may start as a literal. It then takes the type and the shape that the body needs. Unless that is a scalar of
/// the floating-point type that the loop's other arguments have, the lambdas are called more than once to find it.

namespace dodiff {

/// Returns the results of `then_branch` if `predicate` is true, and the results of `else_branch` otherwise. Only the
/// chosen branch runs. `predicate` is a bool with one element. Both branches must return the same types and shapes.
DODIFF_API Variables cond(const Input& predicate, const std::function<Variables()>& then_branch,
                          const std::function<Variables()>& else_branch);
/// Works like the overload above, for branches that return a single variable.
DODIFF_API Variable cond(const Input& predicate, const std::function<Variable()>& then_branch,
                         const std::function<Variable()>& else_branch);

/// The result of scan(), or of one step of a loop that stacks outputs.
struct ScanResult {
  /// The body returns the carries for the next step. scan() returns the final carries.
  Variables carries{};
  /// The body returns the outputs of one step. scan() returns those of all steps, stacked along a new first axis.
  Variables outputs{};
};

/// Options for while_loop().
struct WhileOptions {
  /// Saves memory in the gradient by recomputing parts of the loop. See ScanOptions::checkpoint.
  bool checkpoint = false;
  /// The number of iterations in a checkpointed segment. See ScanOptions::segment.
  std::int64_t segment = 0;
  /// The most iterations to run: an integer, a named size or an integer variable. Reaching the limit is not an error.
  /// The loop ends there, without testing its condition again.
  std::optional<Integers> max_iterations{};
};

/// Runs `carries = body(carries)` while `condition(carries)` is true, and returns the final carries. The carries are
/// the loop's variables, and start as `initial`. The body must keep the type and shape of each carry.
DODIFF_API Variables while_loop(const std::function<Variable(const Variables& carries)>& condition,
                                const GraphFunction& body, const Variables& initial, const WhileOptions& options = {},
                                SourceLocation where = SourceLocation::current());

/// The result of a while_loop() whose body returns a ScanResult.
struct WhileResult {
  /// The final carries.
  Variables carries{};
  /// The outputs of the iterations, stacked along a new first axis. With WhileOptions::max_iterations, that axis has
  /// the size of the limit, and the rows past the last iteration are zero. Without it, there is one row for each
  /// iteration, so the size depends on the data.
  Variables outputs{};
  /// The number of iterations that ran, as an int64 scalar.
  Variable iterations{};
};

/// One iteration of a while_loop(). It returns the next carries, and any outputs to stack.
using WhileBody = std::function<ScanResult(const Variables& carries)>;

/// Works like the overload above, and also stacks the body's outputs and counts the iterations.
DODIFF_API WhileResult while_loop(const std::function<Variable(const Variables& carries)>& condition,
                                  const WhileBody& body, const Variables& initial, const WhileOptions& options = {},
                                  SourceLocation where = SourceLocation::current());

/// Options for scan().
struct ScanOptions {
  /// The number of steps: an integer, a named size or an integer variable. It is needed only if there is no sequence.
  std::optional<Integers> length{};
  /// Runs from the last position to the first. Each output is still stored at the position of its input slice.
  bool reverse = false;
  /// Saves memory in the gradient: it stores only the carries between segments of the loop, and recomputes each
  /// segment.
  bool checkpoint = false;
  /// The number of steps in a segment, if `checkpoint` is set. 0 means the square root of the total number of steps.
  std::int64_t segment = 0;
};

/// One step of a scan. It receives the carries and one slice of each sequence.
using ScanBody = std::function<ScanResult(const Variables& carries, const Variables& slices)>;
/// A ScanBody that also receives `index`, the position of the slices, as an int64 scalar.
using IndexedScanBody =
    std::function<ScanResult(const Variables& carries, const Variables& slices, const Variable& index)>;

/// Runs `body` for each position along the first axis of `sequences`. The carries start as `initial`, and each step
/// passes them to the next. The body must keep the type and shape of each carry.
DODIFF_API ScanResult scan(const ScanBody& body, const Variables& initial, const Variables& sequences,
                           const ScanOptions& options = {}, SourceLocation where = SourceLocation::current());
/// Works like the overload above, for a body that also needs the index of the step.
DODIFF_API ScanResult scan(const IndexedScanBody& body, const Variables& initial, const Variables& sequences,
                           const ScanOptions& options = {}, SourceLocation where = SourceLocation::current());

/// Returns `block(arguments)`. The gradient recomputes the block's intermediate values instead of storing them.
DODIFF_API Variables checkpoint(const GraphFunction& block, const Variables& arguments,
                                SourceLocation where = SourceLocation::current());

/// A custom gradient rule. It returns one gradient for each argument. An undefined Variable means zero.
using GradientFunction =
    std::function<Variables(const Variables& arguments, const Variables& results, const Variables& cotangents)>;

/// Returns `function(arguments)`, and uses `gradient` as its gradient rule. Higher derivatives differentiate the nodes
/// that `gradient` adds. It is an error to differentiate with respect to a variable that `function` captures.
DODIFF_API Variables custom_gradient(const GraphFunction& function, const GradientFunction& gradient,
                                     const Variables& arguments, SourceLocation where = SourceLocation::current());

}  // namespace dodiff
