#include "base/message.hpp"

#include <fmt/args.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace dodiff {
namespace {

// The sign of a NaN means nothing, and differs between processors.
template <class Real>
std::string real_text(Real number) {
  return std::isnan(number) ? "nan" : fmt::to_string(number);
}

char lower(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter; }

// Insertions, deletions, substitutions and swaps of neighbours, whatever the case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> older(b.size() + 1);
  std::vector<std::size_t> previous(b.size() + 1);
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t change = lower(a[i - 1]) == lower(b[j - 1]) ? 0 : 1;
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + change});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) row[j] = std::min(row[j], older[j - 2] + 1);
    }
  }
  return row.back();
}

}  // namespace

Text::Text(double number) : value(real_text(number)) {}
Text::Text(float number) : value(real_text(number)) {}

Text::Text(const Sizes& sizes) : value("[") {
  for (const std::int64_t size : sizes) {
    if (value.size() > 1) value += ", ";
    value += std::to_string(size);
  }
  value += ']';
}

std::string format_texts(std::string_view pattern, std::initializer_list<Text> arguments) {
  fmt::dynamic_format_arg_store<fmt::format_context> store;
  for (const Text& argument : arguments) store.push_back(fmt::string_view(argument.value));
  return fmt::vformat(pattern, store);
}

void fail_with_texts(ErrorKind kind, std::string_view pattern, std::initializer_list<Text> arguments) {
  throw Error(format_texts(pattern, arguments), kind);
}

void rethrow_within(std::string_view context) {
  try {
    throw;
  } catch (const NotYetKnown& error) {
    throw NotYetKnown(message("{}: ", context), error);
  } catch (const Error& error) {
    throw Error(message("{}: ", context), error);
  }
}

std::string fixed(double number, int digits) { return fmt::format("{:.{}f}", number, digits); }

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (std::size_t index = 0; index < parts.size(); ++index) {
    if (index > 0) result += separator;
    result += parts[index];
  }
  return result;
}

std::string suggestion(std::string_view name, const std::vector<std::string>& candidates) {
  constexpr std::size_t kLongestName = 256;  // the distance takes quadratic time
  if (name.size() > kLongestName) return {};
  std::size_t least = std::max<std::size_t>(name.size() > 2 ? 2 : 1, name.size() / 3) + 1;
  const std::string* nearest = nullptr;
  for (const std::string& candidate : candidates) {
    const std::size_t longer = std::max(name.size(), candidate.size());
    if (longer - std::min(name.size(), candidate.size()) >= least) continue;
    const std::size_t distance = edit_distance(name, candidate);
    // Any letter is one edit from any other, but is not a misspelling of it.
    if (distance < std::min(least, longer)) {
      least = distance;
      nearest = &candidate;
    }
  }
  return nearest == nullptr ? std::string() : message("; did you mean \"{}\"?", *nearest);
}

}  // namespace dodiff
