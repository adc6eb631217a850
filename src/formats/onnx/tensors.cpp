#include "formats/onnx/tensors.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <map>
#include <optional>

#include "base/sizes.hpp"
#include "formats/file/file.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/onnx/element_types.hpp"
#include "platform/paths.hpp"
#include "platform/standard_path.hpp"

namespace dodiff::onnx {
namespace {

namespace fs = std::filesystem;

struct TensorProto {
  std::string name;
  Sizes dims;
  std::int64_t element_type = 0;
  std::optional<std::string_view> raw;
  std::optional<std::int64_t> left_out;
  std::vector<float> floats;
  std::vector<double> doubles;
  // Of any integer type, or the bits of 16-bit reals.
  Sizes integers;
  bool is_external = false;
  std::map<std::string, std::string> external;
};

TensorProto parse_tensor(std::string_view bytes) {
  TensorProto tensor;
  for (const Field& field : fields_of(bytes)) {
    switch (field.number()) {
      case 1: field.append_to(tensor.dims); break;
      case 2: tensor.element_type = field.integer(); break;
      case 4: field.append_to(tensor.floats); break;
      case 5:
      case 7:
      case 11: field.append_to(tensor.integers); break;
      case 8: tensor.name = field.text(); break;
      case 9: tensor.raw = field.bytes(); break;
      case 10: field.append_to(tensor.doubles); break;
      case 13: tensor.external.insert(read_entry(field.bytes())); break;
      case 14: tensor.is_external = field.integer() == 1; break;
      case OnnxOutline::kElementsField: tensor.left_out = field.integer(); break;
      default: break;
    }
  }
  return tensor;
}

bool lies_inside(const fs::path& file, const fs::path& folder) {
  const fs::path relative = file.lexically_relative(folder);
  return !relative.empty() && *relative.begin() != "..";
}

// Links are followed, so that none can lead a model to read someone's other files. A download cache that links both
// the model and its data into one store passes.
std::string external_file(const std::string& location, const std::string& model_path) {
  constexpr std::string_view kOutside = "external data must lie inside the model's folder";
  // This comes first, since on Windows merely looking at a path may connect to a server.
  const fs::path given = platform::to_path(location);
  if (given.has_root_path() || !lies_inside(("x" / given).lexically_normal(), "x")) fail(kOutside);

  const std::string own = platform::resolved_path(platform::path_beside(model_path, "."));
  const std::string linked = platform::resolved_path(platform::path_beside(platform::resolved_path(model_path), "."));
  std::string file = platform::path_inside(own, location);
  if (platform::kind_of(file) == platform::FileKind::missing) file = platform::path_inside(linked, location);
  // Opening it will name the cause.
  if (platform::kind_of(file) == platform::FileKind::missing) return file;
  file = platform::real_path(file).value_or("");
  const auto holds_file = [&](const std::string& folder) {
    return lies_inside(platform::to_path(file), platform::to_path(folder));
  };
  if (!holds_file(own) && !holds_file(linked)) fail(kOutside);
  if (platform::is_special_file(file)) fail("it is not a regular file");
  return file;
}

std::uint64_t byte_number(const std::string& text, std::uint64_t otherwise) {
  std::uint64_t number = otherwise;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (!text.empty() && (error != std::errc() || end != text.data() + text.size())) {
    fail("\"{}\" is not a number of bytes", text);
  }
  return number;
}

Tensor read_external(TensorProto& tensor, const TensorType& type, const std::string& model_path,
                     ExpansionBudget& budget) {
  const std::string& location = tensor.external["location"];
  return naming_file(location, [&] {
    const std::string path = external_file(location, model_path);
    InputFile file(path);
    if (format_of(file.head()).find("Git LFS") != std::string_view::npos) reject_format(file.head(), "tensor data");
    const std::uint64_t length = byte_number(tensor.external["length"], nominal_bytes(type));
    if (length != nominal_bytes(type)) fail("{} needs {} bytes, but is given {}", type, nominal_bytes(type), length);
    budget.take_from_file(type, path, file.size());
    file.skip(byte_number(tensor.external["offset"], 0), "the offset");
    return file.read_tensor(type.dtype, tensor.dims, "the tensor");
  });
}

Tensor from_bytes(const TensorType& type, std::string_view bytes) {
  if (bytes.size() != nominal_bytes(type))
    fail("{} needs {} bytes, but has {}", type, nominal_bytes(type), bytes.size());
  // A bool must hold 0 or 1, and a file may have any byte.
  const Tensor tensor = Tensor::empty(type.dtype == boolean ? uint8 : type.dtype, type.shape.sizes());
  std::ranges::copy(bytes, static_cast<char*>(tensor.bytes()));
  return type.dtype == boolean ? tensor.cast(boolean) : tensor;
}

Tensor decode(TensorProto& tensor, TensorSources& sources) {
  const TensorType type{.dtype = dtype_of_code(tensor.element_type), .shape = tensor.dims};
  const std::int64_t count = product(tensor.dims);
  if (tensor.is_external) return read_external(tensor, type, sources.model_path, sources.budget);
  if (tensor.left_out && sources.outline != nullptr) return sources.outline->read_elements(*tensor.left_out, type);
  if (tensor.raw) return from_bytes(type, *tensor.raw);
  if (type.dtype == float32) return {tensor.dims, tensor.floats};
  if (type.dtype == float64) return {tensor.dims, tensor.doubles};
  if (count != std::ssize(tensor.integers)) fail("{} is given {} elements", type, tensor.integers.size());
  std::string bytes;
  for (const std::int64_t element : tensor.integers) {
    bytes += little_endian_bytes(static_cast<std::uint64_t>(element), size_of(type.dtype));
  }
  return from_bytes(type, bytes);
}

// An index is either a place in the flattened tensor or a row of coordinates.
Tensor densify(const Tensor& values, const Tensor& indices, const Sizes& dims, ExpansionBudget& budget) {
  const Sizes bounds = indices.rank() == 2 ? dims : Sizes{product(dims)};
  const Sizes coordinates = indices.to_vector<std::int64_t>();
  const auto count = static_cast<std::size_t>(values.element_count());
  if (coordinates.size() != count * bounds.size()) fail("{} indices do not fit {}", indices.type(), values.type());
  budget.take({.dtype = values.dtype(), .shape = dims});
  Tensor dense = Tensor::zeros(values.dtype(), dims);
  const std::size_t width = size_of(values.dtype());
  for (std::size_t element = 0; element < count; ++element) {
    std::int64_t place = 0;
    for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
      const std::int64_t index = coordinates[(element * bounds.size()) + axis];
      if (index < 0 || index >= bounds[axis]) fail("the index {} is out of range for {}", index, dims);
      place = place * bounds[axis] + index;
    }
    std::memcpy(static_cast<char*>(dense.bytes()) + (static_cast<std::size_t>(place) * width),
                static_cast<const char*>(values.bytes()) + (element * width), width);
  }
  return dense;
}

// Describes the bytes of 4-bit integers in their place, and returns their own sizes.
std::optional<Sizes> as_bytes(TensorProto& tensor) {
  constexpr std::int64_t kUint4 = 21;
  constexpr std::int64_t kInt4 = 22;
  if (tensor.element_type != kUint4 && tensor.element_type != kInt4) return std::nullopt;
  tensor.element_type = code_of(tensor.element_type == kInt4 ? int8 : uint8);
  return std::exchange(tensor.dims, {ceil_divide(product(tensor.dims), 2)});
}

template <class Read>
StoredTensor attempt(std::string name, const Read& read) {
  try {
    return {.name = name, .value = read()};
  } catch (const Error& error) {
    return {.name = std::move(name), .problem = error};
  }
}

}  // namespace

const Tensor& StoredTensor::get() const {
  if (!value.defined()) throw Error(message("tensor \"{}\": ", name), problem.value_or(Error("it has no value")));
  return value;
}

StoredTensor read_tensor(std::string_view bytes, const std::string& model_path) {
  TensorSources sources{.model_path = model_path};
  return read_tensor(bytes, sources);
}

StoredTensor read_tensor(std::string_view bytes, TensorSources& sources) {
  TensorProto tensor = parse_tensor(bytes);
  std::optional<Sizes> nibbles;
  StoredTensor stored = attempt(tensor.name, [&] {
    nibbles = as_bytes(tensor);
    return decode(tensor, sources);
  });
  stored.nibbles = std::move(nibbles);
  return stored;
}

StoredTensor read_sparse_tensor(std::string_view bytes, TensorSources& sources) {
  StoredTensor values;
  StoredTensor indices;
  Sizes dims;
  for (const Field& field : fields_of(bytes)) {
    if (field.number() == 1) values = read_tensor(field.bytes(), sources);
    if (field.number() == 2) indices = read_tensor(field.bytes(), sources);
    if (field.number() == 3) field.append_to(dims);
  }
  return attempt(values.name, [&] {
    if (values.nibbles || indices.nibbles) fail(ErrorKind::unsupported, "it is sparse, and has 4-bit elements");
    return densify(values.get(), indices.get(), dims, sources.budget);
  });
}

}  // namespace dodiff::onnx
