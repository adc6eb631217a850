#include <ostream>

#include "base/message.hpp"
#include "dodiff/compile.hpp"

namespace dodiff {
namespace {

std::string entries_text(const std::vector<FunctionSignature::Entry>& entries) {
  std::vector<std::string> parts;
  parts.reserve(entries.size());
  for (const auto& [name, type] : entries) parts.push_back(message("\"{}\" {}", name, type));
  return '(' + join(parts) + ')';
}

}  // namespace

std::string to_string(const FunctionSignature& signature) {
  return message("{} -> {}{}", entries_text(signature.inputs), entries_text(signature.outputs),
                 signature.updates.empty() ? "" : ", updates " + entries_text(signature.updates));
}

std::ostream& operator<<(std::ostream& stream, const FunctionSignature& signature) {
  return stream << to_string(signature);
}

}  // namespace dodiff
