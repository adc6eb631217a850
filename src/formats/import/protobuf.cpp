#include "formats/import/protobuf.hpp"

#include <bit>
#include <cstring>
#include <protozero/pbf_reader.hpp>

#include "base/message.hpp"
#include "base/sizes.hpp"

namespace dodiff {
namespace {

template <class Action>
void decoding(const Action& action) {
  try {
    action();
  } catch (const protozero::end_of_buffer_exception&) {
    fail("it is truncated: it ends in the middle of a field; was it copied or downloaded in full?");
  } catch (const protozero::exception& error) {
    fail("it is damaged, or in another format: it is not a protocol buffer ({})", error.what());
  }
}

}  // namespace

void Field::require(Encoding encoding) const {
  if (encoding_ != encoding) fail("it is damaged, or in another format: field {} has the wrong encoding", number_);
}

std::int64_t Field::integer() const {
  require(Encoding::varint);
  return static_cast<std::int64_t>(bits_);
}

float Field::real() const {
  require(Encoding::fixed32);
  return std::bit_cast<float>(static_cast<std::uint32_t>(bits_));
}

std::string_view Field::bytes() const {
  require(Encoding::bytes);
  return bytes_;
}

void Field::append_to(Sizes& integers) const {
  if (encoding_ != Encoding::bytes) {
    integers.push_back(integer());
    return;
  }
  decoding([&] {
    const char* const end = bytes_.data() + bytes_.size();
    for (const char* next = bytes_.data(); next != end;) {
      integers.push_back(static_cast<std::int64_t>(protozero::decode_varint(&next, end)));
    }
  });
}

template <class Real>
void Field::append_reals(std::vector<Real>& reals) const {
  const bool packed = encoding_ == Encoding::bytes && bytes_.size() % sizeof(Real) == 0;
  if (!packed) require(sizeof(Real) == 4 ? Encoding::fixed32 : Encoding::fixed64);
  const std::size_t count = packed ? bytes_.size() / sizeof(Real) : 1;
  if (count == 0) return;
  reals.resize(reals.size() + count);
  const void* source = packed ? static_cast<const void*>(bytes_.data()) : &bits_;
  std::memcpy(&reals[reals.size() - count], source, count * sizeof(Real));
}

void Field::append_to(std::vector<float>& reals) const { append_reals(reals); }
void Field::append_to(std::vector<double>& reals) const { append_reals(reals); }

std::vector<Field> fields_of(std::string_view message) {
  using Wire = protozero::pbf_wire_type;
  std::vector<Field> fields;
  decoding([&] {
    for (protozero::pbf_reader reader(message.data(), message.size()); reader.next();) {
      Field& field = fields.emplace_back();
      field.number_ = reader.tag();
      if (reader.wire_type() == Wire::varint) {
        field.bits_ = reader.get_uint64();
      } else if (reader.wire_type() == Wire::fixed32) {
        field.encoding_ = Field::Encoding::fixed32;
        field.bits_ = reader.get_fixed32();
      } else if (reader.wire_type() == Wire::fixed64) {
        field.encoding_ = Field::Encoding::fixed64;
        field.bits_ = reader.get_fixed64();
      } else {
        const protozero::data_view view = reader.get_view();
        field.encoding_ = Field::Encoding::bytes;
        field.bytes_ = {view.data(), view.size()};
      }
    }
  });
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

}  // namespace dodiff
