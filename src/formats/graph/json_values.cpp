#include "formats/graph/json_values.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ranges>
#include <span>

#include "base/dim_expression.hpp"
#include "base/elements.hpp"
#include "base/sizes.hpp"
#include "formats/file/json_numbers.hpp"
#include "graph/exact_value.hpp"

namespace dodiff {
namespace {

Dim read_expression(const Json& object) {
  object.allow_keys({"add", "multiply", "floor_divide", "broadcast"});
  if (object.items.size() != 1) object.reject("an expression of sizes has exactly one key");
  const std::string& operation = object.items[0].key;
  const Dims operands = read_dims(object.items[0]);
  if (operands.size() < 2) object.reject(message("\"{}\" needs at least two sizes", operation));
  Dim result = operands[0];
  for (const Dim operand : std::span(operands).subspan(1)) {
    if (operation == "add") result = result + operand;
    if (operation == "multiply") result = result * operand;
    if (operation == "floor_divide") result = floor_divide(result, operand);
    if (operation == "broadcast") result = broadcast(result, operand);
  }
  return result;
}

Dim read_dim(const Json& value) {
  switch (value.kind) {
    case Json::Kind::null: return Dim::unknown();
    case Json::Kind::text: return value.token;
    case Json::Kind::number: return integer_of(value);
    case Json::Kind::object: return read_expression(value);
    default: value.reject_kind("an integer or the name of a size");
  }
}

std::string json_operation(std::string_view operation, const std::vector<std::string>& operands) {
  return operands.size() == 1 ? operands[0] : message(R"({{"{}": [{}]}})", operation, join(operands));
}

std::string json_atom(Dim atom) {
  const auto [kind, operands] = atom_of(atom);
  if (kind == DimAtom::Kind::name) return json_string(to_string(atom));
  return message(R"({{"{}": {}}})", kind == DimAtom::Kind::quotient ? "floor_divide" : "broadcast",
                 json_dims(operands));
}

std::string json_dim(Dim dim) {
  if (dim.is_static()) return std::to_string(dim.size());
  if (dim.is_unknown()) return "null";
  std::vector<std::string> terms;
  for (const DimTerm& term : terms_of(dim)) {
    std::vector<std::string> factors;
    if (term.coefficient != 1 || term.atoms.empty()) factors.push_back(std::to_string(term.coefficient));
    for (const Dim atom : term.atoms) factors.push_back(json_atom(atom));
    terms.push_back(json_operation("multiply", factors));
  }
  return json_operation("add", terms);
}

char* element_at(const Tensor& tensor, std::int64_t index) {
  return static_cast<char*>(tensor.bytes()) + (static_cast<std::size_t>(index) * size_of(tensor.dtype()));
}

bool is_nan(DType dtype, const void* element) {
  return with_element(dtype, [&]<class T>(T) { return std::isnan(convert<double>(*static_cast<const T*>(element))); });
}

std::vector<char*> nans_of(const Tensor& tensor) {
  std::vector<char*> nans;
  const std::int64_t count = is_floating(tensor.dtype()) ? tensor.element_count() : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    if (is_nan(tensor.dtype(), element_at(tensor, i))) nans.push_back(element_at(tensor, i));
  }
  return nans;
}

void read_nan_bits(const Json& list, const Tensor& tensor) {
  const std::vector<char*> nans = nans_of(tensor);
  if (list.list().size() != nans.size()) {
    list.reject(message(R"("nan_bits" has {} entries for the {} NaNs of "data")", list.items.size(), nans.size()));
  }
  for (std::size_t i = 0; i < nans.size(); ++i) {
    const std::string& digits = list.items[i].text();
    const std::size_t width = size_of(tensor.dtype());
    std::uint64_t bits = 0;
    const char* const end = std::from_chars(digits.data(), digits.data() + digits.size(), bits, 16).ptr;
    std::memcpy(nans[i], &bits, width);
    if (digits.size() != 2 * width || end != digits.data() + digits.size() || !is_nan(tensor.dtype(), nans[i])) {
      list.items[i].reject(message("\"{}\" is not a {} NaN in hexadecimal", digits, tensor.dtype()));
    }
  }
}

// Returns an empty string if every NaN has the bits that "nan" is read as.
std::string json_nan_bits_member(const Tensor& tensor) {
  const std::size_t width = size_of(tensor.dtype());
  const std::vector<char*> nans = nans_of(tensor);
  if (nans.empty()) return {};
  std::uint64_t usual = 0;
  read_element({.kind = Json::Kind::text, .token = "nan"}, tensor.dtype(), &usual);
  if (std::ranges::all_of(nans, [&](const char* nan) { return std::memcmp(nan, &usual, width) == 0; })) return {};
  return R"(, "nan_bits": )" + json_list(nans, [&](const char* nan) {
           std::uint64_t bits = 0;
           std::memcpy(&bits, nan, width);
           std::array<char, 16> digits{};
           return json_string(
               {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), bits, 16).ptr});
         });
}

double read_real(const Json& value) {
  double real = 0;
  read_element(value, float64, &real);
  return real;
}

Attribute read_real_attribute(const Json& value) {
  const std::optional<Attribute> exact =
      value.key == kValueAttribute ? long_value(std::string_view(value.token)) : std::nullopt;
  return exact ? *exact : read_real(value);
}

bool read_flag(const Json& value) {
  bool flag = false;
  read_element(value, boolean, &flag);
  return flag;
}

DType read_type(const Json& value) { return dtype_named(value.text()); }

// One value stands for a list of one.
std::span<const Json> items_of(const Json& value) {
  return value.kind == Json::Kind::list ? std::span(value.items) : std::span(&value, 1);
}

template <class Read>
auto read_each(const Json& value, const Read& read) {
  std::vector<std::invoke_result_t<Read, const Json&>> all;
  for (const Json& item : items_of(value)) all.push_back(std::invoke(read, item));
  return all;
}

Attribute read_integers(const Json& value) {
  if (value.kind == Json::Kind::null || value.kind == Json::Kind::flag)
    value.reject_kind("an integer or a list of them");
  const auto is_number = [](const Json& item) { return item.kind == Json::Kind::number; };
  // A Dim does not hold every int64.
  if (std::ranges::all_of(items_of(value), is_number)) return read_each(value, integer_of);
  return Integers(read_each(value, read_dim));
}

std::string json_integer(std::int64_t value) { return std::to_string(value); }
std::string json_real(double value) { return json_element(float64, &value); }
std::string json_flag(bool value) { return json_element(boolean, &value); }
std::string json_type(DType value) { return json_string(to_string(value)); }

}  // namespace

Dims read_dims(const Json& list) {
  Dims dims;
  for (const Json& item : list.list()) dims.push_back(read_dim(item));
  return dims;
}

std::string json_dims(const Dims& dims) { return json_list(dims, json_dim); }

Shape read_shape(const Json& value) {
  return value.kind == Json::Kind::null ? Shape::unknown_rank() : Shape(read_dims(value));
}

std::string json_shape(const Shape& shape) { return shape.has_rank() ? json_dims(shape.dims()) : "null"; }

Tensor read_data(const Json& variable, const TensorType& type) {
  const Json& data = variable.at("data");
  if (!data.list().empty() && data.items[0].kind == Json::Kind::list) {
    data.reject(R"("data" must be one flat list, in row-major order)");
  }
  const std::int64_t count = product(type.shape.sizes());
  if (std::ssize(data.items) != count) {
    data.reject(message(R"("data" has {} elements, but the shape {} needs {})", data.items.size(), type.shape, count));
  }
  Tensor tensor = Tensor::empty(type.dtype, type.shape.sizes());
  for (std::int64_t i = 0; i < count; ++i) {
    try {
      read_element(data.items[static_cast<std::size_t>(i)], type.dtype, element_at(tensor, i));
    } catch (const Error& error) {
      data.reject_within(message("data[{}]", i), error);
    }
  }
  if (const Json* bits = variable.find("nan_bits")) read_nan_bits(*bits, tensor);
  return tensor;
}

std::string json_data_members(const Tensor& tensor) {
  const auto element = [&](std::int64_t i) { return json_element(tensor.dtype(), element_at(tensor, i)); };
  return R"("data": )" + json_list(std::views::iota(std::int64_t{0}, tensor.element_count()), element) +
         json_nan_bits_member(tensor);
}

Attribute read_literal(const Json& value, AttributeKind kind) {
  switch (kind) {
    case AttributeKind::real: return read_real_attribute(value);
    case AttributeKind::flag: return read_flag(value);
    case AttributeKind::type: return read_type(value);
    case AttributeKind::text: return value.text();
    case AttributeKind::reals: return read_each(value, read_real);
    case AttributeKind::flags: return read_each(value, read_flag);
    case AttributeKind::types: return read_each(value, read_type);
    default: return read_integers(value);
  }
}

std::string json_literal(const Attribute& attribute) {
  switch (attribute.kind()) {
    case AttributeKind::integer: return json_integer(attribute.as<std::int64_t>());
    case AttributeKind::real: return json_real(attribute.as<double>());
    case AttributeKind::flag: return json_flag(attribute.as<bool>());
    case AttributeKind::type: return json_type(attribute.as<DType>());
    case AttributeKind::text: return json_string(attribute.as<std::string>());
    case AttributeKind::integers: return json_list(attribute.as<Sizes>(), json_integer);
    case AttributeKind::reals: return json_list(attribute.as<std::vector<double>>(), json_real);
    case AttributeKind::flags: return json_list(attribute.as<std::vector<bool>>(), json_flag);
    case AttributeKind::types: return json_list(attribute.as<std::vector<DType>>(), json_type);
    default: return json_dims(attribute.as<Dims>());
  }
}

}  // namespace dodiff
