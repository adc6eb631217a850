#include "formats/onnx/table_names.hpp"

#include <locale>
#include <protozero/pbf_writer.hpp>
#include <sstream>

#include "base/message.hpp"
#include "formats/import/protobuf.hpp"
#include "formats/onnx/tensors.hpp"

namespace dodiff::onnx {
namespace {

constexpr std::uint32_t kMetadataField = 14;

bool is_table_name(std::string_view name) {
  return name.starts_with("columns/") || name.starts_with("numbered_columns/") || name.starts_with("classes/");
}

}  // namespace

std::string table_name_fields(const Graph& graph) {
  std::string bytes;
  protozero::pbf_writer model(bytes);
  for (const Variable& constant : graph.variables(VariableKind::constant)) {
    if (!is_table_name(constant.name()) || constant.dtype() != int64) continue;
    std::string integers;
    for (const std::int64_t integer : constant.value().to_vector<std::int64_t>()) {
      integers += message("{}{}", integers.empty() ? "" : " ", integer);
    }
    protozero::pbf_writer entry(model, kMetadataField);
    entry.add_string(1, constant.name());
    entry.add_string(2, integers);
  }
  return bytes;
}

void add_table_names(std::string_view model_bytes, const Graph& graph) {
  for (const Field& field : fields_of(model_bytes)) {
    if (field.number() != kMetadataField) continue;
    const auto [name, value] = read_entry(field.bytes());
    if (!is_table_name(name) || graph.contains(name)) continue;
    std::istringstream text(value);
    text.imbue(std::locale::classic());
    Sizes integers;
    for (std::int64_t integer = 0; text >> integer;) integers.push_back(integer);
    graph.constant(name, Tensor({std::ssize(integers)}, integers));
  }
}

}  // namespace dodiff::onnx
