#include "dodiff/variable.hpp"

#include <array>

#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/cell.hpp"
#include "graph/numbers.hpp"

namespace dodiff {

std::string_view to_string(VariableKind kind) {
  constexpr std::array kNames{"placeholder", "parameter", "state", "constant", "result"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Graph Variable::graph() const { return Access::graph(Access::graph_of(*this)); }
std::string Variable::name() const { return Access::data(*this).name; }
VariableKind Variable::kind() const { return is_literal() ? VariableKind::constant : Access::data(*this).kind; }
TensorType Variable::type() const { return Access::data(*this).facts.type; }
DType Variable::dtype() const { return Access::data(*this).facts.type.dtype; }
Shape Variable::shape() const { return is_literal() ? Shape() : Access::data(*this).facts.type.shape; }

int Variable::rank() const {
  if (is_literal()) return 0;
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
  if (is_literal()) return Tensor::full(float64, {}, *number_in(*this));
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
  data.cell->is_trained = false;
}

void Variable::set_number(Scalar number) const {
  Tensor value;
  store_number(number, name(), type(), value);
  set_value(value);
}

std::string to_string(const Variable& variable) {
  if (variable.is_literal()) return number_text(*number_in(variable));
  return variable.defined() ? message("\"{}\" {}", variable.name(), variable.type()) : "no variable";
}

bool contains(const Variables& variables, const Variable& variable) {
  return std::ranges::any_of(variables, [&](const Variable& other) { return other.is_same(variable); });
}

bool are_same(const Variables& a, const Variables& b) { return std::ranges::equal(a, b, &Variable::is_same); }

Input::Input(SourceLocation where, const Variable& variable) : Variable(variable) {
  if (!is_number(variable)) note_location(Access::graph_of(variable), where);
}

Operand::Operand(const Variable& variable, SourceLocation where) {
  if (is_number(variable)) {
    number_ = *number_in(variable);
  } else {
    variable_ = variable;
    note_location(Access::graph_of(variable), where);
  }
}

Variable Operand::beside(const Variable& like) const {
  if (variable_.defined()) return variable_;
  if (!can_take(like.dtype(), number_)) fail("{} cannot hold the number {}; cast it first", like, number_text(number_));
  return add_constant(Access::graph_of(like).innermost(), Tensor::full(like.dtype(), {}, number_));
}

}  // namespace dodiff
