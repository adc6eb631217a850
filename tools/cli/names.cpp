#include "names.hpp"

#include <fmt/format.h>

#include <cmath>
#include <concepts>
#include <dodiff/error.hpp>
#include <dodiff/parse.hpp>
#include <limits>

namespace dodiff::tools {
namespace {

std::vector<std::string> entry_of(const Metadata& metadata, std::string_view key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) return {};
  if (const auto* text = std::get_if<std::string>(&found->second)) return {*text};
  return std::get<std::vector<std::string>>(found->second);
}

template <class Number>
Number number_in(const std::string& text, std::string_view key) {
  const std::optional<double> number = parse_double(text);
  const auto fits = [](double real) {
    return real == std::trunc(real) && std::abs(real) <= std::numeric_limits<Number>::max();
  };
  if (number && (std::floating_point<Number> || fits(*number))) return static_cast<Number>(*number);
  throw Error(fmt::format(R"(the model's metadata "{}" must hold numbers, but has "{}")", key, text));
}

}  // namespace

TableNames::TableNames(const Graph& model) {
  const Metadata metadata = model.metadata();
  const std::vector<std::string> numbers = entry_of(metadata, "column_numbers");
  for (const std::string& name : entry_of(metadata, "columns")) {
    const std::size_t place = columns.size();
    columns.push_back({name, place < numbers.size() ? number_in<std::int32_t>(numbers[place], "column_numbers") : 0});
  }
  targets = entry_of(metadata, "targets");
  classes = entry_of(metadata, "classes");
  const auto variable = [&](std::string_view key) {
    const std::vector<std::string> names = entry_of(metadata, key);
    return names.size() == 1 && model.contains(names[0]) ? names[0] : "";
  };
  classifier = variable("classifier");
  regressor = variable("regressor");
  for (const std::string& text : entry_of(metadata, "threshold")) threshold = number_in<double>(text, "threshold");
}

void TableNames::store_in(const Graph& model) const {
  Metadata metadata = model.metadata();
  const auto set = [&](const std::string& key, const auto& value) {
    metadata.erase(key);
    if (!value.empty()) metadata.emplace(key, value);
  };
  std::vector<std::string> names;
  std::vector<std::string> numbers;
  for (const Column& column : columns) {
    names.push_back(column.name);
    numbers.push_back(std::to_string(column.number));
  }
  set("columns", names);
  set("column_numbers", numbers);
  set("targets", targets);
  set("classes", classes);
  set("classifier", classifier);
  set("regressor", regressor);
  set("threshold", threshold ? fmt::to_string(*threshold) : std::string());
  model.set_metadata(std::move(metadata));
}

}  // namespace dodiff::tools
