#include "labels.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <dodiff/error.hpp>
#include <dodiff/parse.hpp>
#include <map>
#include <optional>
#include <set>

#include "values.hpp"

namespace dodiff::tools {
namespace {

std::optional<double> as_number(const std::string& text) {
  const std::optional<double> number = parse_double(text);
  return number && std::isfinite(*number) ? number : std::nullopt;
}

// As in a table, "1.0" is the class "1".
std::string_view class_name(const std::string& label) {
  const std::size_t last = label.find_last_not_of('0');
  const bool is_whole = last != std::string::npos && last > 0 && label[last] == '.' && as_number(label).has_value();
  return std::string_view(label).substr(0, is_whole ? last : label.size());
}

// The index that a name such as "7" spells, if it is below `count`.
std::optional<std::int64_t> as_index(const std::string& name, std::int64_t count) {
  const double number = as_number(name).value_or(-1);
  if (number < 0 || number >= static_cast<double>(count)) return std::nullopt;
  const auto index = static_cast<std::int64_t>(number);
  return std::to_string(index) == name ? std::optional(index) : std::nullopt;
}

// Where a class is one too many, it is likely to be a misspelling.
std::string rarest_class(const Table& table) {
  const Sizes labels = table.labels.to_vector<std::int64_t>();
  Sizes counts(table.classes.size());
  for (const std::int64_t label : labels) ++counts[label];
  const auto rarest = std::ranges::min_element(labels, {}, [&](std::int64_t label) { return counts[label]; });
  const std::int64_t at = rarest - labels.begin();
  return fmt::format(
      "the rarest is \"{:.60}\", as {}", table.classes[*rarest],
      table.row_numbers.empty() ? fmt::format("at [{}]", at) : fmt::format("in row {}", table.row_numbers[at]));
}

Tensor from_one_hot(const Tensor& labels, std::int64_t count, const TableFile& file) {
  const std::string& name = file.selection.labels[0];
  if (labels.shape()[1] != count) {
    throw Error(fmt::format("{}: \"{}\" has {} values a row, but the model has {} classes", file.path, name,
                            labels.shape()[1], count));
  }
  Sizes indices;
  for (std::int64_t row = 0; row < labels.shape()[0]; ++row) {
    const std::vector<double> values = labels.rows(row, row + 1).to_vector<double>();
    if (std::ranges::count(values, 1) != 1 || std::ranges::count(values, 0) != count - 1) {
      throw Error(fmt::format("{}: {}[{}] is not one-hot: it must have one 1, and 0 elsewhere", file.path, name, row));
    }
    indices.push_back(std::ranges::find(values, 1) - values.begin());
  }
  return {{std::ssize(indices)}, indices};
}

// An array of numbers is read as a table's column of them is. But where the model's classes are words, or the rows are
// one-hot, it gives the indices of the classes.
void classes_of_numbers(Table& table, std::int64_t count, const TableFile& file) {
  const std::vector<std::string>& kept = file.selection.classes;
  const bool is_one_hot = table.labels.shape()[1] > 1;
  const auto is_word = [](const std::string& name) { return !as_number(name) && !name.starts_with("(unused "); };
  if (!is_one_hot && std::ranges::none_of(kept, is_word)) {
    std::vector<std::string> names;
    const auto spell = [&]<class T>(T) {
      for (const T label : table.labels.to_vector<T>()) names.push_back(fmt::to_string(label + T{}));  // -0 is 0
    };
    if (table.labels.dtype() == float64) {
      spell(double{});
    } else if (is_floating(table.labels.dtype())) {
      spell(float{});
    } else {
      spell(std::int64_t{});
    }
    number_classes(names, file, table);
    return;
  }
  const Tensor given = is_one_hot ? from_one_hot(table.labels, count, file) : table.labels;
  const auto is_index = [&](double label) {
    return label >= 0 && label < static_cast<double>(count) && label == std::floor(label);
  };
  if (!std::ranges::all_of(given.to_vector<double>(), is_index)) {
    throw Error(fmt::format("{}: each row's label must be a class from 0 to {}", file.path, count - 1));
  }
  table.labels = given.cast(int64).reshaped({given.shape()[0]});
  table.classes = std::ssize(kept) == count ? kept : numbered_classes(count);
}

}  // namespace

std::vector<std::string> numbered_classes(std::int64_t count) {
  std::vector<std::string> names(count);
  for (std::int64_t index = 0; index < count; ++index) names[index] = std::to_string(index);
  return names;
}

std::vector<std::string> sorted_classes(std::vector<std::string> names) {
  // As in a table, numbers sort by value, and come before words.
  std::ranges::sort(names, {}, [](const std::string& name) {
    return std::pair<double, std::string_view>(as_number(name).value_or(HUGE_VAL), name);
  });
  return names;
}

void number_classes(const std::vector<std::string>& labels, const TableFile& file, Table& table) {
  table.classes = file.selection.classes;
  if (table.classes.empty()) {
    std::set<std::string_view> names;
    for (const std::string& label : labels) names.insert(class_name(label));
    table.classes = sorted_classes({names.begin(), names.end()});
  }
  std::map<std::string_view, std::int64_t> indices;
  for (std::int64_t index = 0; index < std::ssize(table.classes); ++index) indices.emplace(table.classes[index], index);
  Sizes numbers;
  for (const std::string& label : labels) {
    const auto found = indices.find(indices.contains(label) ? std::string_view(label) : class_name(label));
    if (label.empty() || found == indices.end()) {
      throw Error(fmt::format("{}: {}[{}]: {}", file.path, file.selection.labels[0], numbers.size(),
                              label.empty()
                                  ? "the label is missing"
                                  : fmt::format("\"{:.60}\" is none of the {} known classes", label, indices.size())));
    }
    numbers.push_back(found->second);
  }
  table.labels = Tensor({std::ssize(numbers)}, numbers);
}

void match_classes(Table& table, std::int64_t outputs, const TableFile& file) {
  const std::int64_t count = std::max<std::int64_t>(outputs, 2);
  if (table.classes.empty()) classes_of_numbers(table, count, file);
  if (std::ssize(table.classes) > count) {
    const bool is_headerless = table.columns.empty() && !table.row_numbers.empty();
    throw Error(fmt::format("{}: the label \"{}\" has {} classes, but the model has {} outputs; {}{}", file.path,
                            file.selection.labels[0], table.classes.size(), outputs, rarest_class(table),
                            is_headerless ? "; columns count from 1" : ""));
  }
  // Whole numbers below the number of outputs are the classes themselves, unless the model has placed them otherwise.
  // Other labels take the outputs in order.
  Sizes indices;
  indices.reserve(table.classes.size());
  for (const std::string& name : table.classes) indices.push_back(as_index(name, count).value_or(-1));
  if (std::ranges::count(indices, -1) == 0 && std::ssize(file.selection.classes) != count) {
    for (std::int64_t& label : table.labels.values<std::int64_t>()) label = indices[label];
    table.classes = numbered_classes(count);
  }
  while (std::ssize(table.classes) < count) table.classes.push_back(fmt::format("(unused {})", table.classes.size()));
}

void match_targets(Table& table, const Variable& output, std::int64_t outputs, const TableFile& file) {
  if (!table.classes.empty()) {
    throw Error(fmt::format(R"({}: the label "{}" holds text, such as "{}"; for classes, use --loss cross_entropy)",
                            file.path, file.selection.labels[0], table.classes.back()));
  }
  if (table.labels.shape()[1] != outputs) {
    throw Error(
        fmt::format("the output {} has {} values a row, but there are {} labels; repeat --label, or for classes use "
                    "--loss cross_entropy",
                    to_string(output), outputs, table.labels.shape()[1]));
  }
  table.labels = converted(table.labels, output.dtype(), file.path, "the output " + to_string(output));
}

}  // namespace dodiff::tools
