#include "graph/facts_pool.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/inference_observer.hpp"

namespace dodiff {

// Each table has one entry for each hash, and a new entry replaces the old one.
struct FactsPool {
  static constexpr int kSlotBits = 6;
  static constexpr std::size_t kMostOperands = 3;
  template <class Entry>
  using Table = std::array<Entry, std::size_t{1} << kSlotBits>;

  // It owns the operands' facts, so that no others can take their addresses.
  struct Inference {
    const OpDef* op = nullptr;
    std::array<Shared<Facts>, kMostOperands> operands{};
    Shared<Facts> result{};
  };

  Table<Shared<Facts>> types;
  Table<Shared<Facts>> literals;
  Table<Inference> inferences;
};

namespace {

std::uint64_t mixed(std::uint64_t hash, std::uint64_t part) {
  return (std::rotl(hash, 23) ^ part) * 0x9e3779b97f4a7c15U;
}
std::size_t slot_of(std::uint64_t hash) { return mixed(hash, 0) >> (64 - FactsPool::kSlotBits); }

bool is_literal(const Facts& facts) { return facts.value.defined() && facts.value.rank() == 0; }
// The pool must not keep a tensor of any size alive.
bool may_be_pooled(const Facts& facts) { return !facts.value.defined() || is_literal(facts); }

std::size_t slot_of(const Facts& facts) {
  std::uint64_t hash = mixed(0, static_cast<std::uint64_t>(facts.type.dtype));
  if (facts.value.defined()) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, facts.value.bytes(), facts.value.byte_count());
    hash = mixed(hash, bits);
  } else if (facts.type.shape.has_rank()) {
    for (const Dim dim : facts.type.shape.dims()) hash = mixed(hash, std::bit_cast<std::uint64_t>(dim));
  }
  return slot_of(hash);
}

// Null if the node is not of the simple kind whose results are remembered.
FactsPool::Inference* inference_for(GraphData& graph, const NodeData& node) {
  if (!graph.facts_pool || !node.attributes.empty() || node.inputs.size() > FactsPool::kMostOperands) return nullptr;
  std::uint64_t hash = mixed(0, reinterpret_cast<std::uintptr_t>(node.op));
  for (const Id input : node.inputs) {
    const Facts& facts = graph.variables[input].facts;
    if (!may_be_pooled(facts)) return nullptr;
    hash = mixed(hash, reinterpret_cast<std::uintptr_t>(&facts));
  }
  return &graph.facts_pool->inferences[slot_of(hash)];
}

const Facts* operand_facts(const GraphData& graph, const NodeData& node, std::size_t index) {
  return index < node.inputs.size() ? &graph.variables[node.inputs[index]].facts : nullptr;
}

}  // namespace

bool same_facts(const Facts& a, const Facts& b) {
  if (&a == &b) return true;
  if (a.type != b.type || a.contents != b.contents || a.value.defined() != b.value.defined()) return false;
  return !a.value.defined() || a.value.bytes() == b.value.bytes() || (is_literal(a) && identical(a.value, b.value));
}

Shared<Facts> pooled(GraphData& graph, Facts facts) {
  // A small graph would not repay the tables.
  constexpr std::size_t kFewestVariables = 32;
  if (graph.variables.size() < kFewestVariables || !may_be_pooled(facts)) return Shared(std::move(facts));
  if (!graph.facts_pool) graph.facts_pool = std::make_shared<FactsPool>();
  Shared<Facts>& entry = (facts.value.defined() ? graph.facts_pool->literals : graph.facts_pool->types)[slot_of(facts)];
  if (entry.get() == nullptr || !same_facts(*entry, facts)) entry = Shared(std::move(facts));
  return entry;
}

Shared<Facts> recalled_result(GraphData& graph, const NodeData& node) {
  const FactsPool::Inference* const known = inference_for(graph, node);
  if (known == nullptr || known->op != node.op || !InferenceObserver::has_seen(graph)) return {};
  for (std::size_t i = 0; i < known->operands.size(); ++i) {
    if (known->operands[i].get() != operand_facts(graph, node, i)) return {};
  }
  return known->result;
}

void remember_result(GraphData& graph, const NodeData& node) {
  FactsPool::Inference* const entry = node.output_count == 1 ? inference_for(graph, node) : nullptr;
  if (entry == nullptr) return;
  *entry = {.op = node.op, .result = graph.variables[node.first_output].shared_facts()};
  for (std::size_t i = 0; i < node.inputs.size(); ++i)
    entry->operands[i] = graph.variables[node.inputs[i]].shared_facts();
}

}  // namespace dodiff
