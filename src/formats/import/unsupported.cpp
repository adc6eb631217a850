#include "formats/import/unsupported.hpp"

#include "base/error_parts.hpp"
#include "base/message.hpp"

namespace dodiff {

void UnsupportedOps::add(const std::string& op, const std::string& node) {
  ++ops_.try_emplace(op, Uses{.first_node = node}).first->second.count;
}

void UnsupportedOps::report() const {
  if (ops_.empty()) return;
  std::vector<std::string> parts;
  parts.reserve(ops_.size());
  for (const auto& [op, uses] : ops_) {
    parts.push_back(
        message("{} (\"{}\"{})", op, uses.first_node, uses.count > 1 ? message(" and {} more", uses.count - 1) : ""));
  }
  fail(ErrorKind::unsupported,
       "the outputs need unsupported ops: {}; ask for a tensor before them, or feed one after them", join(parts));
}

Error in_node(std::string_view op, std::string_view name, const Error& error) {
  const Error named(message("{} \"{}\": ", op, name), error);
  return with_kind(named, error.kind() == ErrorKind::not_yet_known ? ErrorKind::unsupported : error.kind());
}

}  // namespace dodiff
