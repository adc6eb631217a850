#include "formats/onnx/export/draft.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/onnx/element_types.hpp"

// Field numbers are those of onnx.proto.
namespace dodiff::onnx_export {
namespace {

constexpr std::int64_t kIrVersion = 9;
// Runtimes read shapes and axes only from the model itself, so small tensors stay there.
constexpr std::size_t kLeastExternalBytes = 1024;
// A runtime may map a large tensor, which needs an offset that suits every system's pages.
constexpr std::size_t kMappedBytes = std::size_t{1} << 20U;
constexpr std::size_t kMappedAlignment = std::size_t{1} << 16U;
// The domain of ONNX Runtime's own ops. In a draft, their names start with it.
constexpr std::string_view kContribDomain = "com.microsoft";

enum AttributeType : std::uint8_t { kFloat = 1, kInt = 2, kString = 3, kTensor = 4, kGraph = 5, kInts = 7 };

class Message {
 public:
  Message& add(std::uint32_t field, std::int64_t integer) {
    append_integer(bytes_.tail(), field, integer);
    return *this;
  }
  Message& add(std::uint32_t field, std::string_view bytes) {
    append_bytes(bytes_.tail(), field, bytes);
    return *this;
  }
  Message& add(std::uint32_t field, const Message& nested) {
    append_length(bytes_.tail(), field, nested.bytes_.size());
    bytes_.append(nested.bytes_);
    return *this;
  }
  Message& add_elements(std::uint32_t field, const Tensor& tensor) {
    append_length(bytes_.tail(), field, tensor.byte_count());
    bytes_.append(tensor);
    return *this;
  }
  Message& add_each(std::uint32_t field, const Sizes& integers) {
    for (const std::int64_t integer : integers) add(field, integer);
    return *this;
  }
  Message& add_real(std::uint32_t field, double real) {
    append_real(bytes_.tail(), field, static_cast<float>(real));
    return *this;
  }
  FileBytes release() { return std::move(bytes_); }

 private:
  FileBytes bytes_;
};

Message entry_message(std::string_view key, std::string_view value) { return Message().add(1, key).add(2, value); }

Message attribute_message(std::string_view name, AttributeType type) { return Message().add(1, name).add(20, type); }

Message attribute_message(std::string_view name, const Attribute& value) {
  switch (value.kind()) {
    case AttributeKind::real: return attribute_message(name, kFloat).add_real(2, value.as<double>());
    case AttributeKind::text: return attribute_message(name, kString).add(4, value.as<std::string>());
    case AttributeKind::flag: return attribute_message(name, kInt).add(3, value.as<bool>() ? 1 : 0);
    case AttributeKind::type: return attribute_message(name, kInt).add(3, onnx::code_of(value.as<DType>()));
    case AttributeKind::integers: return attribute_message(name, kInts).add_each(8, value.as<Sizes>());
    default: return attribute_message(name, kInt).add(3, value.as<std::int64_t>());
  }
}

Message type_message(const TensorType& type) {
  Message tensor;
  tensor.add(1, onnx::code_of(type.dtype));
  if (type.shape.has_rank()) {
    Message shape;
    for (const Dim dim : type.shape.dims()) {
      Message size;
      if (dim.is_static()) size.add(1, dim.size());
      if (!dim.is_static() && !dim.is_unknown()) size.add(2, to_string(dim));
      shape.add(1, size);
    }
    tensor.add(2, shape);
  }
  return Message().add(1, tensor);
}

class Encoder {
 public:
  explicit Encoder(std::vector<std::string> names) : names_(std::move(names)), taken_(names_.begin(), names_.end()) {}

  // NOLINTNEXTLINE(misc-no-recursion): as deep as subgraphs nest
  void prune(DraftGraph& graph) {
    for (const Port& output : graph.outputs) needed_.insert(output.value);
    for (DraftNode& node : std::views::reverse(graph.nodes)) {
      if (std::ranges::none_of(node.outputs, [&](ValueId value) { return needed_.contains(value); })) {
        node.op.clear();
        continue;
      }
      needed_.insert(node.inputs.begin(), node.inputs.end());
      for (DraftGraph& inner : node.graphs) prune(inner);
    }
  }

  // Moves the large tensors to `data`, if all of them together are more than `external` allows.
  void place_tensors(const std::vector<StoredValue>& all, const ExternalData& external, FileBytes& data) {
    std::size_t total = 0;
    for (const StoredValue& stored : all) total += needed_.contains(stored.value) ? stored.tensor.byte_count() : 0;
    if (total <= external.max_inline_bytes) return;
    for (const StoredValue& stored : all) {
      const std::size_t bytes = stored.tensor.byte_count();
      if (!needed_.contains(stored.value) || bytes < kLeastExternalBytes) continue;
      const std::size_t alignment = bytes < kMappedBytes ? kAlignment : kMappedAlignment;
      data.tail().append((alignment - (data.size() % alignment)) % alignment, '\0');
      offsets_[stored.value] = data.size();
      data.append(stored.tensor);
    }
    if (!offsets_.empty()) location_ = external.location_for(data);
  }

  Message stored_values(const std::vector<StoredValue>& all) {
    Message graph;
    for (const StoredValue& stored : all) {
      if (!needed_.contains(stored.value)) continue;
      const std::string& name = name_of(stored.value, "Constant");
      Message tensor = tensor_message(stored);
      if (stored.is_weight) {
        graph.add(5, tensor.add(8, name));
      } else {
        graph.add(1,
                  Message().add(2, name).add(4, "Constant").add(5, attribute_message("value", kTensor).add(5, tensor)));
      }
    }
    return graph;
  }

  // NOLINTNEXTLINE(misc-no-recursion): as deep as subgraphs nest
  Message with_graph(Message encoded, const DraftGraph& graph) {
    encoded.add(2, graph.name);
    for (const Port& input : graph.inputs) encoded.add(11, port_message(input));
    for (const DraftNode& node : graph.nodes) {
      if (node.op.empty()) continue;
      Message fields;
      for (const ValueId input : node.inputs) fields.add(1, input == kNoValue ? "" : name_of(input, node.op));
      for (const ValueId output : node.outputs) fields.add(2, name_of(output, node.op));
      const bool is_contrib = node.op.starts_with(kContribDomain);
      fields.add(3, name_of(node.outputs.front(), node.op))
          .add(4, std::string_view(node.op).substr(is_contrib ? kContribDomain.size() + 1 : 0));
      if (is_contrib) fields.add(7, kContribDomain);
      uses_contrib_ = uses_contrib_ || is_contrib;
      if (!node.doc_string.empty()) fields.add(6, node.doc_string);
      for (const auto& [name, value] : node.attributes) fields.add(5, attribute_message(name, value));
      for (const DraftGraph& inner : node.graphs) {
        fields.add(5, attribute_message(inner.name, kGraph).add(6, with_graph({}, inner)));
      }
      encoded.add(1, fields);
    }
    for (const Port& output : graph.outputs) encoded.add(12, port_message(output));
    return encoded;
  }

  Message with_opsets(Message model) const {
    model.add(8, Message().add(1, "").add(2, kOpset));
    if (uses_contrib_) model.add(8, Message().add(1, kContribDomain).add(2, 1));
    return model;
  }

 private:
  Message tensor_message(const StoredValue& stored) const {
    Message encoded;
    encoded.add_each(1, stored.tensor.shape()).add(2, onnx::code_of(stored.tensor.dtype()));
    const auto offset = offsets_.find(stored.value);
    if (offset == offsets_.end()) return encoded.add_elements(9, stored.tensor);
    return encoded.add(13, entry_message("location", location_))
        .add(13, entry_message("offset", std::to_string(offset->second)))
        .add(13, entry_message("length", std::to_string(stored.tensor.byte_count())))
        .add(14, 1);
  }

  const std::string& name_of(ValueId value, std::string_view stem) {
    std::string& name = names_[value];
    if (name.empty()) {
      name = message("{}_{}", stem, value);
      while (!taken_.insert(name).second) name += '_';
    }
    return name;
  }

  Message port_message(const Port& port) {
    return Message().add(1, name_of(port.value, "argument")).add(2, type_message(port.type));
  }

  std::vector<std::string> names_;
  std::set<std::string> taken_;
  std::set<ValueId> needed_;
  // Of the tensors in external data.
  std::string location_;
  std::map<ValueId, std::size_t> offsets_;
  bool uses_contrib_ = false;
};

}  // namespace

EncodedModel encode(Draft draft, const ExternalData& external) {
  Encoder encoder(std::move(draft.names));
  encoder.prune(draft.graph);
  EncodedModel files;
  encoder.place_tensors(draft.stored, external, files.data);
  const Message graph = encoder.with_graph(encoder.stored_values(draft.stored), draft.graph);
  files.model = encoder.with_opsets(Message().add(1, kIrVersion).add(2, "dodiff").add(7, graph)).release();
  return files;
}

}  // namespace dodiff::onnx_export
