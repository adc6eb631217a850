#include "base/address_limit.hpp"

#include "base/message.hpp"

namespace dodiff {
namespace {

constexpr std::string_view kInOneBlock = "bytes are needed in one block";

}  // namespace

void fail_past_address_limit(double bytes, std::uint64_t limit) {
  fail(ErrorKind::out_of_memory, "out of memory: {} {}, and a {}-bit program can have {}", fixed(bytes, 0), kInOneBlock,
       8 * sizeof(void*), limit);
}

bool is_past_address_limit(const Error& error) {
  return error.kind() == ErrorKind::out_of_memory && error.cause().find(kInOneBlock) != std::string_view::npos;
}

}  // namespace dodiff
