#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "base/size_symbols.hpp"
#include "compiler/hash.hpp"
#include "graph/graph_data.hpp"

namespace dodiff::compiler {

// The symbols that types, attributes and subgraphs mention.
using dodiff::symbols_in;
SymbolSet symbols_in(const Facts& facts);
SymbolSet symbols_in(std::span<const Attribute> attributes);
SymbolSet symbols_in(const SubgraphData& function);
// Whether an attribute holds a symbolic size.
bool has_symbolic_attributes(const NodeData& node);

// Numbers the things that it is shown, so that two get the same number only if they are alike for all sizes.
class Signatures {
 public:
  using Number = std::int64_t;

  Number of(const Sizes& parts);
  // A constant's elements count only if there are few, or with `by_value`.
  Number of(const Facts& facts, bool by_value);
  Number of(const OpDef& op, std::span<const Attribute> attributes);
  // The next new thing gets this number.
  Number count() const { return count_; }

 private:
  struct Use {
    const OpDef* op;
    std::vector<Attribute> attributes;
    Number number;
  };

  Number count_ = 0;
  std::unordered_map<Sizes, Number, SizesHash> lists_;
  std::unordered_multimap<std::size_t, Use> uses_;
};

}  // namespace dodiff::compiler
