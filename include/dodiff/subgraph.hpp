#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "dodiff/variable.hpp"

namespace dodiff {

using Variables = std::vector<Variable>;

/// Whether the list holds this very variable.
bool contains(const Variables& variables, const Variable& variable);
/// Whether the lists hold the same variables, in the same order.
bool are_same(const Variables& a, const Variables& b);

/// Adds nodes that compute results from arguments.
using GraphFunction = std::function<Variables(const Variables&)>;

struct SubgraphData;

/// A closed, immutable piece of graph, held by a node as an attribute: a branch or a loop's body.
class Subgraph {
 public:
  Subgraph() = default;
  explicit operator bool() const { return data_ != nullptr; }

  /// Its own variables, which may be inspected but not built upon.
  Variables inputs() const;
  Variables outputs() const;

  /// Adds a copy of its nodes to `graph`, reading `arguments`, and returns the copy's outputs.
  Variables operator()(const Graph& graph, const Variables& arguments) const;

  bool operator==(const Subgraph&) const = default;

 private:
  friend struct Access;
  std::shared_ptr<const SubgraphData> data_;
};

/// A subgraph whose inputs are its arguments and then `captures`, the outer variables that it reads.
struct Closure {
  Subgraph subgraph;
  Variables captures;
};

/// Calls `function` once on arguments of the given types. The nodes that it adds to `graph` make the subgraph.
Closure trace_subgraph(const Graph& graph, const std::vector<TensorType>& arguments, const GraphFunction& function);

}  // namespace dodiff
