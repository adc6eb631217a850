#include "formats/import/onnx_outline.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "formats/file/descriptor.hpp"
#include "formats/import/protobuf.hpp"
#include "graph/builder.hpp"

// Field numbers are those of onnx.proto.
namespace dodiff {
namespace {

enum class OnnxMessage : std::uint8_t { model, function, graph, node, attribute, sparse_tensor, tensor, external_data };

struct OnnxNesting {
  OnnxMessage outer;
  std::uint32_t field;
  OnnxMessage inner;
};

// The kind of message in a field, if it leads to tensors.
std::optional<OnnxMessage> nested_in(OnnxMessage outer, std::uint32_t field) {
  using enum OnnxMessage;
  static constexpr auto kNestings = std::to_array<OnnxNesting>({
      {model, 7, graph},
      {model, 25, function},
      {function, 7, node},
      {function, 11, attribute},
      {graph, 1, node},
      {graph, 5, tensor},
      {graph, 15, sparse_tensor},
      {node, 5, attribute},
      {attribute, 5, tensor},
      {attribute, 6, graph},
      {attribute, 10, tensor},
      {attribute, 11, graph},
      {attribute, 22, sparse_tensor},
      {attribute, 23, sparse_tensor},
      {sparse_tensor, 1, tensor},
      {sparse_tensor, 2, tensor},
      {tensor, 13, external_data},
  });
  for (const OnnxNesting& nesting : kNestings) {
    if (nesting.outer == outer && nesting.field == field) return nesting.inner;
  }
  return std::nullopt;
}

// Where a field lies in the file.
struct FieldPlace {
  std::uint32_t number = 0;
  std::uint64_t start = 0;
  // For a field with a length, where its contents start. Otherwise its end.
  std::uint64_t contents = 0;
  std::uint64_t end = 0;
  std::uint64_t integer = 0;

  // Less than this is not worth a read of its own.
  bool is_large() const { return end - contents >= 4096; }
};

}  // namespace

class OnnxOutline::Builder {
 public:
  explicit Builder(OnnxOutline& outline) : outline_(outline) {}

  // NOLINTNEXTLINE(misc-no-recursion): the depth is bounded
  std::string outline_of(OnnxMessage kind, std::uint64_t start, std::uint64_t end, int depth) {
    const std::optional<std::uint64_t> elements =
        kind == OnnxMessage::tensor ? find_elements(start, end) : std::nullopt;
    std::string bytes;
    // A subgraph is three messages deeper than its parent.
    while (const std::optional<FieldPlace> field =
               depth <= 3 * (kMaxNesting + 2) ? field_at(start, end) : std::nullopt) {
      const std::optional<OnnxMessage> inner = field->is_large() ? nested_in(kind, field->number) : std::nullopt;
      if (field->start == elements) {
        append_integer(bytes, kElementsField, std::ssize(outline_.left_out_));
        outline_.left_out_.push_back({.start = field->contents, .size = field->end - field->contents});
      } else if (inner) {
        append_bytes(bytes, field->number, outline_of(*inner, field->contents, field->end, depth + 1));
      } else {
        append(field->start, field->end, bytes);
      }
      start = field->end;
    }
    append(start, end, bytes);
    return bytes;
  }

 private:
  static constexpr std::uint64_t kWindowBytes = 1U << 14U;

  // The start of the field that holds all of a large tensor's elements, if it holds them as memory does.
  std::optional<std::uint64_t> find_elements(std::uint64_t start, std::uint64_t end) {
    constexpr std::array<std::uint32_t, 7> kDataFields{4, 5, 6, 7, 9, 10, 11};
    std::optional<FieldPlace> data;
    std::uint64_t type = 0;
    while (const std::optional<FieldPlace> field = field_at(start, end)) {
      if (field->number == 2) type = field->integer;
      if (std::ranges::count(kDataFields, field->number) > 0 && std::exchange(data, field)) return std::nullopt;
      start = field->end;
    }
    if (!data || !data->is_large()) return std::nullopt;
    // These are raw_data, float_data of FLOAT, and double_data of DOUBLE.
    const bool is_plain = data->number == 9 || (data->number == 4 && type == 1) || (data->number == 10 && type == 11);
    return is_plain ? std::optional(data->start) : std::nullopt;
  }

  // Nothing at the end of the message, or where it is damaged.
  std::optional<FieldPlace> field_at(std::uint64_t start, std::uint64_t end) {
    const std::string_view bytes = window(start, std::min<std::uint64_t>(end - start, FieldHead::kMostBytes), end);
    if (bytes.empty()) return std::nullopt;
    try {
      std::string_view rest = bytes;
      const FieldHead head = take_field_head(rest);
      const std::uint64_t after = start + (bytes.size() - rest.size());
      if (head.content_bytes > end - after) return std::nullopt;
      return FieldPlace{.number = head.number,
                        .start = start,
                        .contents = after,
                        .end = after + head.content_bytes,
                        .integer = head.integer};
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  // Bytes of the file, through a buffer that may be filled up to `limit`.
  std::string_view window(std::uint64_t start, std::uint64_t count, std::uint64_t limit) {
    if (start < window_start_ || start + count > window_start_ + window_.size()) {
      window_start_ = start;
      window_.resize(std::min(kWindowBytes, limit - start));
      outline_.file_->read_at(start, window_.data(), window_.size());
    }
    return std::string_view(window_).substr(start - window_start_, count);
  }

  void append(std::uint64_t start, std::uint64_t end, std::string& bytes) {
    if (end - start <= kWindowBytes) {
      bytes += window(start, end - start, end);
      return;
    }
    bytes.resize(sum_of_bytes({bytes.size(), end - start}));
    outline_.file_->read_at(start, &bytes[bytes.size() - (end - start)], end - start);
  }

  OnnxOutline& outline_;
  std::string window_;
  std::uint64_t window_start_ = 0;
};

OnnxOutline::OnnxOutline(std::shared_ptr<const Descriptor> file) : file_(std::move(file)) {
  const std::optional<std::uint64_t> size = file_->size();
  bytes_ = size ? Builder(*this).outline_of(OnnxMessage::model, 0, *size, 0) : file_->read_rest();
}

Tensor OnnxOutline::read_elements(std::int64_t number, const TensorType& type) {
  if (number < 0 || number >= std::ssize(left_out_) || std::exchange(left_out_[number].is_read, true)) {
    fail("it is damaged: a tensor has a field that ONNX does not define");
  }
  const LeftOut& elements = left_out_[number];
  if (elements.size != nominal_bytes(type))
    fail("{} needs {} bytes, but has {}", type, nominal_bytes(type), elements.size);
  // A bool must hold 0 or 1, and a file may have any byte.
  const Tensor tensor = Tensor::empty(type.dtype == boolean ? uint8 : type.dtype, type.shape.sizes());
  file_->read_at(elements.start, tensor.bytes(), elements.size);
  return type.dtype == boolean ? tensor.cast(boolean) : tensor;
}

std::set<std::string> OnnxOutline::external_files() const {
  std::set<std::string> names;
  for (std::vector<std::pair<OnnxMessage, std::string_view>> pending{{OnnxMessage::model, bytes_}}; !pending.empty();) {
    const auto [kind, bytes] = pending.back();
    pending.pop_back();
    if (kind == OnnxMessage::external_data) {
      if (const auto [key, value] = read_entry(bytes); key == "location") names.insert(value);
      continue;
    }
    for (const Field& field : fields_of(bytes)) {
      if (const std::optional<OnnxMessage> inner = nested_in(kind, field.number()))
        pending.emplace_back(*inner, field.bytes());
    }
  }
  return names;
}

}  // namespace dodiff
