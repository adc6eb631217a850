#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/message.hpp"
#include "graph/graph_data.hpp"

// Checking a use of an op, and finding what is known of its results. Errors here do not name the node.
namespace dodiff {

// Tensors of sizes have at most this many elements.
inline constexpr std::int64_t kMaxContents = std::int64_t{2} * kMaxRank;

// Throws if no tensor can have the shape. Every variable passes this, so a rule's arithmetic on sizes has room to
// spare. `subject_has` starts the message, as in "an input has".
void require_possible_shape(const Shape& shape, std::string_view subject_has);

// Whether the type is that of a short integer tensor, which may hold sizes.
bool may_hold_sizes(const TensorType& type);
Facts facts_of(const Tensor& value);

// The attribute's position in the op's list. Throws, with the nearest name, if there is none.
std::size_t attribute_index(const OpDef& op, std::string_view name);
// Every attribute, in the op's order and of its declared kind, but that integers may still be a variable or dims.
std::vector<Attribute> complete_attributes(const OpDef& op, const Attributes& given);

// The literal that a variable stands for as an attribute of this kind, if its value is known.
std::optional<Attribute> literal_attribute(const AttributeDef& attribute, const Facts& variable);
// The node's attributes, those from variables filled in as far as `inputs` (operands and all) tell.
std::vector<Attribute> resolve_attributes(const NodeData& node, std::span<const Facts* const> inputs);

// Checks the number of inputs, and runs the op's rules.
std::vector<Facts> infer_results(const InferContext& op);
// The same for a node of `graph`, with these facts in place of its inputs' own.
std::vector<Facts> infer_node(const GraphData& graph, const NodeData& node, std::span<const Facts* const> inputs);
std::vector<Facts> infer_node(const GraphData& graph, const NodeData& node);

// What is known of a subgraph's outputs, given these inputs. An error names the node inside it.
std::vector<Facts> infer_subgraph(const Subgraph& subgraph, const std::vector<Facts>& inputs);

}  // namespace dodiff
