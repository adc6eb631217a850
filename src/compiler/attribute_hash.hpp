#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "compiler/hash.hpp"
#include "dodiff/attribute.hpp"

namespace dodiff::compiler {

// Hashes the kinds of attribute that usually tell nodes apart. Any other kind, such as a subgraph, adds nothing.
inline void add_attribute(Hash& hash, const Attribute& attribute) {
  switch (attribute.kind()) {
    case AttributeKind::integer: hash.add(static_cast<std::size_t>(attribute.as<std::int64_t>())); break;
    case AttributeKind::real: hash.add(std::hash<double>()(attribute.as<double>())); break;
    case AttributeKind::integers: hash.add(attribute.as<Sizes>()); break;
    case AttributeKind::dims: hash.add(attribute.as<Dims>()); break;
    default: break;
  }
}

}  // namespace dodiff::compiler
