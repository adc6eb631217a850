// Labels that look like numbers may be codes, such as the sections 1.1 and 1.10 or the agents 007 and 7. So a class is
// a spelling, and only the ways in which programs print one number are merged.
#include "formats/csv/classes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "base/message.hpp"
#include "formats/file/text.hpp"

namespace dodiff::csv {
namespace {

// Numbers sort by value, and text after them.
struct Class {
  double value = HUGE_VAL;
  std::string name{};

  auto operator<=>(const Class&) const = default;
};

// "1.0", "+1" and "1.000e+00" are the class "1".
Class class_of(std::string_view text, const LabelColumn& labels) {
  const std::optional<double> value = to_number(text, labels.decimal);
  if (!value || text.find_first_of(labels.doubtful_marks) != std::string_view::npos) {
    return {.value = value.value_or(HUGE_VAL), .name = composed(text)};
  }
  std::string name = plain_number(text, labels.decimal);
  if (const std::size_t exponent = name.find_first_of("eE"); exponent != std::string::npos) {
    // Programs give the exponent a sign, and codes such as "12E3" do not.
    if (name[exponent + 1] == '+' || name[exponent + 1] == '-') name = message("{}", *value);
  } else if (const std::size_t point = name.find('.'); point != std::string::npos) {
    const bool has_whole_part = point > (name[0] == '-' ? 1U : 0U);
    if (name.find_last_not_of('0') == point) name.resize(point);
    if (!has_whole_part) name.insert(point, "0");
  }
  return {.value = *value, .name = name == "-0" ? "0" : name};
}

// Each spelling in the file, with its first row and, once that is known, its class.
struct Spelling {
  std::size_t row = 0;
  std::int64_t index = 0;
};
using Spellings = std::map<std::string_view, Spelling>;

std::vector<std::string> find_classes(Spellings& spellings, const LabelColumn& labels) {
  std::map<Class, std::vector<Spelling*>> sorted;
  // Programs differ in how they print a truth value, so its first spelling stands for all.
  std::map<double, std::string> truths;
  for (auto& [text, spelling] : spellings) {
    Class label = class_of(text, labels);
    if (const std::optional<double> truth = to_boolean(text))
      label.name = truths.emplace(*truth, label.name).first->second;
    sorted[label].push_back(&spelling);
  }
  std::vector<std::string> classes;
  for (const auto& [each, members] : sorted) {
    for (Spelling* const spelling : members) spelling->index = std::ssize(classes);
    classes.push_back(each.name);
  }
  return classes;
}

// Whether one format, such as that of "01" and "12" or of "0.50" and "12.25", explains the labels' zeros.
bool have_one_format(const Spellings& spellings, char decimal) {
  std::set<std::size_t> widths;
  std::set<std::size_t> decimals;
  for (const auto& [text, spelling] : spellings) {
    widths.insert(text.size());
    decimals.insert(text.size() - std::min(text.find(decimal), text.size()));
  }
  return spellings.size() > 1 && (widths.size() == 1 || (decimals.size() == 1 && !decimals.contains(0)));
}

class KnownClasses {
 public:
  explicit KnownClasses(const std::vector<std::string>& names) {
    for (std::int64_t index = 0; index < std::ssize(names); ++index) by_name_.emplace(names[index], index);
    for (std::int64_t index = 0; index < std::ssize(names); ++index) {
      const Class known = class_of(names[index], {});
      by_name_.emplace(known.name, index);
      by_value_[value_of(known)].push_back(index);
    }
    by_value_.erase(HUGE_VAL);
  }

  std::optional<std::int64_t> spelled(std::string_view name) const {
    const auto found = by_name_.find(name);
    return found == by_name_.end() ? std::nullopt : std::optional(found->second);
  }

  Sizes equal_to(const Class& label) const {
    const auto found = by_value_.find(value_of(label));
    return found == by_value_.end() ? Sizes() : found->second;
  }

 private:
  // Larger integers may differ and yet have one double.
  static double value_of(const Class& label) {
    return to_boolean(label.name).value_or(std::abs(label.value) < 0x1p53 ? label.value : HUGE_VAL);
  }

  std::map<std::string, std::int64_t, std::less<>> by_name_;
  std::map<double, Sizes> by_value_;
};

void match_classes(const Sheet& sheet, Spellings& spellings, const LabelColumn& labels,
                   const std::vector<std::string>& classes) {
  const KnownClasses known(classes);
  const bool is_formatted = have_one_format(spellings, labels.decimal);
  const Spellings::value_type* unknown = nullptr;
  for (auto& entry : spellings) {
    auto& [text, spelling] = entry;
    const Class label = class_of(text, labels);
    // With a decimal comma, the same text may be another number.
    std::optional<std::int64_t> index = known.spelled(label.name);
    if (!index) index = known.spelled(text);
    if (const Sizes equal = known.equal_to(label); !index && equal.size() == 1) {
      if (is_formatted || to_boolean(text) || to_boolean(classes[equal[0]])) index = equal[0];
    }
    if (!index && (unknown == nullptr || spelling.row < unknown->second.row)) unknown = &entry;
    spelling.index = index.value_or(0);
  }
  if (unknown == nullptr) return;
  const std::string place = sheet.place(unknown->second.row, labels.column);
  const std::string_view text = unknown->first;
  if (const Sizes equal = known.equal_to(class_of(text, labels)); !equal.empty()) {
    fail("{}: {} may be the known class {}, or another one; spell it as that class if it is", place, shown(text),
         shown(classes[equal[0]]));
  }
  fail("{}: {} is none of the {} known classes{}", place, shown(text), classes.size(), suggestion(text, classes));
}

}  // namespace

void read_classes(const Sheet& sheet, const std::vector<std::size_t>& rows, const LabelColumn& labels, Table& table) {
  Spellings spellings;
  for (const std::size_t row : rows) {
    const std::string_view text = sheet.cell(row, labels.column);
    if (spellings.emplace(text, Spelling{.row = row}).second && !is_utf8(text)) {
      reject_encoding(sheet.place(row, labels.column));
    }
  }
  if (table.classes.empty()) {
    table.classes = find_classes(spellings, labels);
  } else {
    match_classes(sheet, spellings, labels, table.classes);
  }
  Sizes indices;
  for (const std::size_t row : rows) indices.push_back(spellings.at(sheet.cell(row, labels.column)).index);
  table.labels = Tensor({std::ssize(indices)}, indices);
}

}  // namespace dodiff::csv
