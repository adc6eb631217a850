#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/random.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/inference.hpp"
#include "graph/keyed_streams.hpp"
#include "graph/name_index.hpp"
#include "graph/nested_nodes.hpp"
#include "graph/random_state.hpp"
#include "graph/reserved_names.hpp"
#include "graph/traversal.hpp"
#include "ops/support/all_or_nothing.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/size.hpp"

// Keys that a program gives in place of the graph's random state.
namespace dodiff {
namespace {

void expect_key(const Variable& key) {
  if (key.dtype() != int64 || !provably_equal(key.shape(), Shape{2}))
    fail("the key {} must be an int64[2]. For several keys, use vmap", key);
}

bool has_unkeyed_stream(const NodeData& node) {
  if (!node.op->has(Trait::random) && !node.is(builtin::dropout_layer)) return false;
  const OpContext op = node.context();
  return op.attribute("stream").kind() == AttributeKind::integer && !is_keyed(op.attribute<std::int64_t>("stream"));
}

// Copies a node, and moves its streams among the keyed ones, clear of those that KeyScope gives out.
// NOLINTNEXTLINE(misc-no-recursion): as deep as subgraphs nest
void copy_with_keyed_streams(Replay& replay, Id id) {
  const NodeData& node = replay.source().nodes[id];
  std::vector<Attribute> attributes = replay.attributes(node);
  if (has_unkeyed_stream(node)) {
    constexpr std::int64_t kOffset = kFirstKeyedStream / 2;
    Attribute& stream = attributes[attribute_index(*node.op, "stream")];
    stream = kFirstKeyedStream + kOffset + (stream.as<std::int64_t>() % kOffset);
  } else if (holds_node(node, has_unkeyed_stream)) {
    for (Attribute& attribute : attributes) {
      if (attribute.kind() == AttributeKind::subgraph)
        attribute = edited_copy(attribute.as<Subgraph>(), copy_with_keyed_streams);
    }
  }
  replay.copy_node(id, replay[node.operands()], std::move(attributes));
}

Variables copies_with_key(const Variable& key, const Variables& variables) {
  GraphData& graph = Access::graph_of(key).outermost();
  const Ids outputs = ids_in(graph, variables);
  const Id state = find_variable(graph, kRandomStateName);
  if (state == kNoId) return variables;
  Replay replay(graph, graph.innermost());
  replay.bind(state, key);
  for (const Id node : nodes_needed(graph, outputs)) {
    if (std::ranges::any_of(graph.nodes[node].inputs, [&](Id input) { return replay.is_bound(input); }))
      copy_with_keyed_streams(replay, node);
  }
  return replay[outputs];
}

}  // namespace

Tensor random_key(std::uint64_t seed) { return {{2}, Sizes{static_cast<std::int64_t>(seed), 0}}; }

Variable random_key(const Input& seeds) {
  return ops::all_or_nothing("random_key", seeds.graph(), [&] {
    const Variable words = ops::as_int64(seeds);
    return stack({words, zeros_like(words)}, -1);
  });
}

Variable fold_key(const Input& key, const Operand& index) {
  return ops::all_or_nothing("fold_key", key.graph(), [&] {
    expect_key(key);
    if (!index.variable().defined()) return ops::apply_operands("random_fold", {key, index});
    const Variable indices = ops::as_int64(index.variable());
    if (indices.rank() == 0) return apply_op("random_fold", {key, indices});
    const Variable keys = broadcast_to(key, integers_of(ops::axis_sizes(indices) | ops::SizeList{2}));
    return apply_op("random_fold", {keys, indices});
  });
}

Variable split_key(const Input& key, const Integers& count) {
  return ops::all_or_nothing("split_key", key.graph(), [&] {
    expect_key(key);
    return fold_key(key, arange(key.graph(), count));
  });
}

Variables with_key(const Input& key, const std::function<Variables()>& function) {
  try {
    expect_key(key);
  } catch (const Error&) {
    rethrow_within("with_key");
  }
  const KeyScope scope(key);
  return function();
}

Variable with_key(const Input& key, const std::function<Variable()>& function) {
  return with_key(key, std::function<Variables()>([&] { return Variables{function()}; })).front();
}

Variables rekeyed(const Input& key, const Variables& variables) {
  return ops::all_or_nothing("rekeyed", key.graph(), [&] {
    expect_key(key);
    return copies_with_key(key, variables);
  });
}

}  // namespace dodiff
