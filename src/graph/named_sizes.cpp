#include "graph/named_sizes.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/dim_expression.hpp"
#include "base/message.hpp"
#include "graph/builder.hpp"

namespace dodiff {
namespace {

// Every variable here is int64[1].
class SizeBuilder {
 public:
  SizeBuilder(GraphData& graph, const Variables& nearby) : graph_(graph), nearby_(nearby) {}

  Variable size(Dim dim) const {
    if (dim.is_static()) return add_constant(graph_, Tensor({1}, Sizes{dim.size()}));
    if (dim.is_unknown()) fail("a size that is unknown cannot be written out; use shape_of or size_at");
    if (Variable found = read_nearby(dim); found.defined()) return found;
    Variable total;
    for (const DimTerm& term : terms_of(dim)) {
      Variable value = term.coefficient == 1 && !term.atoms.empty() ? Variable() : size(term.coefficient);
      for (const Dim factor : term.atoms)
        value = value.defined() ? apply_op("multiply", {value, atom(factor)}) : atom(factor);
      total = total.defined() ? apply_op("add", {total, value}) : value;
    }
    return total;
  }

 private:
  Variable atom(Dim dim) const {
    if (Variable found = read_nearby(dim); found.defined()) return found;
    const DimAtom parts = atom_of(dim);
    if (parts.kind == DimAtom::Kind::name) return read_anywhere(dim);
    Variable result = size(parts.operands.front());
    for (const Dim operand : std::span(parts.operands).subspan(1)) {
      result = parts.kind == DimAtom::Kind::quotient
                   ? apply_op("floor_divide", {result, size(operand)})
                   : apply_op("where", {apply_op("equal", {result, size(1)}), size(operand), result});
    }
    return result;
  }

  static Variable read(const Variable& variable, Dim dim) {
    const Shape& shape = Access::data(variable).facts.type.shape;
    if (!shape.has_rank()) return {};
    const std::int64_t axis = std::ranges::find(shape.dims(), dim) - shape.dims().begin();
    if (axis == shape.rank()) return {};
    return apply_op("slice", {apply_op("shape_of", {variable})}, {{"starts", axis}, {"stops", axis + 1}});
  }

  Variable read_nearby(Dim dim) const {
    for (const Variable& variable : nearby_) {
      if (Variable found = read(variable, dim); found.defined()) return found;
    }
    return {};
  }

  // What the node's own inputs come from is tried before the rest, so that it needs no placeholder more.
  Variable read_anywhere(Dim dim) const {
    for (const Variable& variable : nearby_) {
      if (Variable found = read_behind(variable, dim); found.defined()) return found;
    }
    for (GraphData* graph = &graph_; graph != nullptr; graph = graph->parent.get()) {
      for (Id id = 0; id < graph->variables.size(); ++id) {
        if (graph->variables[id].kind != VariableKind::placeholder) continue;
        if (Variable found = read(Access::variable(*graph, id), dim); found.defined()) return found;
      }
    }
    fail("no placeholder has a dimension named \"{}\"", dim);
  }

  // The nearest first, so that the cost does not grow with the depth of the graph.
  static Variable read_behind(const Variable& start, Dim dim) {
    GraphData& graph = Access::graph_of(start);
    Ids queue{start.id()};
    std::unordered_set<Id> seen{start.id()};
    for (std::size_t next = 0; next < queue.size(); ++next) {
      if (Variable found = read(Access::variable(graph, queue[next]), dim); found.defined()) return found;
      const NodeData* node = graph.producer(queue[next]);
      if (node != nullptr)
        std::ranges::copy_if(node->inputs, std::back_inserter(queue),
                             [&](Id input) { return seen.insert(input).second; });
    }
    return {};
  }

  GraphData& graph_;
  const Variables& nearby_;
};

}  // namespace

Variable sizes_variable(GraphData& graph, const Dims& dims, const Variables& nearby) {
  if (dims.empty()) return add_constant(graph, Tensor::empty(int64, {0}));
  const SizeBuilder builder(graph, nearby);
  Variables parts;
  for (const Dim dim : dims) parts.push_back(builder.size(dim));
  return parts.size() == 1 ? parts.front() : apply_op("concatenate", parts, {{"axis", 0}});
}

}  // namespace dodiff
