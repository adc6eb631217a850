#include "dodiff/variable.hpp"

#include <array>

#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/cell.hpp"

namespace dodiff {

std::string_view to_string(VariableKind kind) {
  constexpr std::array kNames{"placeholder", "parameter", "state", "constant", "result"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Graph Variable::graph() const { return Access::graph(Access::graph_of(*this)); }
std::string Variable::name() const { return Access::data(*this).name; }
VariableKind Variable::kind() const { return Access::data(*this).kind; }
TensorType Variable::type() const { return Access::data(*this).facts.type; }
DType Variable::dtype() const { return Access::data(*this).facts.type.dtype; }
Shape Variable::shape() const { return Access::data(*this).facts.type.shape; }

int Variable::rank() const {
  const Shape& shape = Access::data(*this).facts.type.shape;
  if (!shape.has_rank()) throw NotYetKnown(message("the rank of \"{}\" is not known until the graph runs", name()));
  return shape.rank();
}

Node Variable::node() const {
  if (kind() != VariableKind::result) fail("{} is a {}, which no node computes", *this, kind());
  return Access::node(*graph_, Access::data(*this).node);
}

Variable Variable::named(std::string_view name) const {
  GraphData& graph = Access::graph_of(*this);
  set_name(graph, id_, name.empty() ? "" : graph.innermost().scope + std::string(name));
  return *this;
}

Tensor Variable::value() const {
  const VariableData& data = Access::data(*this);
  if (data.cell) return data.cell->read().clone();
  if (data.kind != VariableKind::constant) fail("{} is a {} and stores no value; use eval", *this, data.kind);
  return data.facts.value.clone();
}

void Variable::set_value(const Tensor& value) const {
  const VariableData& data = Access::data(*this);
  if (!data.cell) fail("{} is a {}; only a parameter or state can be set", *this, data.kind);
  if (value.type() != data.facts.type) fail("{} cannot be set to a tensor of type {}", *this, value.type());
  data.cell->write(value.clone());
}

std::string to_string(const Variable& variable) {
  return variable.defined() ? message("\"{}\" {}", variable.name(), variable.type()) : "no variable";
}

bool contains(const Variables& variables, const Variable& variable) {
  return std::ranges::any_of(variables, [&](const Variable& other) { return other.is_same(variable); });
}

bool are_same(const Variables& a, const Variables& b) { return std::ranges::equal(a, b, &Variable::is_same); }

Input::Input(const Variable& variable, SourceLocation where) : Variable(variable) {
  if (variable.defined()) note_location(Access::graph_of(variable), where);
}

Operand::Operand(const Variable& variable, SourceLocation where) : variable_(variable) {
  note_location(Access::graph_of(variable), where);
}

Variable Operand::beside(const Variable& like) const {
  if (variable_.defined()) return variable_;
  const Tensor value = number_.cast(like.dtype());
  if (!is_floating(like.dtype()) &&
      (!identical(value.cast(number_.dtype()), number_) || value.item<double>() != number_.item<double>())) {
    fail("{} cannot hold the number {}; cast it first", like, number_.item<double>());
  }
  return add_constant(Access::graph_of(like).innermost(), value);
}

}  // namespace dodiff
