#include "compiler/sizes/signatures.hpp"

#include <algorithm>
#include <cstring>

#include "base/sizes.hpp"
#include "compiler/attribute_hash.hpp"
#include "graph/inference.hpp"

namespace dodiff::compiler {

SymbolSet symbols_in(const Facts& facts) {
  return symbols_in(facts.type.shape) | (facts.contents ? symbols_in(*facts.contents) : 0);
}

SymbolSet symbols_in(std::span<const Attribute> attributes) {
  SymbolSet symbols = 0;
  for (const Attribute& attribute : attributes) {
    if (attribute.kind() == AttributeKind::dims) symbols |= symbols_in(attribute.as<Dims>());
    if (attribute.kind() == AttributeKind::subgraph) symbols |= symbols_in(Access::data(attribute.as<Subgraph>()));
  }
  return symbols;
}

SymbolSet symbols_in(const SubgraphData& function) {
  SymbolSet symbols = 0;
  for (const Id input : function.inputs) symbols |= symbols_in(function.graph->variables[input].facts);
  for (const Id node : function.order) symbols |= symbols_in(function.graph->nodes[node].attributes);
  return symbols;
}

bool has_symbolic_attributes(const NodeData& node) {
  return std::ranges::count(node.attributes, AttributeKind::dims, &Attribute::kind) > 0;
}

Signatures::Number Signatures::of(const Sizes& parts) {
  const auto [place, is_new] = lists_.try_emplace(parts, count_);
  count_ += is_new ? 1 : 0;
  return place->second;
}

Signatures::Number Signatures::of(const Facts& facts, bool by_value) {
  const Shape& shape = facts.type.shape;
  Sizes parts{static_cast<std::int64_t>(facts.type.dtype), shape.has_rank() ? shape.rank() : -1};
  if (shape.has_rank()) std::ranges::transform(shape.dims(), std::back_inserter(parts), key_of);
  const Tensor& value = facts.value;
  if (value.defined() && value.element_count() > 0 && value.element_count() <= kMaxContents) {
    parts.push_back(0);
    const std::size_t start = parts.size();
    parts.resize(start + static_cast<std::size_t>(ceil_divide(static_cast<std::int64_t>(value.byte_count()), 8)));
    std::memcpy(&parts[start], value.bytes(), value.byte_count());
  } else if (value.defined()) {
    parts.insert(parts.end(), {1, by_value ? reinterpret_cast<std::intptr_t>(value.bytes()) : 0});
  } else if (facts.contents) {
    parts.push_back(2);
    std::ranges::transform(*facts.contents, std::back_inserter(parts), key_of);
  }
  return of(parts);
}

Signatures::Number Signatures::of(const OpDef& op, std::span<const Attribute> attributes) {
  Hash hash;
  hash.add(std::hash<const OpDef*>()(&op));
  for (const Attribute& attribute : attributes) {
    add_attribute(hash, attribute);
    if (attribute.kind() == AttributeKind::subgraph)
      hash.add(std::hash<const void*>()(&Access::data(attribute.as<Subgraph>())));
  }
  for (auto [use, end] = uses_.equal_range(hash.value()); use != end; ++use) {
    if (use->second.op == &op && std::ranges::equal(use->second.attributes, attributes)) return use->second.number;
  }
  uses_.emplace(hash.value(), Use{&op, {attributes.begin(), attributes.end()}, count_});
  return count_++;
}

}  // namespace dodiff::compiler
