#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dodiff/shape.hpp"

// The wire format of protocol buffers. Whatever the bytes are, the only failure is an Error.
namespace dodiff {

enum class WireType : std::uint8_t { varint = 0, fixed64 = 1, bytes = 2, fixed32 = 5 };

// What comes before a field's contents.
struct FieldHead {
  static constexpr std::size_t kMostBytes = 20;

  std::uint32_t number = 0;
  WireType type = WireType::varint;
  // A varint lies wholly in the head, and has no contents.
  std::uint64_t integer = 0;
  std::uint64_t content_bytes = 0;
};

// Removes a field's head from the start of `rest`.
FieldHead take_field_head(std::string_view& rest);

// One field of a message. Each accessor throws if the field is encoded as something else.
class Field {
 public:
  Field(const FieldHead& head, std::string_view contents)
      : contents_(contents), integer_(head.integer), number_(head.number), type_(head.type) {}

  std::uint32_t number() const { return number_; }
  WireType type() const { return type_; }
  // The bytes after the head, whatever the type.
  std::string_view contents() const { return contents_; }

  std::int64_t integer() const;
  float real() const;
  // A string, or a nested message. It is a view of the message's bytes.
  std::string_view bytes() const;
  std::string text() const { return std::string(bytes()); }

  // The elements of a repeated field, packed or not.
  void append_to(Sizes& integers) const;
  void append_to(std::vector<float>& reals) const;
  void append_to(std::vector<double>& reals) const;

 private:
  void require(WireType type) const;
  template <class Real>
  void append_reals(std::vector<Real>& reals) const;

  std::string_view contents_;
  std::uint64_t integer_;
  std::uint32_t number_;
  WireType type_;
};

// In the order of the file. Throws, saying which, if the message is cut short or damaged.
std::vector<Field> fields_of(std::string_view message);

// An entry of a map from strings to strings, such as ONNX's StringStringEntryProto.
std::pair<std::string, std::string> read_entry(std::string_view bytes);

// These append to a message. After append_length, the caller appends that many bytes.
void append_varint(std::string& message, std::uint64_t value);
void append_tag(std::string& message, std::uint32_t number, WireType type);
void append_length(std::string& message, std::uint32_t number, std::uint64_t length);
void append_integer(std::string& message, std::uint32_t number, std::int64_t integer);
void append_real(std::string& message, std::uint32_t number, float real);
void append_bytes(std::string& message, std::uint32_t number, std::string_view bytes);

}  // namespace dodiff
