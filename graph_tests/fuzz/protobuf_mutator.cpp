// It knows no schema: a field is a message if it parses as one, and a field's path of numbers stands for its meaning.
#include <algorithm>
#include <bit>
#include <cstring>
#include <vector>

#include "dodiff/error.hpp"
#include "formats/import/protobuf.hpp"
#include "fuzz/mutators.hpp"

namespace dodiff::fuzz {
namespace {

struct Field {
  std::uint32_t number = 0;
  WireType wire = WireType::bytes;
  std::uint64_t bits = 0;
  // One of the two.
  std::string bytes{};
  std::vector<Field> fields{};
};
using Fields = std::vector<Field>;

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

// Nothing, if the bytes are no message. The formats' own field numbers are small.
Fields parse(std::string_view bytes, int depth = 0) try {
  Fields fields;
  if (is_text(bytes) || depth > 32) return fields;
  for (const dodiff::Field& read : fields_of(bytes)) {
    if (read.number() > 31) return {};
    Field& field = fields.emplace_back(Field{.number = read.number(), .wire = read.type()});
    if (field.wire == WireType::varint) {
      field.bits = static_cast<std::uint64_t>(read.integer());
    } else if (field.wire != WireType::bytes) {
      std::memcpy(&field.bits, read.contents().data(), read.contents().size());
    } else {
      field.fields = parse(read.bytes(), depth + 1);
      if (field.fields.empty()) field.bytes = read.bytes();
    }
  }
  return fields;
} catch (const Error&) {
  return {};
}

std::string encode(const Fields& fields) {
  std::string bytes;
  for (const Field& field : fields) {
    if (field.wire == WireType::varint) {
      append_integer(bytes, field.number, static_cast<std::int64_t>(field.bits));
    } else if (field.wire != WireType::bytes) {
      append_tag(bytes, field.number, field.wire);
      bytes.append(reinterpret_cast<const char*>(&field.bits), field.wire == WireType::fixed32 ? 4 : 8);
    } else {
      append_bytes(bytes, field.number, field.bytes + encode(field.fields));
    }
  }
  return bytes;
}

struct Place {
  Fields* siblings;
  Field* field;
  std::string path;
};
using Places = std::vector<Place>;

void collect(Fields& fields, const std::string& path, Places& places) {
  for (Field& field : fields) {
    const std::string own = path + static_cast<char>(field.number);
    places.push_back({&fields, &field, own});
    collect(field.fields, own, places);
  }
}

template <class T>
void overwrite_element(std::string& bytes, T value, Dice& dice) {
  if (bytes.size() < sizeof(T)) return;
  std::memcpy(&bytes[dice.below(bytes.size() / sizeof(T)) * sizeof(T)], &value, sizeof(T));
}

// A tensor's elements, or a packed list of integers.
void change_bytes(std::string& bytes, Dice& dice) {
  if (bytes.size() % 4 != 0 || bytes.empty() || dice.one_in(8)) {
    std::string integer;
    append_varint(integer, static_cast<std::uint64_t>(dice.integer(0)));
    bytes.replace(dice.below(bytes.size() + 1), dice.one_in(4) ? 0 : 1, dice.one_in(8) ? "" : integer);
  } else if (dice.one_in(4)) {
    overwrite_element(bytes, static_cast<float>(dice.real()), dice);
  } else if (bytes.size() % 8 == 0 && !dice.one_in(3)) {
    overwrite_element(bytes, dice.integer(0), dice);
  } else {
    overwrite_element(bytes, static_cast<std::int32_t>(dice.integer(0)), dice);
  }
}

class ProtobufMutator {
 public:
  ProtobufMutator(Fields& root, Fields& donor, Dice& dice) : dice_(dice) {
    collect(root, {}, places_);
    collect(donor, {}, donated_);
  }

  void change() {
    const Place* place = &dice_.among(places_);
    // Most fields are names and messages, and most faults come from numbers.
    for (int tries = 0; tries < 3 && place->field->wire != WireType::varint && is_text(place->field->bytes); ++tries) {
      place = &dice_.among(places_);
    }
    if (dice_.one_in(5)) {
      rearrange(dice_.among(places_));
    } else if (place->field->wire == WireType::varint) {
      change_integer(*place);
    } else if (place->field->wire != WireType::bytes) {
      place->field->bits = std::bit_cast<std::uint32_t>(static_cast<float>(dice_.real()));
    } else if (!is_text(place->field->bytes)) {
      change_bytes(place->field->bytes, dice_);
    } else {
      *place->field = donated_like(*place);
    }
  }

 private:
  // A name for a name, an op for an op, an attribute for an attribute.
  Field donated_like(const Place& place) {
    Places alike;
    std::ranges::copy_if(donated_, std::back_inserter(alike), [&](const Place& at) { return at.path == place.path; });
    return alike.empty() ? *place.field : *dice_.among(alike).field;
  }

  void rearrange(const Place& place) {
    Fields& siblings = *place.siblings;
    const auto position = siblings.begin() + (place.field - siblings.data());
    if (dice_.one_in(3)) {
      siblings.erase(position);
    } else if (Field other = donated_like(place); place.field->fields.empty() || other.fields.empty()) {
      siblings.insert(position, std::move(other));
    } else {
      place.field->fields.push_back(dice_.among(other.fields));
    }
  }

  // Changing its equals too keeps operands agreeing on a size or a type.
  void change_integer(const Place& place) {
    const std::uint64_t old = place.field->bits;
    place.field->bits = dice_.one_in(4) ? dice_.below(27)  // the codes of types, and the opsets
                                        : static_cast<std::uint64_t>(dice_.integer(static_cast<std::int64_t>(old)));
    if (dice_.one_in(2)) return;
    for (const Place& other : places_) {
      if (other.path == place.path && other.field->bits == old) other.field->bits = place.field->bits;
    }
  }

  Dice& dice_;
  Places places_;
  Places donated_;
};

}  // namespace

std::string mutate_protobuf(std::string_view file, std::string_view donor, Dice& dice) {
  Fields root = parse(file);
  Fields other = parse(donor);
  if (root.empty()) return {};
  ProtobufMutator(root, other, dice).change();
  return encode(root);
}

}  // namespace dodiff::fuzz
