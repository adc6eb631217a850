#include "formats/import/protobuf.hpp"

#include <cstring>

#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff {
namespace {

[[noreturn]] void fail_as_truncated() {
  fail("it is truncated: it ends in the middle of a field; was it copied or downloaded in full?");
}

[[noreturn]] void fail_as_foreign(const char* reason) {
  fail("it is damaged, or in another format: it is not a protocol buffer ({})", reason);
}

// Each byte has seven bits of the number, the lowest first, and its top bit says that more follow.
std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 64; shift += 7) {
    if (rest.empty()) fail_as_truncated();
    const std::uint64_t byte = static_cast<unsigned char>(rest.front());
    rest.remove_prefix(1);
    value |= (byte & 0x7FU) << shift;
    if (byte < 0x80U) return value;
  }
  fail_as_foreign("an integer has more than ten bytes");
}

}  // namespace

FieldHead take_field_head(std::string_view& rest) {
  const std::uint64_t tag = take_varint(rest);
  if (tag >> 3U == 0 || tag >> 32U != 0) fail_as_foreign("a field's number is out of range");
  FieldHead head{.number = static_cast<std::uint32_t>(tag >> 3U), .type = static_cast<WireType>(tag & 7U)};
  switch (head.type) {
    case WireType::varint: head.integer = take_varint(rest); return head;
    case WireType::bytes: head.content_bytes = take_varint(rest); return head;
    case WireType::fixed32: head.content_bytes = 4; return head;
    case WireType::fixed64: head.content_bytes = 8; return head;
  }
  fail_as_foreign("a field has an unknown encoding");
}

void Field::require(WireType type) const {
  if (type_ != type) fail("it is damaged, or in another format: field {} has the wrong encoding", number_);
}

std::int64_t Field::integer() const {
  require(WireType::varint);
  return static_cast<std::int64_t>(integer_);
}

float Field::real() const {
  require(WireType::fixed32);
  float real = 0;
  std::memcpy(&real, contents_.data(), sizeof real);
  return real;
}

std::string_view Field::bytes() const {
  require(WireType::bytes);
  return contents_;
}

void Field::append_to(Sizes& integers) const {
  if (type_ != WireType::bytes) {
    integers.push_back(integer());
    return;
  }
  for (std::string_view rest = contents_; !rest.empty();)
    integers.push_back(static_cast<std::int64_t>(take_varint(rest)));
}

template <class Real>
void Field::append_reals(std::vector<Real>& reals) const {
  const bool packed = type_ == WireType::bytes && contents_.size() % sizeof(Real) == 0;
  if (!packed) require(sizeof(Real) == 4 ? WireType::fixed32 : WireType::fixed64);
  const std::size_t count = contents_.size() / sizeof(Real);
  if (count == 0) return;
  reals.resize(reals.size() + count);
  std::memcpy(&reals[reals.size() - count], contents_.data(), contents_.size());
}

void Field::append_to(std::vector<float>& reals) const { append_reals(reals); }
void Field::append_to(std::vector<double>& reals) const { append_reals(reals); }

std::vector<Field> fields_of(std::string_view message) {
  std::vector<Field> fields;
  while (!message.empty()) {
    const FieldHead head = take_field_head(message);
    if (head.content_bytes > message.size()) fail_as_truncated();
    const auto size = static_cast<std::size_t>(head.content_bytes);
    fields.emplace_back(head, message.substr(0, size));
    message.remove_prefix(size);
  }
  return fields;
}

std::pair<std::string, std::string> read_entry(std::string_view bytes) {
  std::pair<std::string, std::string> entry;
  for (const Field& field : fields_of(bytes)) {
    if (field.number() == 1) entry.first = field.text();
    if (field.number() == 2) entry.second = field.text();
  }
  return entry;
}

void append_varint(std::string& message, std::uint64_t value) {
  for (; value >= 0x80U; value >>= 7U) message += static_cast<char>(value | 0x80U);
  message += static_cast<char>(value);
}

void append_tag(std::string& message, std::uint32_t number, WireType type) {
  append_varint(message, (number << 3U) | static_cast<std::uint32_t>(type));
}

void append_length(std::string& message, std::uint32_t number, std::uint64_t length) {
  append_tag(message, number, WireType::bytes);
  append_varint(message, length);
}

void append_integer(std::string& message, std::uint32_t number, std::int64_t integer) {
  append_tag(message, number, WireType::varint);
  append_varint(message, static_cast<std::uint64_t>(integer));
}

void append_real(std::string& message, std::uint32_t number, float real) {
  append_tag(message, number, WireType::fixed32);
  message.append(reinterpret_cast<const char*>(&real), sizeof real);
}

void append_bytes(std::string& message, std::uint32_t number, std::string_view bytes) {
  append_length(message, number, bytes.size());
  message += bytes;
}

}  // namespace dodiff
