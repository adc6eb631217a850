#include "formats/graph/table_constants.hpp"

#include <algorithm>
#include <map>

#include "base/message.hpp"
#include "graph/builder.hpp"

namespace dodiff {
namespace {

// Holds {its place among the features, its number in the table}.
constexpr std::string_view kColumn = "columns/";
constexpr std::string_view kNamelessColumn = "numbered_columns/";
// Holds its place among the classes.
constexpr std::string_view kClass = "classes/";
// Has no elements, which tells it from a class.
constexpr std::string_view kClassifier = "classes/of/";

struct NamedConstant {
  Id constant = kNoId;
  std::string name{};
  std::int64_t number = 0;
};
using ConstantsByPlace = std::map<std::int64_t, NamedConstant>;

struct TableConstants {
  std::vector<NamedConstant> columns;
  std::vector<NamedConstant> classes;
  NamedConstant classifier;
};

Variables unread_integers(const Graph& graph) {
  const GraphData& data = Access::data(graph);
  Variables constants = graph.variables(VariableKind::constant);
  std::erase_if(constants, [](const Variable& constant) {
    const std::string name = constant.name();
    const bool has_prefix = name.starts_with(kColumn) || name.starts_with(kNamelessColumn) || name.starts_with(kClass);
    return !has_prefix || constant.dtype() != int64 || constant.rank() > 1 || constant.value().element_count() > 2;
  });
  if (constants.empty()) return constants;
  std::vector<bool> is_read(data.variables.size());
  for (const NodeData& node : data.nodes) {
    if (node.op == nullptr) continue;
    for (const Id input : node.inputs) is_read[input] = true;
  }
  for (const Variable& output : graph.outputs()) is_read[output.id()] = true;
  std::erase_if(constants, [&](const Variable& constant) { return is_read[constant.id()]; });
  return constants;
}

// The entries at places 0, 1, 2 and so on, up to the first gap.
std::vector<NamedConstant> in_order(const ConstantsByPlace& entries) {
  std::vector<NamedConstant> list;
  for (auto entry = entries.find(0); entry != entries.end() && entry->first == std::ssize(list); ++entry)
    list.push_back(entry->second);
  return list;
}

// Whether so many columns are enough for a row of some input.
bool can_fill_an_input(const Graph& graph, std::size_t columns) {
  return std::ranges::any_of(graph.placeholders(), [&](const Variable& input) {
    if (!input.shape().has_rank()) return true;
    double width = 1;
    for (int axis = 1; axis < input.rank(); ++axis) {
      if (input.shape()[axis].is_static()) width *= static_cast<double>(input.shape()[axis].size());
    }
    return input.rank() > 0 && width <= static_cast<double>(columns);
  });
}

TableConstants find_table_constants(const Graph& graph) {
  TableConstants found;
  ConstantsByPlace columns;
  ConstantsByPlace classes;
  for (const Variable& constant : unread_integers(graph)) {
    const std::string name = constant.name();
    const Sizes values = constant.value().to_vector<std::int64_t>();
    const auto entry = [&](std::size_t prefix) {
      return NamedConstant{
          .constant = constant.id(), .name = name.substr(prefix), .number = values.empty() ? 0 : values.back()};
    };
    if (values.empty() && name.starts_with(kClassifier)) {
      found.classifier = entry(kClassifier.size());
    } else if (values.size() == 1 && name.starts_with(kClass)) {
      classes.emplace(values[0], entry(kClass.size()));
    } else if (values.size() == 2 && values[1] > 0 && name.starts_with(kColumn)) {
      columns.emplace(values[0], entry(kColumn.size()));
    } else if (values.size() == 2 && values[1] > 0 &&
               name == message("{}{}", kNamelessColumn, static_cast<std::uint64_t>(values[0]) + 1)) {
      columns.emplace(values[0], entry(name.size()));
    }
  }
  found.columns = in_order(columns);
  if (!found.columns.empty() && !can_fill_an_input(graph, found.columns.size())) found.columns.clear();
  if (found.classifier.constant != kNoId) found.classes = in_order(classes);
  return found;
}

}  // namespace

bool has_table_constants(const Graph& graph) {
  const TableConstants found = find_table_constants(graph);
  return !found.columns.empty() || !found.classes.empty();
}

void migrate_table_constants(const Graph& graph) {
  const TableConstants found = find_table_constants(graph);
  GraphData& data = Access::data(graph);
  Metadata metadata = graph.metadata();
  const auto take_names = [&](const std::vector<NamedConstant>& entries) {
    std::vector<std::string> names;
    for (const NamedConstant& entry : entries) {
      names.push_back(entry.name);
      erase_variable(data, entry.constant);
    }
    return names;
  };
  if (!found.columns.empty()) {
    std::vector<std::string> numbers;
    numbers.reserve(found.columns.size());
    for (const NamedConstant& column : found.columns) numbers.push_back(std::to_string(column.number));
    metadata["columns"] = take_names(found.columns);
    metadata["column_numbers"] = numbers;
  }
  if (!found.classes.empty()) {
    metadata["classes"] = take_names(found.classes);
    metadata["classifier"] = take_names({found.classifier})[0];
  }
  graph.set_metadata(std::move(metadata));
}

}  // namespace dodiff
