#include "dodiff/profile.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/message.hpp"
#include "runtime/plan.hpp"

namespace dodiff {
namespace {

struct Row {
  std::string label;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
  std::int64_t runs = 0;
};

// Adds up the events that have the same label, in the order in which labels first occur.
template <class Label>
std::vector<Row> profile_rows(const Profile& profile, const Label& label_of) {
  std::vector<Row> rows;
  std::unordered_map<std::string, std::size_t> places;
  for (const ProfileEvent& event : profile.events) {
    const auto [place, is_new] = places.emplace(label_of(event), rows.size());
    if (is_new) rows.push_back({.label = place->first});
    Row& row = rows[place->second];
    row.seconds += event.seconds;
    row.flops += event.flops;
    row.bytes += event.bytes;
    ++row.runs;
  }
  return rows;
}

std::string table_of(std::vector<Row> rows, int calls, std::string_view heading) {
  Row total{.label = "total"};
  for (const Row& row : rows) {
    total = {total.label, total.seconds + row.seconds, total.flops + row.flops, total.bytes + row.bytes,
             total.runs + row.runs};
  }
  rows.push_back(total);
  const auto ratio = [](double a, double b) { return b > 0 ? a / b : 0; };
  constexpr std::string_view kPattern = "{:>10} {:>6} {:>6} {:>8} {:>7}  {}\n";
  std::string text = message(kPattern, "us a call", "%", "steps", "GFLOP/s", "GB/s", heading);
  for (const Row& row : rows) {
    text +=
        message(kPattern, fixed(ratio(row.seconds * 1e6, calls), 1), fixed(ratio(100 * row.seconds, total.seconds), 1),
                ratio(static_cast<double>(row.runs), calls), fixed(ratio(row.flops / 1e9, row.seconds), 1),
                fixed(ratio(row.bytes / 1e9, row.seconds), 1), row.label);
  }
  return text;
}

std::string json_text(const nlohmann::json& value) {
  return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

std::string Profile::table_by_op() const {
  std::vector<Row> rows = profile_rows(*this, [](const ProfileEvent& event) { return event.op; });
  std::ranges::stable_sort(rows, std::greater(), &Row::seconds);
  return table_of(std::move(rows), calls, "op");
}

std::string Profile::table_by_step() const { return table_of(profile_rows(*this, runtime::step_text), calls, "step"); }

std::string Profile::chrome_trace() const {
  nlohmann::json list = nlohmann::json::array();
  for (const ProfileEvent& event : events) {
    list.push_back(
        {{"name", event.op},
         {"ph", "X"},
         {"pid", 0},
         {"tid", 0},
         {"ts", event.start_seconds * 1e6},
         {"dur", event.seconds * 1e6},
         {"args", {{"name", event.name}, {"types", event.signature}, {"flops", event.flops}, {"bytes", event.bytes}}}});
  }
  return json_text({{"traceEvents", std::move(list)}});
}

}  // namespace dodiff
