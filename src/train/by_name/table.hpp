#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.hpp"

// Tables whose rows have a `name`.
namespace dodiff::train {

template <class Table>
std::vector<std::string> names_in(const Table& table) {
  std::vector<std::string> names;
  names.reserve(table.size());
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

// `what` is the word for a row, such as "layer".
template <class Table>
const auto& row_named(const Table& table, std::string_view what, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Table::value_type::name);
  if (found == table.end()) fail("unknown {0} \"{1}\"; the {0}s are {2}", what, name, join(names_in(table)));
  return *found;
}

}  // namespace dodiff::train
