#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "graph/graph_data.hpp"
#include "ops/support/lists.hpp"
#include "ops/support/rules.hpp"

// What the ops that hold subgraphs share.
namespace dodiff::ops {

using Mask = std::vector<bool>;

// The items whose place in the mask is set.
template <class T>
std::vector<T> chosen(const std::vector<T>& items, const Mask& mask) {
  std::vector<T> result;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (mask[i]) result.push_back(items[i]);
  }
  return result;
}

// Undoes `chosen`, with no variable in the other places.
Variables spread(const Variables& items, const Mask& mask);
std::size_t count_of(const Mask& mask);
TensorTypes types_of(const Variables& variables);
TensorTypes types_of(const std::vector<Facts>& facts);
std::size_t input_count(const Subgraph& subgraph);
std::size_t output_count(const Subgraph& subgraph);

// An attribute that counts some of the op's inputs. Throws unless it is from 0 to `most`.
std::size_t count_attribute(const OpContext& op, std::string_view name, std::size_t most);
// Throws unless the op has that many inputs, as its subgraphs say.
void require_input_count(const InferContext& op, std::size_t count);
// Throws unless the type can be one bool. `what` names the value.
void require_predicate(const TensorType& type, std::string_view what);
bool provably_different(const TensorType& a, const TensorType& b);
// Whether planning can tell the shape from the shapes of placeholders alone.
bool is_spelled_out(const Shape& shape);

std::vector<Facts> input_facts(const InferContext& op, std::size_t first, std::size_t count);
TensorTypes output_types(const KernelContext& op);

// What passes from a node's inputs to its results.
enum class Flow : std::uint8_t {
  anything,
  elements,   // not what only a shape decides
  gradients,  // floating values, through ops that can be differentiated
};
// For each variable of the subgraph, by id, whether something flows to it from the marked inputs.
Mask reached_from(const SubgraphData& subgraph, const Mask& inputs, Flow flow);
// For each variable, whether something flows from it to the marked outputs.
Mask leading_to(const SubgraphData& subgraph, const Mask& outputs, Flow flow);
// What those say of some variables.
Mask marks_of(const Mask& by_id, const Ids& variables);

// A subgraph with the same nodes and inputs, and other outputs.
Subgraph with_outputs(const Subgraph& subgraph, Ids outputs);

// The gradients of a node that does what some function of its inputs does.
class Pullback {
 public:
  explicit Pullback(const DiffContext& op);

  const Variables& cotangents() const { return cotangents_; }
  // Adds the function's nodes and theirs to whichever subgraph is open: one gradient for each distinct wanted input.
  Variables operator()(const GraphFunction& function) const;
  // Those gradients in their inputs' places.
  Gradients placed(Variables gradients) const;

 private:
  const DiffContext& op_;
  Mask wanted_;
  Mask seeded_;
  Variables cotangents_;
};

// DiffContext::backpropagate, with zeros where there is no gradient, and float32 in place of a half type.
Variables backpropagate_all(const DiffContext& op, const Variables& ys, const Variables& xs,
                            const Variables& cotangents);

// For batching rules.
Mask batched_inputs(const BatchContext& op);
std::vector<Batched> as_batched(const Variables& variables, const Mask& batched);
// Maps a function over the batch. The results marked in `batched_results` get the batch axis; no other may need it.
Variables map_over_batch(const BatchContext& op, const GraphFunction& function, const std::vector<Batched>& arguments,
                         const Mask& batched_results);
// Which of the subgraph's results can differ within a batch.
Mask batched_results(const Subgraph& subgraph, const Mask& batched_arguments);
// Sets each place of `mask` that is set in `more`, and returns whether that changed it.
bool widen(Mask& mask, const Mask& more);

// A subgraph as a function that adds its nodes to `graph`.
GraphFunction function_of(const Graph& graph, const Subgraph& subgraph);

// The results of `block`, whose intermediate sizes depend on the value of `count` while its results' sizes do not.
// So vmap can give each entry of a batch its own count.
Variables counted_block(const Variable& count, const std::function<Variables()>& block);

}  // namespace dodiff::ops
