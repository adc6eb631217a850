#include <algorithm>
#include <array>

#include "dodiff/control_flow.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/numbers.hpp"
#include "kernels/control/control_flow.hpp"
#include "ops/control/branches.hpp"
#include "ops/control/cond_gradient.hpp"
#include "ops/control/literal_results.hpp"
#include "ops/control/mixed_batch.hpp"
#include "ops/control/saved_rows.hpp"
#include "ops/control/subgraph_rules.hpp"
#include "ops/support/overwrites.hpp"
#include "ops/support/sparsity_rules.hpp"

namespace dodiff {
namespace ops {
namespace {

// One side of a `cond` node.
struct Branch {
  Subgraph subgraph;
  // Where its operands start among the node's inputs.
  std::size_t first;

  template <class T>
  std::vector<T> operands(const std::vector<T>& inputs) const {
    return range_of(inputs, first, input_count(subgraph));
  }
  // Adds its nodes, given all of the node's inputs.
  Variables operator()(const Graph& graph, const Variables& inputs) const { return subgraph(graph, operands(inputs)); }
};

std::array<Branch, 2> branches_of(const OpContext& op) {
  const auto& first = op.attribute<Subgraph>("then");
  return {
      {{.subgraph = first, .first = 1}, {.subgraph = op.attribute<Subgraph>("else"), .first = 1 + input_count(first)}}};
}

void require_agreement(const TensorTypes& a, const TensorTypes& b, bool in_shape) {
  if (a.size() != b.size()) fail("the then branch gives {} results, but the else branch gives {}", a.size(), b.size());
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (in_shape ? provably_different(a[i], b[i]) : a[i].dtype != b[i].dtype) {
      fail("result {} is {} in the then branch, but {} in the else branch", i, a[i], b[i]);
    }
  }
}

// What holds for a result of either branch.
Shape common_shape(const Shape& a, const Shape& b) {
  if (!a.has_rank() || !b.has_rank() || a.rank() != b.rank()) return Shape::unknown_rank();
  Dims dims = a.dims();
  for (std::size_t axis = 0; axis < dims.size(); ++axis) {
    if (dims[axis] != b.dims()[axis]) dims[axis] = Dim::unknown();
  }
  return dims;
}

std::vector<Facts> operand_facts(const InferContext& op, const Branch& branch) {
  return input_facts(op, branch.first, input_count(branch.subgraph));
}

TensorTypes result_types(const InferContext& op, const Branch& branch) {
  return types_of(infer_subgraph(branch.subgraph, operand_facts(op, branch)));
}

// A branch may be wrong for shapes with which it is never taken, such as an empty batch. Then it has no types, and
// fails only if it runs.
std::optional<TensorTypes> infer_branch(const InferContext& op, const Branch& branch) {
  try {
    return result_types(op, branch);
  } catch (const Error&) {
    const TensorTypes declared = types_of(branch.subgraph.inputs());
    for (std::size_t i = 0; i < declared.size(); ++i) {
      if (provably_different(op.type(branch.first + i), declared[i])) throw;
    }
    return std::nullopt;
  }
}

TensorTypes infer_cond(const InferContext& op) {
  require_predicate(op.type(0), "the predicate " + op.describe(0));
  const auto [first, second] = branches_of(op);
  require_input_count(op, second.first + input_count(second.subgraph));
  require_agreement(types_of(first.subgraph.outputs()), types_of(second.subgraph.outputs()), false);
  if (const Tensor& predicate = op.facts(0).value; predicate.defined())
    return result_types(op, predicate.item<bool>() ? first : second);
  std::optional<TensorTypes> a = infer_branch(op, first);
  if (!a) return result_types(op, second);
  const std::optional<TensorTypes> b = infer_branch(op, second);
  if (!b) return *a;
  for (std::size_t i = 0; i < a->size(); ++i) (*a)[i].shape = common_shape((*a)[i].shape, (*b)[i].shape);
  return *a;
}

BoundSubgraph bind_branch(const KernelContext& op, const Branch& branch) {
  try {
    return bind_in_place(op, branch.subgraph, operand_facts(op, branch), output_types(op));
  } catch (const Error& error) {
    return {.kernel = {.run = [error](const KernelCall& /*call*/) { throw Error(error); }}};
  }
}

// `overwrites` marks the outputs that may be given the memory of an input.
kernels::BranchSide branch_side(const KernelContext& op, const Branch& branch, BoundSubgraph bound,
                                const Mask& overwrites) {
  kernels::BranchSide side{.kernel = std::move(bound.kernel), .first_input = branch.first};
  for (std::size_t output = 0; output < overwrites.size(); ++output) {
    for (std::size_t input = 0; overwrites[output] && input < input_count(branch.subgraph); ++input) {
      const Overwrite pair{.output = output, .input = input};
      if (byte_count(op.type(branch.first + input)) == byte_count(op.output_type(output)) && !bound.allows(pair))
        side.clashes.push_back(pair);
    }
  }
  return side;
}

// It works in place if either branch can, since a branch that cannot has to write the whole result anyway.
Kernel bind_cond(const KernelContext& op) {
  const std::array branches = branches_of(op);
  std::array bound{bind_branch(op, branches[0]), bind_branch(op, branches[1])};
  Mask overwrites(op.output_count());
  for (std::size_t side = 0; side < branches.size(); ++side) {
    for (const auto [output, input] : bound.at(side).overwrites) {
      offer_overwrite(op, {.output = output, .input = branches.at(side).first + input}, true);
      overwrites[output] = true;
    }
  }
  std::vector<std::size_t> bytes;
  bytes.reserve(op.output_count());
  for (const TensorType& type : output_types(op)) bytes.push_back(byte_count(type));
  return kernels::branch_kernel(branch_side(op, branches[0], std::move(bound[0]), overwrites),
                                branch_side(op, branches[1], std::move(bound[1]), overwrites), bytes);
}

Variables inline_taken_branch(const BuildContext& op) {
  const Tensor& predicate = Access::data(op.input(0)).facts.value;
  if (!predicate.defined()) throw NotYetKnown("the sizes of its results depend on the branch taken");
  return branches_of(op)[predicate.item<bool>() ? 0 : 1](op.graph(), op.inputs());
}

Gradients differentiate_cond(const DiffContext& op) {
  const Pullback pullback(op);
  const auto gradient_of = [&](const Branch& branch) {
    return trace_branch(op.graph(),
                        [&] { return pullback([&](const Variables& inputs) { return branch(op.graph(), inputs); }); });
  };
  const auto [first, second] = branches_of(op);
  const std::array gradients{gradient_of(first), gradient_of(second)};
  return pullback.placed(add_gradient_cond(op, gradients, pullback.cotangents()));
}

// A branch that runs for a whole batch. Its arguments are all of the node's inputs.
Variables map_branch(const BatchContext& op, const Branch& branch, const Variables& inputs, const Mask& results) {
  return map_over_batch(op, function_of(op.graph(), branch.subgraph),
                        branch.operands(as_batched(inputs, batched_inputs(op))), results);
}

TensorTypes infer_borrow_rows(const InferContext& op) {
  require_axis(op.shape(0), 0);
  require_dtype(op, 1, boolean);
  require_shape(op, 1, {op.shape(0).has_rank() ? op.shape(0)[0] : Dim::unknown()});
  return {op.type(0)};
}

Variables decompose_borrow_rows(const BuildContext& op) {
  const Variable& keeps = op.input(1);
  if (keeps.shape() == Shape{0}) return {identity(op.input(0))};
  const Variable lent = stop_gradient(gather(op.input(0), argmax(cast(keeps, int64))));
  return {where(expand_dims(keeps, behind_batch(iota(lent.rank()))), op.input(0), lent)};
}

bool is_batched_table(const BatchContext& op, std::size_t input) {
  const Shape shape = op.input(input).shape();
  return op.batched(input) && shape.has_rank() && may_be_table(rest_of(shape.dims(), 1));
}

MixedSide mixed_side(const BatchContext& op, const Branch& branch, const Variable& takes, const Mask& results) {
  Variables inputs = op.inputs();
  for (std::size_t i = branch.first; i < branch.first + input_count(branch.subgraph); ++i) {
    if (op.batched(i) && !is_batched_table(op, i)) inputs[i] = borrowed(takes, inputs[i]);
  }
  return {.takes = takes, .mapped = trace_branch(op.graph(), [&] { return map_branch(op, branch, inputs, results); })};
}

Variables map_both_branches(const BatchContext& op, const Variable& takes_first, const Mask& results) {
  const auto [first, second] = branches_of(op);
  Variables tables;
  for (std::size_t i = 1; i < op.inputs().size(); ++i) {
    if (is_batched_table(op, i) && !contains(tables, op.input(i))) tables.push_back(op.input(i));
  }
  return add_mixed_sides(
      {mixed_side(op, first, takes_first, results), mixed_side(op, second, logical_not(takes_first), results)}, tables);
}

std::vector<Batched> batch_cond(const BatchContext& op) {
  const std::array branches = branches_of(op);
  Mask results(output_count(branches[0].subgraph), op.batched(0));
  for (const Branch& branch : branches) {
    widen(results, batched_results(branch.subgraph, branch.operands(batched_inputs(op))));
  }
  const std::function first = [&] { return map_branch(op, branches[0], op.inputs(), results); };
  const std::function second = [&] { return map_branch(op, branches[1], op.inputs(), results); };
  if (!op.batched(0)) return as_batched(add_cond(op.input(0), first, second), results);

  const Variable takes_first = reshape(op.input(0), op.size());
  const auto mixed = [&] { return map_both_branches(op, takes_first, results); };
  return as_batched(cond(all(takes_first), first, [&] { return cond(any(takes_first), mixed, second); }), results);
}

}  // namespace

void add_cond_ops(OpDefs& all) {
  all.push_back({
      .name = "borrow_rows",
      .summary = "The rows of the first input where the second is true. The first such row stands in for the others, "
                 "whose results must be discarded.",
      .inputs = 2,
      .traits = Trait::any_dtype,
      .infer = infer_borrow_rows,
      // What is computed from a stand-in is discarded, so the rows do not depend on each other.
      .sparsity = sparsity_of_first_input,
      .decompose = decompose_borrow_rows,
  });
  all.push_back({
      .name = "cond",
      .summary = "Runs `then` if the first input is true, and otherwise `else`. Their inputs follow, in that order.",
      .onnx_name = "If",
      .tensorflow_name = "If",
      .samediff_names = {"SDBaseOps.switchOp", "SDBaseOps.merge"},
      .inputs = {1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = {{"then", AttributeKind::subgraph}, {"else", AttributeKind::subgraph}},
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_cond,
      .doDiff = differentiate_cond,
      .batch = batch_cond,
      .decompose = inline_taken_branch,
      .kernel = bind_cond,
      .accepts = [](const InferContext& op) { return !op.facts(0).value.defined(); },
  });
}

}  // namespace ops

Variables cond(const Input& predicate, const std::function<Variables()>& then_branch,
               const std::function<Variables()>& else_branch) {
  if (predicate.is_literal()) return as_double(*number_in(predicate)) != 0 ? then_branch() : else_branch();
  Transaction transaction(Access::graph_of(predicate));
  const auto [first, second] = ops::close_branches(predicate, then_branch, else_branch);
  if (ops::output_count(first.subgraph) + ops::output_count(second.subgraph) == 0) return {};
  Variables results = ops::add_cond(predicate, first, second);
  try {
    ops::require_agreement(ops::types_of(first.subgraph.outputs()), ops::types_of(second.subgraph.outputs()), true);
  } catch (const Error&) {
    rethrow_within("cond");
  }
  transaction.commit();
  return results;
}

Variable cond(const Input& predicate, const std::function<Variable()>& then_branch,
              const std::function<Variable()>& else_branch) {
  return cond(predicate, [&] { return Variables{then_branch()}; }, [&] { return Variables{else_branch()}; }).front();
}

}  // namespace dodiff
