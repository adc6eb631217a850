// Loops and branches, which become jumps.
#include <algorithm>

#include "base/sizes.hpp"
#include "compiler/passes/passes.hpp"
#include "compiler/tuning.hpp"
#include "compiler/unroll/unroller.hpp"
#include "ops/control/loops.hpp"

namespace dodiff::compiler {
namespace {

using codegen::Opcode;
using codegen::Value;
using codegen::Values;

std::vector<Facts> facts_of_inputs(const GraphData& graph, const NodeData& node, std::size_t first, std::size_t count) {
  std::vector<Facts> facts;
  facts.reserve(count);
  for (std::size_t i = first; i < first + count; ++i) facts.push_back(graph.variables[node.inputs[i]].facts);
  return facts;
}

// What is known of a loop body's index and carries.
std::vector<Facts> facts_of_carries(const GraphData& graph, const NodeData& node, std::size_t carries) {
  std::vector<Facts> facts{{.type = ops::index_type()}};
  for (std::size_t i = 0; i < carries; ++i) facts.push_back({.type = graph.type(node.inputs[i])});
  return facts;
}

SubgraphData lowered(const Subgraph& subgraph, const std::vector<Facts>& inputs) {
  SubgraphData function = specialize(Access::data(subgraph), inputs);
  lower(function);
  return function;
}

// Whether a body's result is better kept in memory: it is large, or a scatter may change it in place.
bool is_table(const SubgraphData& body, std::size_t output, std::int64_t count) {
  const NodeData* const writer = body.graph->producer(body.outputs[output]);
  if (count > tuning::kMostUnrolledElements) return true;
  if (writer == nullptr || count < 2) return false;
  if (is_scatter(*writer)) return !body.graph->variables[writer->inputs[1]].facts.value.defined();
  return is_control(*writer) && count > tuning::kMostInlineElements;
}

// Refuses at once, before a body is lowered, a loop that computes a large carry anew.
void require_indexed_carries(const GraphData& graph, const NodeData& node, const Subgraph& body, std::size_t carries) {
  const SubgraphData& data = Access::data(body);
  for (std::size_t i = 0; i < carries; ++i) {
    const NodeData* const writer = data.graph->producer(data.outputs[i]);
    const bool is_large = graph.type(node.inputs[i]).shape.element_count().size() > tuning::kMostUnrolledElements;
    if (is_large && writer != nullptr && (writer->op->loop || writer->op->has(Trait::tiled))) throw CannotUnroll();
  }
}

void require_type(const Array& array, DType dtype, const Sizes& sizes) {
  if (array.dtype != dtype || array.sizes != sizes) throw CannotUnroll();
}

}  // namespace

// A loop's index and carries. A small carry is a phi for each element, and a table has memory that the body changes.
class Unroller::Carries {
 public:
  Carries(Unroller& unroller, Site& site, const SubgraphData& body, std::size_t count, Value first_index)
      : unroller_(unroller) {
    Values initial{first_index};
    for (std::size_t i = 0; i < count; ++i) {
      Array start = handed_over(site, i, site.inputs);
      if (is_table(body, i, start.count())) {
        now_.push_back(unroller.arrays_.own(start, [&] { return unroller.room_for(site, i); }));
      } else {
        now_.push_back({.dtype = start.dtype, .sizes = start.sizes});
        append_elements(start, initial);
      }
    }
    const Values phis = unroller.code_.begin_loop(initial);
    index_ = phis.front();
    auto phi = phis.begin() + 1;
    for (Array& carry : now_) {
      for (std::int64_t i = 0; !carry.memory && i < carry.count(); ++i)
        carry.elements.push_back(unroller.typed_.of(*phi++, carry.dtype));
    }
  }

  Value index() const { return index_; }
  const std::vector<Array>& present() const { return now_; }

  // The first arguments of a body, or of a condition, which must not change them.
  std::vector<Array> arguments(Array::Right right) const {
    std::vector<Array> all{{.dtype = int64, .elements = {unroller_.typed_.of(index_, int64)}}};
    for (const Array& carry : now_) all.emplace_back(carry).right = right;
    return all;
  }

  // Brings the body's results to where the next iteration reads them, and returns the values for the phis.
  Values advance(std::vector<Array>& results, Value next_index) {
    Values next{next_index};
    for (std::size_t i = 0; i < now_.size(); ++i) {
      require_type(results[i], now_[i].dtype, now_[i].sizes);
      if (!now_[i].memory) {
        append_elements(results[i], next);
        results[i] = {.dtype = now_[i].dtype, .sizes = now_[i].sizes, .elements = std::move(results[i].elements)};
      } else if (results[i].memory != now_[i].memory) {
        // This refuses a large carry that the body has not changed in place.
        unroller_.arrays_.elements(results[i]);
      }
    }
    for (std::size_t i = 0; i < now_.size(); ++i) {
      if (!now_[i].memory) continue;
      unroller_.arrays_.copy(results[i], now_[i]);
      results[i] = now_[i];
    }
    return next;
  }

 private:
  void append_elements(Array& array, Values& values) {
    for (const Register& element : unroller_.arrays_.elements(array))
      values.push_back(unroller_.typed_.settled(element));
  }

  Unroller& unroller_;
  Value index_ = codegen::kNone;
  std::vector<Array> now_;
};

// The last inputs of a loop's subgraph. They are loaded, and stored for a gather, before the loop and not inside it.
std::vector<Array> Unroller::invariants(Site& site, const SubgraphData& body, std::size_t first, std::size_t count) {
  std::vector<bool> is_indexed(body.graph->variables.size());
  for (const Id id : body.order) {
    if (is_gather(body.graph->nodes[id])) is_indexed[body.graph->nodes[id].inputs[0]] = true;
  }
  std::vector<Array> all;
  for (std::size_t i = 0; i < count; ++i) {
    Array& input = *site.inputs[first + i];
    if (input.count() <= tuning::kMostInlineElements) arrays_.elements(input);
    if (input.is_small() && is_indexed[body.inputs[body.inputs.size() - count + i]]) arrays_.place_densely(input);
    if (all.emplace_back(input).right == Array::Right::owned) all.back().right = Array::Right::borrowed;
  }
  return all;
}

std::vector<Array> Unroller::add_scan(Site& site) {
  const OpContext op = site.node.context();
  const auto carries = static_cast<std::size_t>(op.attribute<std::int64_t>("carries"));
  const auto sequences = static_cast<std::size_t>(op.attribute<std::int64_t>("sequences"));
  const std::size_t others = site.inputs.size() - carries - sequences;
  const std::int64_t length =
      sequences > 0 ? site.inputs[carries]->sizes.front() : op.attribute<Sizes>("length").front();
  if (length == 0) throw CannotUnroll();
  require_indexed_carries(site.graph, site.node, op.attribute<Subgraph>("body"), carries);
  std::vector<Facts> facts = facts_of_carries(site.graph, site.node, carries);
  for (Array* sequence : std::span(site.inputs).subspan(carries, sequences)) {
    facts.push_back({.type = {.dtype = sequence->dtype, .shape = ops::rest_of(sequence->sizes, 1)}});
    arrays_.place(*sequence);
  }
  const SubgraphData body =
      lowered(op.attribute<Subgraph>("body"),
              ops::chained(facts, facts_of_inputs(site.graph, site.node, carries + sequences, others)));
  const std::vector<Array> outer = invariants(site, body, carries + sequences, others);
  std::vector<Array> stacks;
  for (std::size_t output = carries; output < site.node.output_count; ++output)
    stacks.push_back(room_for(site, output));

  const bool reverse = op.attribute<bool>("reverse");
  const Value end = open_.size() == 1 && open_length_ != codegen::kNone ? open_length_ : code_.integer(length);
  Carries loop(*this, site, body, carries,
               reverse ? code_.binary(Opcode::add, end, code_.integer(-1)) : code_.integer(0));
  const auto slice_of = [&](const Array& whole) {
    Array slice{.dtype = whole.dtype,
                .sizes = ops::rest_of(whole.sizes, 1),
                .memory = {{.start = whole.memory->start, .strides = ops::rest_of(whole.memory->strides, 1)}},
                .right = whole.right == Array::Right::fixed ? Array::Right::fixed : Array::Right::borrowed};
    Value& index = slice.memory->start.index;
    const Value distance = code_.binary(Opcode::multiply, loop.index(), code_.integer(whole.memory->strides.front()));
    index = index == codegen::kNone ? distance : code_.binary(Opcode::add, index, distance);
    return slice;
  };
  std::vector<Array> arguments = loop.arguments(Array::Right::owned);
  for (Array* sequence : std::span(site.inputs).subspan(carries, sequences)) arguments.push_back(slice_of(*sequence));
  std::vector<Array> results = run(body, ops::chained(std::move(arguments), outer));
  for (std::size_t i = 0; i < stacks.size(); ++i) {
    const Array slice = slice_of(stacks[i]);
    require_type(results[carries + i], slice.dtype, slice.sizes);
    arrays_.copy(results[carries + i], slice);
  }
  const Value next_index = code_.binary(Opcode::add, loop.index(), code_.integer(reverse ? -1 : 1));
  const Values next = loop.advance(results, next_index);
  code_.exit_unless(code_.binary(Opcode::not_equal, next_index, reverse ? code_.integer(-1) : end));
  code_.end_loop(next);
  results.resize(carries);
  return ops::chained(std::move(results), stacks);
}

std::vector<Array> Unroller::add_while(Site& site) {
  const OpContext op = site.node.context();
  const std::size_t carries = site.node.output_count - 1;
  require_indexed_carries(site.graph, site.node, op.attribute<Subgraph>("body"), carries);
  const std::size_t for_body = ops::input_count(op.attribute<Subgraph>("body")) - 1 - carries;
  const std::size_t for_test = site.inputs.size() - carries - for_body;
  const auto subgraph = [&](std::string_view name, std::size_t first, std::size_t count) {
    return lowered(op.attribute<Subgraph>(name), ops::chained(facts_of_carries(site.graph, site.node, carries),
                                                              facts_of_inputs(site.graph, site.node, first, count)));
  };
  const SubgraphData body = subgraph("body", carries, for_body);
  const SubgraphData test = subgraph("condition", carries + for_body, for_test);
  const std::vector<Array> body_invariants = invariants(site, body, carries, for_body);
  const std::vector<Array> test_invariants = invariants(site, test, carries + for_body, for_test);

  Carries loop(*this, site, body, carries, code_.integer(0));
  Array verdict = run(test, ops::chained(loop.arguments(Array::Right::borrowed), test_invariants)).front();
  if (verdict.count() != 1) throw CannotUnroll();
  code_.exit_unless(arrays_.elements(verdict).front().value());
  std::vector<Array> results = run(body, ops::chained(loop.arguments(Array::Right::owned), body_invariants));
  code_.end_loop(loop.advance(results, code_.binary(Opcode::add, loop.index(), code_.integer(1))));
  return ops::chained(loop.present(), {{.dtype = int64, .elements = {typed_.of(loop.index(), int64)}}});
}

// A result is a phi for each element, unless the first branch leaves it in memory that it owns. The second branch then
// puts its own result there.
std::vector<Array> Unroller::add_cond(Site& site) {
  const OpContext op = site.node.context();
  const auto run_branch = [&](const Subgraph& branch, std::size_t first) {
    const std::size_t count = ops::input_count(branch);
    std::vector<Array> arguments;
    arguments.reserve(count);
    for (std::size_t i = first; i < first + count; ++i)
      arguments.push_back(handed_over(site, i, std::span(site.inputs).subspan(first, count)));
    std::vector<Array> results =
        run(lowered(branch, facts_of_inputs(site.graph, site.node, first, count)), std::move(arguments));
    for (std::size_t i = 0; i < results.size(); ++i)
      require_type(results[i], site.output_type(i).dtype, site.output_type(i).shape.sizes());
    return results;
  };
  const auto append = [&](Array& array, Values& values) {
    for (const Register& element : arrays_.elements(array)) values.push_back(typed_.settled(element));
  };
  if (site.inputs[0]->count() != 1) throw CannotUnroll();
  code_.begin_if(arrays_.elements(*site.inputs[0]).front().value());
  const auto& first = op.attribute<Subgraph>("then");
  std::vector<Array> results = run_branch(first, 1);
  Values values;
  for (std::size_t i = 0; i < results.size(); ++i) {
    Array& result = results[i];
    const bool is_in_place = result.right == Array::Right::owned && result.is_dense() && result.count() > 1 &&
                             std::ranges::count(site.inputs, result.memory, &Array::memory) > 0;
    if (is_in_place || !result.is_small()) {
      if (!is_in_place) result.right = Array::Right::borrowed;
      result = arrays_.own(result, [&] { return room_for(site, i); });
    } else {
      append(result, values);
      result = {.dtype = result.dtype, .sizes = result.sizes};
    }
  }
  code_.begin_else(values);

  std::vector<Array> others = run_branch(op.attribute<Subgraph>("else"), 1 + ops::input_count(first));
  values.clear();
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!results[i].memory) {
      append(others[i], values);
    } else if (others[i].memory != results[i].memory &&
               std::ranges::count(site.inputs, results[i].memory, &Array::memory) > 0) {
      // Another result may still lie in that memory, so all are loaded before any is stored.
      if (!results[i].is_small()) throw CannotUnroll();
      arrays_.elements(others[i]);
    }
  }
  // Large results go first, as they are copied from memory that a small one may replace.
  for (const bool small : {false, true}) {
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (results[i].memory && results[i].is_small() == small) arrays_.copy(others[i], results[i]);
    }
  }
  const Values phis = code_.end_if(values);
  auto phi = phis.begin();
  for (Array& result : results) {
    for (std::int64_t i = 0; !result.memory && i < result.count(); ++i)
      result.elements.push_back(typed_.of(*phi++, result.dtype));
  }
  return results;
}

}  // namespace dodiff::compiler
