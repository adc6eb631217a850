// Two zeros, a type code, a rank, the sizes, and the elements, all big-endian.
#include <algorithm>

#include "base/sizes.hpp"
#include "formats/file/file.hpp"
#include "formats/file/gzip.hpp"

namespace dodiff {
namespace {

DType dtype_of_code(char code) {
  switch (code) {
    case 0x08: return uint8;
    case 0x09: return int8;
    case 0x0B: return int16;
    case 0x0C: return int32;
    case 0x0D: return float32;
    case 0x0E: return float64;
    default: fail("it is not an IDX file: {} is not the code of an element type", static_cast<std::uint8_t>(code));
  }
}

}  // namespace

Tensor load_idx(const FilePath& path) {
  return naming_file(path, [&] {
    const InputFile readable(path.string());
    ZippedFile file(path.string());
    const std::string head = file.read_some(4);
    if (head.size() < 4 || head[0] != 0 || head[1] != 0) reject_format(head + file.read_some(60), "an IDX file");
    const DType dtype = dtype_of_code(head[2]);

    Sizes shape(static_cast<std::uint8_t>(head[3]));
    for (std::int64_t& size : shape) {
      std::string bytes = file.read(4, "a size");
      std::ranges::reverse(bytes);
      size = static_cast<std::int64_t>(little_endian(bytes));
    }
    const TensorType type{dtype, shape};
    // A large claim is refused without reading on. Deflate shrinks nothing more than 1032 times.
    const std::uint64_t most = readable.remaining() * (readable.head().starts_with("\x1f\x8b") ? 1032 : 1);
    if (nominal_bytes(type) > most + (1U << 20U))
      fail("it is truncated: {} needs {} bytes, and the file has {}", type, nominal_bytes(type), readable.remaining());
    const std::string elements = file.read(byte_count(type), to_string(type));
    if (!file.read_some(1).empty()) fail("more bytes follow its {}", type);
    Tensor tensor = Tensor::empty(dtype, shape);
    std::ranges::copy(elements, static_cast<char*>(tensor.bytes()));
    swap_bytes(tensor);
    return tensor;
  });
}

}  // namespace dodiff
