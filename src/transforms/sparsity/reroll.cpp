#include "transforms/sparsity/reroll.hpp"

#include <algorithm>
#include <cstring>

#include "base/sizes.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "transforms/batch.hpp"
#include "transforms/rule_scope.hpp"
#include "transforms/sparsity/detection.hpp"
#include "transforms/sparsity/reroll_plan.hpp"

// Builds the nodes of a RerollPlan.
namespace dodiff::sparsity {
namespace {

Variable in_shape(const Variable& x, const Sizes& sizes) { return x.shape() == Shape(sizes) ? x : reshape(x, sizes); }
Variable flattened(const Variable& x) { return in_shape(x, {x.shape().element_count().size()}); }

// The elements of the variables as one vector.
Variable laid_out(const Variables& variables) {
  if (variables.size() == 1) return flattened(variables.front());
  const auto value_of = [](const Variable& variable) -> const Tensor& { return Access::data(variable).facts.value; };
  if (std::ranges::all_of(variables, &Tensor::defined, value_of)) {
    const Tensor all = Tensor::empty(variables.front().dtype(), {element_total(variables)});
    auto* next = static_cast<std::byte*>(all.bytes());
    for (const Variable& variable : variables) {
      const Tensor& value = value_of(variable);
      next = std::copy_n(static_cast<const std::byte*>(value.bytes()), value.byte_count(), next);
    }
    return variables.front().graph().constant(all);
  }
  Variables parts;
  parts.reserve(variables.size());
  for (const Variable& variable : variables) parts.push_back(flattened(variable));
  return concatenate(parts);
}

// The elements at these positions of the last axis. Evenly spaced ones are a slice, which costs no copy.
Variable taken(const Variable& x, const Sizes& positions) {
  const std::int64_t count = std::ssize(positions);
  const std::int64_t step = count > 1 ? positions[1] - positions[0] : 1;
  const auto is_uneven = [&](std::int64_t a, std::int64_t b) { return b - a != step; };
  if (count == 0 || step <= 0 || std::ranges::adjacent_find(positions, is_uneven) != positions.end()) {
    return gather(x, x.graph().constant(Tensor({count}, positions)), x.rank() - 1);
  }
  return x.shape()[-1] == count ? x : slice(x, positions.front(), positions.back() + 1, x.rank() - 1, step);
}

void serve_reads(Pack& pack, const Variable& vector) {
  Sizes pooled;
  const auto is_pooled = [&](const Sizes& elements) {
    return pack.reads.size() > kMostSeparateReads && 2 * std::ssize(elements) < pack.size;
  };
  for (auto& [elements, read] : pack.reads) {
    if (is_pooled(elements)) {
      pooled.insert(pooled.end(), elements.begin(), elements.end());
    } else {
      read = taken(vector, elements);
    }
  }
  Variable pool;
  std::int64_t first = 0;
  for (auto& [elements, read] : pack.reads) {
    if (!is_pooled(elements)) continue;
    if (!pool.defined()) pool = taken(vector, pooled);
    read = slice(pool, first, first + std::ssize(elements));
    first += std::ssize(elements);
  }
}

Variable vector_of(const Supply& supply) { return supply.read != nullptr ? *supply.read : laid_out(supply.outside); }

// Each member's supplied elements, as a row of a matrix.
Variable supplied_rows(const Group& group) {
  Variables parts;
  for (const Supply& supply : group.supplies) {
    const Variable vector = supply.is_subtracted ? negative(vector_of(supply)) : vector_of(supply);
    const std::int64_t rows = supply.is_shared ? 1 : group.members;
    const std::int64_t each = vector.shape()[0].size() / rows;
    const Variable part = reshape(vector, {rows, each});
    parts.push_back(rows == group.members ? part : broadcast_to(part, {group.members, each}));
  }
  return parts.size() == 1 ? parts.front() : concatenate(parts, 1);
}

Variables batched_op(const Group& group) {
  GraphData& graph = *group.node.graph;
  const NodeData& node = graph.nodes[group.node.id];
  std::vector<Batched> operands;
  Variables shared;
  for (std::size_t i = 0; i < group.supplies.size(); ++i) {
    const Supply& supply = group.supplies[i];
    Sizes sizes = graph.type(node.inputs[i]).shape.sizes();
    if (!supply.is_shared) sizes.insert(sizes.begin(), group.members);
    shared.push_back(supply.outside.size() == 1 ? supply.outside.front() : in_shape(vector_of(supply), sizes));
    // Two operands that are one variable stay so.
    const bool repeats = i > 0 && node.inputs[i] == node.inputs[i - 1] && supply.read != nullptr;
    operands.emplace_back(repeats ? operands.back().variable : shared.back(), !supply.is_shared);
  }
  const auto apply = [&](Variables inputs) {
    for (std::size_t i = 1; i < inputs.size(); ++i) {
      if (operands[i].variable.is_same(operands[i - 1].variable)) inputs[i] = inputs[i - 1];
    }
    return build_outputs(graph, *node.op, inputs, node.attributes);
  };
  if (group.members == 1) return apply(shared);
  const Batch batch(arange(Access::graph(graph), group.members));
  Variables results;
  for (const Batched& result : batch.map(apply, operands)) results.push_back(batch.spread(result));
  return results;
}

Variables results_of(const Group& group) {
  if (group.kind == Group::Kind::op) return batched_op(group);
  const Variable rows = supplied_rows(group);
  if (group.kind == Group::Kind::join) return {taken(rows, group.order)};
  const Dim each = group.node.graph->type(group.node.graph->nodes[group.node.id].first_output).shape.element_count();
  const std::int64_t terms = rows.shape()[1].size() / std::max<std::int64_t>(each.size(), 1);
  return {sum(reshape(rows, {group.members, terms, each}), 1)};
}

}  // namespace

std::optional<Rerolled> reroll(const Variables& ys, const Variables& xs) {
  std::optional<RerollPlan> plan = plan_reroll(ys, xs);
  if (!plan) return std::nullopt;
  // Even constants are joined by nodes here, so that the result can be differentiated with respect to them.
  Variables parts;
  parts.reserve(xs.size());
  for (const Variable& x : xs) parts.push_back(flattened(x));
  const Variable x = parts.size() == 1 ? identity(parts.front()) : concatenate(parts);
  serve_reads(plan->packs.front(), x);
  for (const Group& group : std::span(plan->groups).first(plan->groups.size() - 1)) {
    const RuleScope scope(group.node, RuleScope::Kind::stand_in);
    std::size_t next = group.first_pack;
    for (const Variable& result : results_of(group)) {
      Pack& pack = plan->packs[next++];
      serve_reads(pack, in_shape(result, {pack.size}));
    }
  }
  return Rerolled{.y = flattened(results_of(plan->groups.back()).front()), .x = x};
}

}  // namespace dodiff::sparsity
