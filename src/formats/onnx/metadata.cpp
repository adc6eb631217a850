#include "formats/onnx/metadata.hpp"

#include <algorithm>
#include <charconv>

#include "formats/file/json.hpp"
#include "formats/graph/table_constants.hpp"
#include "formats/import/protobuf.hpp"
#include "graph/builder.hpp"

namespace dodiff::onnx {
namespace {

constexpr std::uint32_t kMetadataField = 14;
// Lists the keys whose values are strings that only look like lists.
constexpr const char* kPlainKeys = "dodiff.plain_strings";

std::string text_of(const Names& list) { return json_list(list, json_string); }

// Only the very text that a list is written as counts as one, so that any other is exported again as it was.
std::optional<Names> list_in(const std::string& text) {
  if (!text.starts_with('[')) return std::nullopt;
  try {
    const Json json = Json::parse(text);
    Names list;
    for (const Json& item : json.list()) list.push_back(item.text());
    return text_of(list) == text ? std::optional(list) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

// The numbers of a text that holds nothing else, with a space between them.
std::optional<Sizes> integers_in(std::string_view text) {
  Sizes integers;
  while (!text.empty()) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), integers.emplace_back());
    if (error != std::errc()) return std::nullopt;
    text.remove_prefix(static_cast<std::size_t>(end - text.data()));
    if (text.starts_with(' ')) text.remove_prefix(1);
  }
  return integers;
}

// dodiff 0.1.0 exported each of a trained table's constants as a property, such as "classes/cat" with the value "2".
// The constants are made again for the migration of graph files, and those that it takes leave `properties`.
void migrate_table_properties(Properties& properties, const Graph& graph) {
  Names made;
  for (const auto& [key, text] : properties) {
    const bool has_prefix =
        key.starts_with("columns/") || key.starts_with("numbered_columns/") || key.starts_with("classes/");
    const std::optional<Sizes> integers = has_prefix && !graph.contains(key) ? integers_in(text) : std::nullopt;
    if (!integers) continue;
    add_constant(Access::data(graph), Tensor({std::ssize(*integers)}, *integers), key);
    made.push_back(key);
  }
  if (made.empty()) return;
  migrate_table_constants(graph);
  for (const std::string& key : made) {
    if (graph.contains(key)) {
      erase_variable(Access::data(graph), graph[key].id());
    } else {
      properties.erase(key);
    }
  }
}

}  // namespace

std::string metadata_fields(const Metadata& metadata) {
  std::string bytes;
  const auto add = [&](const std::string& key, const std::string& text) {
    std::string entry;
    append_bytes(entry, 1, key);
    append_bytes(entry, 2, text);
    append_bytes(bytes, kMetadataField, entry);
  };
  Names plain;
  for (const auto& [key, value] : metadata) {
    const auto* const text = std::get_if<std::string>(&value);
    add(key, text != nullptr ? *text : text_of(std::get<Names>(value)));
    if (text != nullptr && list_in(*text)) plain.push_back(key);
  }
  if (!plain.empty()) add(kPlainKeys, text_of(plain));
  return bytes;
}

void add_metadata(const Properties& properties, const Graph& graph) {
  Properties remaining = properties;
  migrate_table_properties(remaining, graph);
  Names plain = list_in(remaining[kPlainKeys]).value_or(Names());
  remaining.erase(kPlainKeys);
  std::ranges::sort(plain);
  Metadata metadata = graph.metadata();
  for (const auto& [key, text] : remaining) {
    const std::optional<Names> list = std::ranges::binary_search(plain, key) ? std::nullopt : list_in(text);
    metadata.emplace(key, list ? MetadataValue(*list) : MetadataValue(text));
  }
  graph.set_metadata(std::move(metadata));
}

}  // namespace dodiff::onnx
