#include "formats/tensorflow/tensors.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "formats/file/file.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/import/type_codes.hpp"

namespace dodiff::tensorflow {
namespace {

constexpr auto kNames = std::to_array<std::string_view>(
    {"invalid",   "float32", "float64",    "int32",   "uint8",    "int16",   "int8",     "string",
     "complex64", "int64",   "bool",       "qint8",   "quint8",   "qint32",  "bfloat16", "qint16",
     "quint16",   "uint16",  "complex128", "float16", "resource", "variant", "uint32",   "uint64"});

// A reference to a variable has its type's code plus this.
constexpr std::int64_t kReference = 100;

struct TensorProto {
  explicit TensorProto(std::string_view encoded) {
    for (const Field& field : fields_of(encoded)) {
      switch (field.number()) {
        case 1: code = field.integer(); break;
        case 2: shape = read_shape(field.bytes()); break;
        case 4: content = field.bytes(); break;
        case 5: field.append_to(floats); break;
        case 6: field.append_to(doubles); break;
        case 7:
        case 10:
        case 11:
        case 13:
        case 16:
        case 17: field.append_to(integers); break;
        default: break;
      }
    }
  }

  // The listed elements. Those of a half type are listed as their bits.
  Tensor listed(DType dtype) const {
    if (dtype == float32) return {{std::ssize(floats)}, floats};
    if (dtype == float64) return {{std::ssize(doubles)}, doubles};
    return Tensor({std::ssize(integers)}, integers).cast(is_floating(dtype) ? uint16 : dtype);
  }

  std::int64_t code = 0;
  Shape shape;
  std::string_view content;
  std::vector<float> floats;
  std::vector<double> doubles;
  Sizes integers;
};

}  // namespace

std::int64_t code_of(DType dtype) { return TypeCodes{kNames}.code_of(dtype); }

DType dtype_of_code(std::int64_t code) {
  return TypeCodes{kNames}.dtype_of(code > kReference ? code - kReference : code);
}

Shape read_shape(std::string_view encoded) {
  Dims dims;
  for (const Field& field : fields_of(encoded)) {
    if (field.number() == 3 && field.integer() != 0) return Shape::unknown_rank();
    if (field.number() != 2) continue;
    std::int64_t size = 0;
    for (const Field& part : fields_of(field.bytes())) {
      if (part.number() == 1) size = part.integer();
    }
    dims.push_back(size < 0 ? Dim::unknown() : Dim(size));
  }
  return dims;
}

Tensor read_tensor(std::string_view encoded, ExpansionBudget& budget) {
  const TensorProto proto(encoded);
  const TensorType type{.dtype = dtype_of_code(proto.code), .shape = proto.shape};
  if (!type.shape.is_static()) fail("a stored tensor cannot have the shape {}", type.shape);
  const std::uint64_t total = nominal_bytes(type);
  if (!proto.content.empty() && proto.content.size() != total) {
    fail("{} takes {} bytes, but {} are stored", type, total, proto.content.size());
  }
  const Tensor listed = proto.listed(type.dtype);
  const std::string_view stored = proto.content.empty() ? bytes_of(listed) : proto.content;
  const std::string_view given = stored.size() > total ? stored.substr(0, byte_count(type)) : stored;
  if (given.size() < total) budget.take(type, given.size());
  if (given.empty()) return Tensor::zeros(type.dtype, type.shape.sizes());

  // The last element of a short list stands for all the rest.
  const Tensor tensor = Tensor::empty(type.dtype == boolean ? uint8 : type.dtype, type.shape.sizes());
  char* const bytes = static_cast<char*>(tensor.bytes());
  std::ranges::copy(given, bytes);
  const std::size_t last = given.size() - size_of(type.dtype);
  for (std::size_t at = given.size(); at < total; at += at - last) {
    std::memcpy(bytes + at, bytes + last, std::min(at - last, tensor.byte_count() - at));
  }
  return type.dtype == boolean ? tensor.cast(boolean) : tensor;
}

}  // namespace dodiff::tensorflow
