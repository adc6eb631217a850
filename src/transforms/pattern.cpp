#include <algorithm>
#include <optional>
#include <utility>

#include "base/message.hpp"
#include "dodiff/edit.hpp"
#include "graph/builder.hpp"
#include "graph/inference.hpp"
#include "graph/rewire.hpp"
#include "graph/traversal.hpp"
#include "transforms/transplant.hpp"

namespace dodiff {
namespace {

bool dtypes_match(DType a, DType b) { return a == b || (is_floating(a) && is_floating(b)); }

bool attributes_match(const Attribute& a, const Attribute& b) {
  const bool are_types = a.kind() == AttributeKind::type && b.kind() == AttributeKind::type;
  return are_types ? dtypes_match(a.as<DType>(), b.as<DType>()) : a == b;
}

bool leaf_matches(const VariableData& wanted, const VariableData& found) {
  const TensorType& type = found.facts.type;
  if (!dtypes_match(wanted.facts.type.dtype, type.dtype) || provably_different(wanted.facts.type.shape, type.shape)) {
    return false;
  }
  return wanted.kind == VariableKind::placeholder ||
         (wanted.facts.value.defined() && found.facts.value.defined() &&
          identical(wanted.facts.value.cast(type.dtype), found.facts.value));
}

// A match in the making.
struct Attempt {
  Ids found;                               // for each variable of the pattern
  std::vector<std::pair<Id, Id>> pending;  // a variable of the pattern, and one of the graph
};

class Matcher {
 public:
  Matcher(const GraphData& graph, const Pattern& pattern)
      : graph_(graph), pattern_(Access::graph_of(pattern.result())), result_(pattern.result().id()) {}

  // For each variable of the pattern, the graph's, or kNoId if the pattern does not read it.
  std::optional<Ids> match_at(const NodeData& node) {
    if (node.op != pattern_.producer(result_)->op || node.output_count != 1) return std::nullopt;
    alternatives_ = {{.found = Ids(pattern_.variables.size(), kNoId), .pending = {{result_, node.first_output}}}};
    while (!alternatives_.empty()) {
      Attempt attempt = std::move(alternatives_.back());
      alternatives_.pop_back();
      bool fits = true;
      while (fits && !attempt.pending.empty()) fits = advance(attempt);
      if (fits) return std::move(attempt.found);
    }
    return std::nullopt;
  }

 private:
  bool advance(Attempt& attempt) {
    const auto [wanted, found] = attempt.pending.back();
    attempt.pending.pop_back();
    if (attempt.found[wanted] != kNoId) return attempt.found[wanted] == found;
    const NodeData* model = pattern_.producer(wanted);
    if (model == nullptr) {
      attempt.found[wanted] = found;
      return leaf_matches(pattern_.variables[wanted], graph_.variables[found]);
    }
    const NodeData* node = graph_.producer(found);
    if (node == nullptr || node->op != model->op || node->inputs.size() != model->inputs.size() ||
        node->output_count != model->output_count || found - node->first_output != wanted - model->first_output ||
        !std::ranges::equal(model->attributes, node->attributes, attributes_match)) {
      return false;
    }
    for (Id i = 0; i < model->output_count; ++i) attempt.found[model->first_output + i] = node->first_output + i;
    if (node->op->has(Trait::commutative)) {
      alternatives_.push_back(attempt);
      for (const Id i : {0, 1}) alternatives_.back().pending.emplace_back(model->inputs[i], node->inputs[1 - i]);
    }
    for (std::size_t i = 0; i < node->inputs.size(); ++i)
      attempt.pending.emplace_back(model->inputs[i], node->inputs[i]);
    return true;
  }

  const GraphData& graph_;
  const GraphData& pattern_;
  Id result_;
  std::vector<Attempt> alternatives_;
};

struct Occurrence {
  Match match;
  Ids interior;  // the matched variables other than the arguments and the result
};

std::vector<Occurrence> occurrences(GraphData& graph, const Pattern& pattern) {
  Matcher matcher(graph, pattern);
  std::vector<Occurrence> all;
  for (const Id node : all_nodes(graph)) {
    std::optional<Ids> found = matcher.match_at(graph.nodes[node]);
    if (!found) continue;
    const auto take = [&](const Variable& wanted) {
      return Access::variable(graph, std::exchange((*found)[wanted.id()], kNoId));
    };
    Match match{.arguments = {}, .result = take(pattern.result())};
    for (const Variable& argument : pattern.arguments()) match.arguments.push_back(take(argument));
    std::erase(*found, kNoId);
    all.push_back({.match = std::move(match), .interior = std::move(*found)});
  }
  return all;
}

}  // namespace

Pattern::Pattern(std::size_t argument_count, const PatternFunction& expression)
    : Pattern(TensorTypes(argument_count, {.dtype = float64, .shape = Shape::unknown_rank()}), expression) {}

Pattern::Pattern(const std::vector<TensorType>& argument_types, const PatternFunction& expression) {
  if (argument_types.empty()) fail("a pattern needs at least one argument");
  const Graph graph;
  for (const TensorType& type : argument_types) arguments_.push_back(graph.placeholder("", type.dtype, type.shape));
  result_ = expression(arguments_);
  if (!result_.defined() || result_.graph() != graph || result_.kind() != VariableKind::result ||
      result_.node().outputs().size() != 1) {
    fail("a pattern must end in a node with one result, computed from its arguments");
  }
  const Variables read = dependencies({result_});
  for (std::size_t i = 0; i < arguments_.size(); ++i) {
    if (!contains(read, arguments_[i])) fail("the pattern does not read its argument {}", i);
  }
}

std::vector<Match> find_pattern(const Graph& graph, const Pattern& pattern) {
  std::vector<Match> matches;
  for (Occurrence& occurrence : occurrences(Access::data(graph), pattern))
    matches.push_back(std::move(occurrence.match));
  return matches;
}

std::size_t replace_pattern(const Graph& graph, const Pattern& pattern, const PatternFunction& replacement) try {
  GraphData& data = Access::data(graph);
  require_editable(data);
  Transaction transaction(data);
  const auto first_new = static_cast<Id>(data.variables.size());
  std::vector<bool> replaced(first_new);
  std::vector<bool> interior(first_new);
  std::vector<Transplant> transplants;
  for (const Occurrence& occurrence : occurrences(data, pattern)) {
    if (std::ranges::any_of(occurrence.interior, [&](Id variable) { return replaced[variable]; })) continue;
    const Variable computed = replacement(occurrence.match.arguments);
    if (!computed.defined()) continue;
    transplants.push_back(transplant_for(data, occurrence.match.result, computed, first_new));
    replaced[occurrence.match.result.id()] = true;
    for (const Id variable : occurrence.interior) interior[variable] = true;
  }
  const std::size_t count = transplants.size();
  transaction.keep(perform_transplants(data, std::move(transplants)));
  erase_unread(data, interior);
  return count;
} catch (const Error&) {
  rethrow_within("replace_pattern");
}

}  // namespace dodiff
