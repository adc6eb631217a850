#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "dodiff/shape.hpp"

// Reading protocol buffers. Whatever the bytes are, the only failure is an Error.
namespace dodiff {

// One field of a message. Each accessor throws if the field is encoded as something else.
class Field {
 public:
  std::uint32_t number() const { return number_; }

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
  enum class Encoding : std::uint8_t { varint, fixed32, fixed64, bytes };
  friend std::vector<Field> fields_of(std::string_view message);
  void require(Encoding encoding) const;
  template <class Real>
  void append_reals(std::vector<Real>& reals) const;

  std::string_view bytes_;
  std::uint64_t bits_ = 0;
  std::uint32_t number_ = 0;
  Encoding encoding_ = Encoding::varint;
};

// In the order of the file. Throws, saying which, if the message is cut short or damaged.
std::vector<Field> fields_of(std::string_view message);

// An entry of a map from strings to strings, such as ONNX's StringStringEntryProto.
std::pair<std::string, std::string> read_entry(std::string_view bytes);

}  // namespace dodiff
