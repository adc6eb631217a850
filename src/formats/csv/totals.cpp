// A row holds totals if it says so and one column's sum agrees, or if the sums agree too well for chance. The evidence
// of a column is counted in bits: how many values the cell might have had, of which it has the one that is the sum.
#include "formats/csv/totals.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/message.hpp"

namespace dodiff::csv {
namespace {

constexpr std::size_t kMostColumnsSummed = 32;
constexpr std::size_t kLastRows = 3;
// So much evidence is enough if half of the columns agree, and twice as much in any case.
constexpr double kEnoughBits = 12;

constexpr auto kTotalWords =
    std::to_array<std::string_view>({"total", "totals", "subtotal", "totale", "totaal", "sum", "sums", "summe", "suma",
                                     "somme", "gesamt", "all", "overall"});
constexpr auto kMeanWords = std::to_array<std::string_view>({"mean", "average", "avg"});

struct Amount {
  double value = 0;
  // The place value of its last digit that is not 0. A cell with no number has none.
  double step = 0;

  bool is_number() const { return step > 0; }
};

Amount amount_of(std::string_view cell, char decimal) {
  if (const std::optional<double> flag = to_boolean(cell)) return {.value = *flag, .step = 1};
  const std::optional<double> value = to_number(cell, decimal);
  if (!value) return {};
  if (*value == 0) return {.value = 0, .step = HUGE_VAL};
  // The shortest digits, as in "1.25e+02".
  std::array<char, 32> buffer{};
  const char* const end =
      std::to_chars(buffer.data(), buffer.data() + buffer.size(), std::abs(*value), std::chars_format::scientific).ptr;
  const std::string_view text(buffer.data(), end);
  const std::size_t mark = text.find('e');
  int exponent = 0;
  std::from_chars(&text[mark + (text[mark + 1] == '+' ? 2 : 1)], end, exponent);
  return {.value = *value, .step = std::pow(10.0, exponent - std::max(static_cast<int>(mark) - 2, 0))};
}

// What one column says about one row.
struct Agreement {
  bool is_sum = false;
  bool is_mean = false;
  double bits = 0;
};

// `neighbour` is the nearest of the other rows. The result is nothing if the column can show nothing.
std::optional<Agreement> agreement_of(const Amount& total, std::span<const Amount> others, const Amount& neighbour) {
  double sum = 0;
  double magnitude = 0;
  double largest = 0;
  double step = HUGE_VAL;
  double numbers = 0;
  double terms = 0;
  bool is_repeated = false;
  for (const Amount& other : others) {
    if (!other.is_number()) continue;
    sum += other.value;
    magnitude += std::abs(other.value);
    largest = std::max(largest, std::abs(other.value));
    step = std::min(step, other.step);
    ++numbers;
    terms += other.value == 0 ? 0 : 1;
    is_repeated = is_repeated || other.value == total.value;
  }
  if (total.value == 0 || terms < 2 || !std::isfinite(magnitude)) return std::nullopt;
  // The total may be rounded, and may have been summed in float32 or before its terms were rounded.
  const double own_rounding = std::min(total.step, 1.0) / 2;
  const double tolerance = own_rounding + std::sqrt(terms) * std::min(step, 1.0) + 1e-6 * magnitude;
  const double error = std::abs(sum - total.value);
  Agreement agreement{.is_sum = error <= tolerance,
                      .is_mean = std::abs(sum / numbers - total.value) <= own_rounding + tolerance / numbers};
  // In a series that doubles, every term is about the sum of those before it. The tolerance of a few small terms
  // would take nearly any exact sum for that.
  const bool is_short_and_exact = terms < 8 && error < step / 2;
  const bool doubles = std::abs(2 * neighbour.value - total.value) <= (is_short_and_exact ? step / 2 : tolerance);
  if (!agreement.is_sum || terms < 3 || is_repeated || doubles) return agreement;
  const double range = std::min(std::abs(total.value), magnitude - largest);
  agreement.bits = std::max(0.0, std::log2(range / std::max(step, 2 * error)));
  // Data seldom stands far above all the other rows.
  if (std::abs(total.value) > 2 * largest && (error < step / 2 || terms >= 8)) agreement.bits += 2 * std::log2(terms);
  return agreement;
}

struct Candidate {
  std::size_t index = 0;  // among the rows of data
  std::size_t telling_columns = 0;
  Columns sums{};
  Columns means{};
  double bits = 0;
};

// Whether the row has one of the words in a cell whose text no other row has there.
bool says_one_of(const Sheet& sheet, std::size_t row, std::span<const std::string_view> words) {
  const Row cells = sheet.grid()[row];
  for (std::size_t column = 0; column < std::min(cells.size(), kMostColumnsSummed); ++column) {
    std::string text = message(" {} ", folded(cells[column]));
    std::ranges::replace_if(text, [](char letter) { return letter == ':' || letter == '(' || letter == '.'; }, ' ');
    const auto is_there = [&](std::string_view word) { return text.find(message(" {} ", word)) != std::string::npos; };
    const auto has_same = [&](std::size_t other) { return other != row && sheet.cell(other, column) == cells[column]; };
    if (std::ranges::any_of(words, is_there) && std::ranges::none_of(sheet.layout().rows, has_same)) return true;
  }
  return false;
}

Columns columns_to_sum(const Sheet& sheet, const Columns& used) {
  Columns columns;
  const auto add = [&](std::size_t column) {
    if (columns.size() < kMostColumnsSummed && std::ranges::count(columns, column) == 0) columns.push_back(column);
  };
  std::ranges::for_each(used, add);
  for (std::size_t column = 0; column < sheet.layout().width; ++column) add(column);
  return columns;
}

// Each of the last rows is compared with those above it, and the first row with those below it.
std::vector<Candidate> weigh_candidates(const Sheet& sheet, const Columns& columns, std::string_view marks) {
  const std::vector<std::size_t>& rows = sheet.layout().rows;
  std::vector<Candidate> candidates;
  for (std::size_t index = std::max(rows.size(), kLastRows + 2) - kLastRows; index < rows.size(); ++index)
    candidates.push_back({.index = index});
  candidates.push_back({.index = 0});
  std::vector<Amount> amounts(rows.size());
  for (const std::size_t column : columns) {
    const char decimal = marks[column] == 0 ? '.' : marks[column];
    std::ranges::transform(rows, amounts.begin(),
                           [&](std::size_t row) { return amount_of(sheet.cell(row, column), decimal); });
    for (Candidate& candidate : candidates) {
      const std::size_t index = candidate.index;
      const std::span<const Amount> others =
          index == 0 ? std::span(amounts).subspan(1) : std::span(amounts).first(index);
      const auto agreement = agreement_of(amounts[index], others, index == 0 ? others.front() : others.back());
      if (!agreement) continue;
      ++candidate.telling_columns;
      if (agreement->is_sum) candidate.sums.push_back(column);
      if (agreement->is_mean) candidate.means.push_back(column);
      candidate.bits += agreement->bits;
    }
  }
  return candidates;
}

}  // namespace

std::optional<SummaryRow> find_summary_row(const Sheet& sheet, const Columns& used, std::string_view marks) {
  if (sheet.layout().rows.size() < 3) return std::nullopt;
  for (const Candidate& candidate : weigh_candidates(sheet, columns_to_sum(sheet, used), marks)) {
    const std::size_t row = sheet.layout().rows[candidate.index];
    const auto summary = [&](std::string_view kind, std::size_t column) {
      return SummaryRow{.row = row,
                        .cause = message("row {} holds the {} of the rows {} it, such as {} in {}; delete that row",
                                         sheet.grid().number(row), kind, candidate.index == 0 ? "below" : "above",
                                         sheet.cell(row, column), sheet.named(column))};
    };
    const auto are_half = [&](const Columns& columns) { return 2 * columns.size() >= candidate.telling_columns; };
    const bool is_certain = candidate.bits >= kEnoughBits * (are_half(candidate.sums) ? 1 : 2);
    if (is_certain || (!candidate.sums.empty() && says_one_of(sheet, row, kTotalWords))) {
      return summary("totals", candidate.sums[0]);
    }
    if (!candidate.means.empty() && are_half(candidate.means) && says_one_of(sheet, row, kMeanWords)) {
      return summary("means", candidate.means[0]);
    }
  }
  return std::nullopt;
}

}  // namespace dodiff::csv
