#include <algorithm>
#include <charconv>

#include "dodiff/op.hpp"
#include "formats/file/file.hpp"
#include "formats/file/json.hpp"
#include "formats/graph/json_values.hpp"
#include "fuzz/mutators.hpp"

namespace dodiff::fuzz {
namespace {

using Kind = Json::Kind;

std::string text_of(const Json& value) {
  if (value.kind == Kind::text) return json_string(value.token);
  if (value.kind == Kind::list) return json_list(value.items, text_of);
  if (value.kind != Kind::object) return value.token;
  std::vector<std::string> members;
  members.reserve(value.items.size());
  for (const Json& member : value.items) members.push_back(json_string(member.key) + ':' + text_of(member));
  return '{' + join(members, ",") + '}';
}

Json number(std::int64_t value) { return {.kind = Kind::number, .token = std::to_string(value)}; }
Json text(std::string_view value) { return {.kind = Kind::text, .token = std::string(value)}; }

void replace(Json& target, Json value) {
  value.key = target.key;
  target = std::move(value);
}

// The member, which is added if it is missing.
Json& member(Json& object, const std::string& key, Kind kind) {
  const auto found = std::ranges::find(object.items, key, &Json::key);
  return found != object.items.end() ? *found : object.items.emplace_back(Json{.kind = kind, .key = key});
}

// A value, with its own key or else that of the list it is in.
struct Place {
  Json* value;
  std::string key;
};

void collect(Json& parent, const std::string& parent_key, std::vector<Place>& places) {
  for (Json& item : parent.items) {
    const std::string& key = item.key.empty() ? parent_key : item.key;
    places.push_back({&item, key});
    collect(item, key, places);
  }
}

class JsonMutator {
 public:
  JsonMutator(Json& root, Json& donor, Dice& dice) : root_(root), dice_(dice) {
    collect(root, {}, places_);
    collect(donor, {}, donated_);
  }

  void change_any() {
    Json& target = *choose(places_, [](const Place&) { return true; }).value;
    if (dice_.one_in(8)) {
      replace(target, *choose(donated_, [](const Place&) { return true; }).value);
    } else {
      change(target);
    }
  }

  void change_graph() {
    switch (dice_.below(16)) {
      case 0:
      case 1:
      case 2:
      case 3: set_attribute(); break;
      case 4:
      case 5:
      case 6: change(keyed(dice_.one_in(3) ? "data" : "shape")); break;
      case 7:
      case 8: change_everywhere("shape"); break;
      case 9: change_everywhere("dtype"); break;
      case 10: replace(keyed("kind"), text(dice_.one_in(2) ? "constant" : "placeholder")); break;
      case 11: change(keyed(dice_.one_in(2) ? "inputs" : "op")); break;
      case 12:
      case 13: append_op(); break;
      default: change_any();
    }
  }

 private:
  template <class Test>
  const Place& choose(const std::vector<Place>& places, const Test& test) {
    std::vector<const Place*> passed;
    for (const Place& place : places) {
      if (test(place)) passed.push_back(&place);
    }
    if (passed.empty()) fail("nothing is there to change");
    return *dice_.among(passed);
  }

  Json& keyed(std::string_view key) {
    return *choose(places_, [&](const Place& place) { return place.key == key; }).value;
  }

  Json& any_op(const std::vector<Place>& places) {
    return *choose(places, [](const Place& at) { return at.key == "ops" && at.value->kind == Kind::object; }).value;
  }

  Json any_name() {
    const auto is_name = [](const Place& place) {
      return place.value->kind == Kind::text && (place.key == "name" || place.key == "outputs");
    };
    return text(choose(places_, is_name).value->token);
  }

  Json any_real() { return Json::parse(json_literal(dice_.real())); }
  Json any_type() { return text(to_string(static_cast<DType>(dice_.below(static_cast<std::size_t>(float64) + 1)))); }

  Json other_text(const Json& old) {
    static const std::vector<const OpDef*> ops = registered_ops();
    const auto own = std::ranges::find(places_, &old, &Place::value);
    const std::string& key = own != places_.end() ? own->key : old.key;
    if (key == "op") return text(dice_.among(ops)->name);
    if (key == "inputs" || key == "outputs" || key == "variable") return any_name();
    if (old.token.starts_with("float") || old.token.starts_with("int")) return any_type();
    if (dice_.one_in(2)) return *choose(donated_, [&](const Place& place) { return place.key == key; }).value;
    // Such as an einsum's equation.
    std::string letters = old.token + ",.->";
    std::string changed = old.token;
    changed.replace(dice_.below(changed.size() + 1), dice_.below(2), dice_.below(2), dice_.among(letters));
    return text(changed);
  }

  Json other_number(const Json& old) {
    std::int64_t value = 0;
    const char* const end = old.token.data() + old.token.size();
    if (std::from_chars(old.token.data(), end, value).ptr != end || dice_.one_in(16)) return any_real();
    if (dice_.one_in(8)) return dice_.one_in(3) ? Json{.token = "null"} : text(dice_.one_in(2) ? "n" : "m");
    return number(dice_.integer(value));
  }

  void change_items(std::vector<Json>& items) {
    if (items.empty()) {
      items.push_back(number(dice_.integer(0)));
    } else if (dice_.one_in(3)) {
      std::swap(dice_.among(items), dice_.among(items));
    } else if (dice_.one_in(2)) {
      items.erase(items.begin() + static_cast<std::ptrdiff_t>(dice_.below(items.size())));
    } else {
      const Json copy = dice_.among(items);
      items.insert(items.end(), copy.kind == Kind::number && dice_.one_in(8) ? 31 : 1, copy);
    }
  }

  void change(Json& value) {
    switch (value.kind) {
      case Kind::flag: value.token = value.flag() ? "false" : "true"; break;
      case Kind::text: replace(value, other_text(value)); break;
      case Kind::null:
      case Kind::number: replace(value, other_number(value)); break;
      default: change_items(value.items);
    }
  }

  // Operands that agreed on a size or a type go on agreeing.
  void change_everywhere(std::string_view key) {
    Json& chosen = keyed(key);
    const std::string old = chosen.token;
    change(chosen);
    if (old.empty() || !chosen.items.empty()) return;
    for (const Place& place : places_) {
      if (place.key == key && place.value->token == old) replace(*place.value, chosen);
    }
  }

  void set_attribute() {
    Json& op = any_op(places_);
    const std::vector<AttributeDef>& declared = op_named(op.at("op").text()).attributes;
    if (declared.empty()) fail("the op has no attributes");
    const AttributeDef& attribute = dice_.among(declared);
    Json& value = member(member(op, "attrs", Kind::object), attribute.name, Kind::list);
    const bool whole = attribute.kind == AttributeKind::integer || attribute.kind == AttributeKind::integers;
    if (whole && dice_.one_in(10)) {
      feed_attribute(value);
    } else if (attribute.kind == AttributeKind::real) {
      replace(value, any_real());
    } else {
      change(value.kind == Kind::list && !value.items.empty() && !dice_.one_in(3) ? dice_.among(value.items) : value);
    }
  }

  // Makes the attribute come from a parameter, whose value no shape rule sees before the graph runs.
  void feed_attribute(Json& value) {
    const std::string name = message("fed{}", dice_.below(1000));
    const Json list = value.kind == Kind::list ? value : Json{.kind = Kind::list, .items = {value}};
    replace(value, Json::parse(message(R"({{"variable": "{}"}})", name)));
    member(root_, "variables", Kind::list)
        .items.push_back(
            Json::parse(message(R"({{"name": "{}", "kind": "parameter", "dtype": "int64", "shape": [{}], "data": {}}})",
                                name, list.items.size(), text_of(list))));
  }

  // Chains of ops are what the compiler's passes work on.
  void append_op() {
    Json op = any_op(donated_);
    for (Json& input : member(op, "inputs", Kind::list).items) input = any_name();
    std::vector<Json>& inputs = member(op, "inputs", Kind::list).items;
    if (const std::vector<Json>& results = root_.at("outputs").list(); !inputs.empty() && !results.empty()) {
      inputs.front() = results.front();
    }
    for (Json& output : member(op, "outputs", Kind::list).items) output = text(message("y{}", dice_.below(10000)));
    member(root_, "outputs", Kind::list).items = op.at("outputs").items;
    member(root_, "ops", Kind::list).items.push_back(std::move(op));
  }

  Json& root_;
  Dice& dice_;
  // One change may move every value, so a mutator makes only one.
  std::vector<Place> places_;
  std::vector<Place> donated_;
};

// Gives a stored variable as many elements as its shape now needs, and a placeholder none.
void fit_data(Json& variable) {
  constexpr std::int64_t kMostElements = 256;
  if (variable.at("kind").token == "placeholder") {
    std::erase_if(variable.items, [](const Json& item) { return item.key == "data"; });
    return;
  }
  const std::int64_t count = read_shape(variable.at("shape")).element_count().size();
  if (count < 0 || count > kMostElements) fail("the variable cannot be stored");
  std::vector<Json>& data = member(variable, "data", Kind::list).items;
  while (std::ssize(data) < count) data.push_back(number(std::ssize(data) % 3 == 0 ? 1 : 0));
  data.resize(static_cast<std::size_t>(count));
}

}  // namespace

std::string mutate_graph_file(std::string_view file, std::string_view donor, Dice& dice) try {
  Json root = Json::parse(file);
  Json other = Json::parse(donor);
  JsonMutator(root, other, dice).change_graph();
  std::ranges::for_each(member(root, "variables", Kind::list).items, fit_data);
  return text_of(root);
} catch (const Error&) {
  return {};
}

std::string mutate_safetensors(std::string_view file, std::string_view donor, Dice& dice) try {
  const auto header_of = [](std::string_view bytes) {
    if (bytes.size() < 8) fail("it has no header");
    return bytes.substr(8, little_endian(bytes.substr(0, 8)));
  };
  Json root = Json::parse(header_of(file));
  Json other = Json::parse(header_of(donor));
  JsonMutator(root, other, dice).change_any();
  const std::string header = text_of(root);
  return little_endian_bytes(header.size(), 8).append(header).append(file.substr(8 + header_of(file).size()));
} catch (const Error&) {
  return {};
}

}  // namespace dodiff::fuzz
