#include "base/error_parts.hpp"

#include <algorithm>

namespace dodiff {

ErrorParts::ErrorParts(const Error& error) : kind(error.kind()) {
  // The text ends at its first zero byte, which a name from a damaged file may hold.
  const std::string_view text = error.what();
  const std::size_t start = std::min(static_cast<std::size_t>(error.cause().data() - text.data()), text.size());
  before = text.substr(0, start);
  cause = text.substr(start, error.cause().size());
  after = text.substr(start + cause.size());
}

Error with_kind(const Error& error, ErrorKind kind) {
  ErrorParts parts(error);
  parts.kind = kind;
  return parts.joined();
}

}  // namespace dodiff
