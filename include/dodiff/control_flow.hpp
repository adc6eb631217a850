#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "dodiff/graph.hpp"

// Branches, loops and blocks. Each lambda is called once, to build a subgraph; it may read any outer variable, and
// these functions may nest. What a lambda makes can leave it only by being returned.
namespace dodiff {

/// The results of `then_branch` if the bool `predicate`, which has one element, is true, and else those of
/// `else_branch`. Only the branch taken runs. Both give the same types and shapes.
Variables cond(const Input& predicate, const std::function<Variables()>& then_branch,
               const std::function<Variables()>& else_branch);
Variable cond(const Input& predicate, const std::function<Variable()>& then_branch,
              const std::function<Variable()>& else_branch);

struct WhileOptions {
  /// As in ScanOptions.
  bool checkpoint = false;
  std::int64_t segment = 0;
};

/// Replaces the carries, which start as `initial`, by `body(carries)` for as long as `condition(carries)` is true,
/// and returns the last ones. A carry keeps its type and shape.
Variables while_loop(const std::function<Variable(const Variables& carries)>& condition, const GraphFunction& body,
                     const Variables& initial, const WhileOptions& options = {},
                     SourceLocation where = SourceLocation::current());

/// What a scan's body gives: the next carries, and this step's outputs. What a scan gives: the last carries, and the
/// steps' outputs stacked along a new first axis.
struct ScanResult {
  Variables carries{};
  Variables outputs{};
};

struct ScanOptions {
  /// The number of steps: an integer, a named size or an integer variable. Needed only if there is no sequence.
  std::optional<Integers> length{};
  /// Goes from the last position to the first. Outputs stay at the positions of their slices.
  bool reverse = false;
  /// Makes the gradient keep only the carries between segments of the loop, and run each segment again.
  bool checkpoint = false;
  /// With `checkpoint`, the steps in a segment. 0 takes the square root of their number.
  std::int64_t segment = 0;
};

using ScanBody = std::function<ScanResult(const Variables& carries, const Variables& slices)>;
/// `index` is the slices' position, an int64 scalar.
using IndexedScanBody =
    std::function<ScanResult(const Variables& carries, const Variables& slices, const Variable& index)>;

/// Calls `body` for each position of the first axis of `sequences`, handing the carries on from step to step. A
/// carry keeps its type and shape.
ScanResult scan(const ScanBody& body, const Variables& initial, const Variables& sequences,
                const ScanOptions& options = {}, SourceLocation where = SourceLocation::current());
ScanResult scan(const IndexedScanBody& body, const Variables& initial, const Variables& sequences,
                const ScanOptions& options = {}, SourceLocation where = SourceLocation::current());

/// `block(arguments)`, whose gradient computes the block's intermediate values again instead of keeping them.
Variables checkpoint(const GraphFunction& block, const Variables& arguments,
                     SourceLocation where = SourceLocation::current());

/// Gives one gradient for each argument, where no variable means zero.
using GradientFunction =
    std::function<Variables(const Variables& arguments, const Variables& results, const Variables& cotangents)>;

/// `function(arguments)`, differentiated by `gradient`. Higher derivatives are those of the nodes that `gradient`
/// adds. It is an error to differentiate by a variable that `function` captures.
Variables custom_gradient(const GraphFunction& function, const GradientFunction& gradient, const Variables& arguments,
                          SourceLocation where = SourceLocation::current());

}  // namespace dodiff
