#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "dodiff/compiler.h"
#include "dodiff/variable.hpp"

/// @file
/// @ingroup graphs
/// Lists of variables, and the subgraphs that branches and loops hold.

namespace dodiff {

/// A list of variables.
using Variables = std::vector<Variable>;

/// Returns whether the list contains this variable. It compares handles, not values.
DODIFF_API bool contains(const Variables& variables, const Variable& variable);
/// Returns whether both lists hold the same variables in the same order.
DODIFF_API bool are_same(const Variables& a, const Variables& b);

/// A function that adds nodes to compute results from its arguments, and returns those results.
using GraphFunction = std::function<Variables(const Variables&)>;

struct SubgraphData;

/// An immutable, self-contained graph, such as a branch or a loop body. A node holds it as an attribute.
class Subgraph {
 public:
  /// Creates an empty handle.
  Subgraph() = default;
  /// Returns false for an empty handle.
  explicit operator bool() const { return data_ != nullptr; }

  /// Returns the subgraph's inputs. You can inspect them, but cannot pass them to ops.
  DODIFF_API Variables inputs() const;
  /// Returns the subgraph's outputs. You can inspect them, but cannot pass them to ops.
  DODIFF_API Variables outputs() const;

  /// Copies the subgraph's nodes into `graph`, with `arguments` as their inputs, and returns the copied outputs.
  DODIFF_API Variables operator()(const Graph& graph, const Variables& arguments) const;

  /// Returns whether both handles refer to the same subgraph.
  bool operator==(const Subgraph&) const = default;

 private:
  friend struct Access;
  std::shared_ptr<const SubgraphData> data_;
};

/// A subgraph together with the outer variables that it reads.
struct Closure {
  /// The subgraph. Its inputs are the arguments, followed by the captures.
  Subgraph subgraph;
  /// The outer variables that the subgraph reads.
  Variables captures;
};

/// Builds a subgraph by calling `function` once, with arguments of the given types. The nodes that the function adds to
/// `graph` become the subgraph.
DODIFF_API Closure trace_subgraph(const Graph& graph, const std::vector<TensorType>& arguments,
                                  const GraphFunction& function);

}  // namespace dodiff
