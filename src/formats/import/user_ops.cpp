#include "formats/import/user_ops.hpp"

#include <algorithm>

#include "base/message.hpp"
#include "graph/registry.hpp"

namespace dodiff {

const OpDef* user_op_with(std::string OpDef::* field, std::span<const std::string> names) {
  const std::vector<const OpDef*> ops = user_ops();
  for (const std::string& name : names) {
    const OpDef* found = nullptr;
    for (const OpDef* op : ops) {
      if (name.empty() || op->*field != name) continue;
      if (found != nullptr) {
        fail(ErrorKind::unsupported, R"(the ops "{}" and "{}" are both registered for {})", found->name, op->name,
             name);
      }
      found = op;
    }
    if (found != nullptr) return found;
  }
  return nullptr;
}

AttributeKind declared_kind(const OpDef& op, std::string_view attribute) {
  const auto found = std::ranges::find(op.attributes, attribute, &AttributeDef::name);
  if (found != op.attributes.end()) return found->kind;
  std::vector<std::string> names;
  names.reserve(op.attributes.size());
  for (const AttributeDef& declared : op.attributes) names.push_back(declared.name);
  fail(ErrorKind::unsupported, R"(the registered op "{}" declares no attribute "{}"{})", op.name, attribute,
       suggestion(attribute, names));
}

}  // namespace dodiff
