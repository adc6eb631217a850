#include "ops/control/nested.hpp"

#include <algorithm>

#include "ops/control/branches.hpp"
#include "ops/control/loops.hpp"

namespace dodiff::ops {

std::vector<Nested> nested_of(const NodeData& node) {
  if (!node.is_any_of(builtin::cond, builtin::counted_block, builtin::scan, builtin::while_loop)) return {};
  const OpContext op = node.context();
  const bool is_loop = node.is_any_of(builtin::scan, builtin::while_loop);
  std::size_t carries = node.is(builtin::while_loop) ? node.output_count - 1 : 0;
  std::size_t slices = 0;
  if (node.is(builtin::scan)) {
    carries = count_attribute(op, "carries", node.operand_count);
    slices = count_attribute(op, "sequences", node.operand_count);
  }
  // Each subgraph's invariants follow those of the one before.
  const Ids shared = is_loop ? chained({kNoId}, range_of(node.inputs, 0, carries + slices)) : Ids();
  std::size_t next = is_loop ? carries + slices : 1;
  const auto take = [&](std::string_view name) {
    const auto& subgraph = op.attribute<Subgraph>(name);
    const std::size_t invariants = input_count(subgraph) - shared.size();
    next += invariants;
    return Nested{.subgraph = subgraph,
                  .operands = chained(shared, range_of(node.inputs, next - invariants, invariants)),
                  .carries = carries,
                  .first_invariant = shared.size()};
  };
  if (node.is(builtin::cond)) return {take("then"), take("else")};
  if (node.is(builtin::while_loop)) return {take("body"), take("condition")};
  return {take("body")};
}

Variables rebuild_nested(Replay& replay, const NodeData& node, const NestedFunction& function) {
  const std::vector<Nested> nested = nested_of(node);
  const std::vector<Attribute> attributes = replay.attributes(node);
  const Variables operands = replay[node.operands()];
  const BuildContext op({*node.op, attributes}, Access::graph(replay.target()), operands);
  const auto run = [&](std::size_t which, const Variables& varying) {
    return function(which, chained(varying, replay[rest_of(nested[which].operands, varying.size())]));
  };
  Variables results;
  if (node.is(builtin::cond)) {
    results = add_cond(op.input(0), [&] { return run(0, {}); }, [&] { return run(1, {}); });
  } else if (node.is(builtin::counted_block)) {
    results = counted_block(op.input(0), [&] { return run(0, {}); });
  } else if (node.is(builtin::scan)) {
    const auto step = [&](const Variables& carries, const Variables& slices, const Variable& index) {
      return split_results(run(0, chained(chained({index}, carries), slices)), carries.size());
    };
    results = all_of(Scan::of(op).with_body(step).add());
  } else {
    const auto part = [&](std::size_t which) {
      return
          [&, which](const Variables& carries, const Variable& index) { return run(which, chained({index}, carries)); };
    };
    results = While::of(op).with_functions(part(1), part(0)).add();
  }
  replay.bind_outputs(node, results);
  return results;
}

bool only_reshapes(const NodeData& node) {
  if (!node.is(builtin::transpose))
    return node.is_any_of(builtin::reshape, builtin::expand_dims, builtin::squeeze, builtin::identity);
  const Sizes axes = literal(node.context().attribute("axes")).value_or(Sizes());
  return !axes.empty() && axes == iota(std::ssize(axes));
}

bool is_scatter(const NodeData& node) {
  return node.is_any_of(builtin::scatter, builtin::scatter_elements, builtin::scatter_add,
                        builtin::scatter_add_elements);
}

}  // namespace dodiff::ops
