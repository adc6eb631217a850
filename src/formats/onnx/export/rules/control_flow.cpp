// Branches, loops and random draws.
#include <algorithm>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/shape.hpp"
#include "formats/onnx/export/rule.hpp"
#include "formats/onnx/export/writer.hpp"
#include "ops/control/loops.hpp"
#include "ops/support/rules.hpp"
#include "ops/support/shape_rules.hpp"

namespace dodiff::onnx_export {
namespace {

using ops::chained;
using ops::range_of;
using ops::rest_of;

Variables write_cond(const Export& op) {
  if (op.input(0).kind() == VariableKind::constant) return op.decomposed();
  std::vector<DraftGraph> branches;
  std::size_t first = 1;
  for (const std::string side : {"then", "else"}) {
    const auto& branch = op.attribute<Subgraph>(side);
    const Variables operands = range_of(op.inputs(), first, ops::input_count(branch));
    first += operands.size();
    branches.push_back(op.writer().subgraph(side + "_branch", {},
                                            [&](const Variables& /*none*/) { return branch(op.graph(), operands); }));
  }
  return op.writer().add_node("If", {ops::as_scalar(op.input(0))}, {}, op.results(), std::move(branches));
}

// ONNX's body takes the index and the condition before the carries, and gives the next condition before its results.
Variables add_loop(const Export& op, const Variable& limit, const Variable& condition, const Variables& carries,
                   const GraphFunction& body) {
  const TensorTypes arguments = chained({ops::index_type(), {.dtype = boolean, .shape = {}}}, ops::types_of(carries));
  std::vector<DraftGraph> graphs;
  graphs.push_back(op.writer().subgraph("body", arguments, body));
  return op.writer().add_node("Loop", chained({limit, condition}, carries), {}, op.results(), std::move(graphs));
}

// After a loop of no steps, a runtime cannot know the sizes of the rows that it would have stacked.
Variable with_named_rows(const Variable& stacked, const Variable& trips) {
  if (!stacked.shape().has_rank()) return stacked;
  Dims row = stacked.shape().dims();
  row.erase(row.begin());
  if (Shape(row).is_static() || std::ranges::any_of(row, &Dim::is_unknown)) return stacked;
  return reshape(stacked, concatenate({reshape(trips, 1), ops::as_variable(stacked.graph(), row)}));
}

Variables write_scan(const Export& op) {
  const ops::Scan loop = ops::Scan::of(op);
  const Variable trips = ops::as_scalar(loop.trips());
  // Written now, it is not computed again in each step.
  op.writer().value_of(trips);
  Variables results = add_loop(op, trips, op.constant(boolean, 1), loop.carries, [&](const Variables& arguments) {
    const Variable index = loop.reverse ? trips - 1 - arguments[0] : arguments[0];
    Variables slices;
    for (const Variable& sequence : loop.sequences) slices.push_back(gather(sequence, index));
    return chained({arguments[1]}, ops::all_of(loop.step(rest_of(arguments, 2), slices, index)));
  });
  for (std::size_t i = loop.carries.size(); i < results.size(); ++i) {
    results[i] = with_named_rows(results[i], trips);
    if (loop.reverse) results[i] = flip(results[i], 0);
  }
  return results;
}

// The count of trips is one more carry.
Variables write_while(const Export& op) {
  const ops::While loop = ops::While::of(op);
  const auto holds = [&](const Variable& index, const Variables& carries) {
    return ops::as_scalar(
        loop.condition(op.graph(), chained(chained({index}, carries), loop.condition_invariants)).front());
  };
  const Variable zero = op.constant(int64, 0);
  return add_loop(op, {}, holds(zero, loop.carries), chained(loop.carries, {zero}), [&](const Variables& arguments) {
    const Variables carries = range_of(arguments, 2, loop.carries.size());
    const Variables next = loop.body(op.graph(), chained(chained({arguments[0]}, carries), loop.body_invariants));
    const Variable count = arguments[0] + 1;
    return chained(chained({holds(count, next)}, next), {count});
  });
}

// The runtime has a generator of its own, so only the key's shape matters.
Variable write_draws(const Export& op) {
  const DType dtype = op.result().dtype;
  if (carrier_of(dtype) != dtype && op.op().decompose) return op.decomposed().front();
  const Variable sizes = concatenate({slice(shape_of(op.input(0)), 0, -1), op.vector("shape")});
  return op.carried(op.op().onnx_name + "Like", {full(op.graph(), dtype, sizes, 0)});
}

}  // namespace

Rules control_flow_rules() {
  return {
      {"cond", write_cond},           {"random_fold", +[](const Export& op) { return op.input(0); }},
      {"random_normal", write_draws}, {"random_uniform", write_draws},
      {"scan", write_scan},           {"while_loop", write_while},
  };
}

}  // namespace dodiff::onnx_export
