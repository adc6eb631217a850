#include "base/message.hpp"
#include "graph/builder.hpp"
#include "graph/literals.hpp"
#include "graph/rewire.hpp"

namespace dodiff {

const OpDef& Node::op() const { return *Access::data(*this).op; }
std::string Node::name() const { return graph_->variables[Access::data(*this).first_output].name; }
Variables Node::inputs() const { return Access::variables(*graph_, Access::data(*this).operands()); }
Variables Node::outputs() const { return Access::variables(*graph_, Access::data(*this).outputs()); }
SourceLocation Node::location() const { return Access::data(*this).location; }

Attributes Node::attributes() const {
  const std::vector<Attribute> all = attributes_of(*graph_, Access::data(*this));
  return OpContext(op(), all).attributes();
}

std::optional<Node> Node::origin() const {
  const Id origin = Access::data(*this).origin;
  if (origin == kNoId || graph_->nodes[origin].op == nullptr) return std::nullopt;
  return Access::node(*graph_, origin);
}

Node Node::copy() const {
  GraphData& target = graph_->innermost();
  return Access::node(target, build_node(target, op(), inputs(), attributes_of(*graph_, Access::data(*this))));
}

void Node::replace_input(std::size_t index, const Variable& replacement) const {
  const NodeData& node = Access::data(*this);
  if (index >= node.operand_count) {
    fail("{} has {} inputs, so no input {}", describe_node(*graph_, node), node.operand_count, index);
  }
  Transaction transaction(*graph_);
  const Variable input =
      replacement.is_literal() ? filled_like(replacement, Access::variable(*graph_, node.inputs[index])) : replacement;
  rewire(*graph_, {{.node = id_, .input = index, .variable = ids_in(*graph_, {input}).front()}});
  transaction.commit();
}

}  // namespace dodiff
