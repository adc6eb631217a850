// The sections of a training run's page.
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "dodiff/pictures.hpp"
#include "formats/file/file.hpp"
#include "formats/report/figures.hpp"
#include "formats/report/markup.hpp"

namespace dodiff {
namespace report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::string_view kHead = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 1000px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.6em; overflow-wrap: anywhere; }
h2 { font-size: 1.2em; margin-top: 1.8em; border-bottom: 1px solid #d5dae1; }
.row { display: flex; flex-wrap: wrap; gap: 1em 2.5em; align-items: flex-start; }
.scroll { overflow: auto; max-height: 640px; max-width: 100%; margin: .6em 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .7em; text-align: right; border-bottom: 1px solid #e8ebef; white-space: nowrap; }
.text { text-align: left; white-space: normal; min-width: 8em; max-width: 28em; overflow-wrap: anywhere; }
figure { margin: 0; width: 470px; max-width: 100%; }
figcaption { font-weight: 600; } figcaption span { font-weight: 400; margin-left: .8em; }
svg text { font-size: 12px; fill: #4a5565; }
.grid { stroke: #e8ebef; } .zero { stroke: #4a5565; }
.curve, .dots { fill: none; stroke: currentColor; stroke-width: 2; stroke-linecap: round; stroke-linejoin: round; }
.dots { stroke-width: 5; opacity: .55; }
.series0 { color: #1f66b5; } .series1 { color: #c2570c; }
</style>
)";

// A confusion matrix of more classes is too large to read.
constexpr std::size_t kMostMatrixClasses = 40;

std::string section(std::string_view title, const std::string& body) {
  return body.empty() ? "" : message("<h2>{}</h2>\n{}", escaped(title), body);
}

std::string side_by_side(const std::string& parts) {
  return parts.empty() ? "" : "<div class=\"row\">\n" + parts + "</div>\n";
}

std::string score(double value) { return std::isnan(value) ? "–" : fixed(value, 4); }

std::string_view ending_of(Ending ending) {
  switch (ending) {
    case Ending::converged: return "converged";
    case Ending::stalled: return "stalled";
    case Ending::stopped_early: return "stopped early";
    case Ending::stopped_by_listener: return "stopped by a listener";
    case Ending::interrupted: return "interrupted";
    default: return "completed";
  }
}

std::string curves(const History& history) {
  if (history.epochs.empty()) return {};
  const auto series = [&](const char* name, double Epoch::* member) {
    Series points{.name = name};
    for (const Epoch& epoch : history.epochs) {
      points.ys.push_back(epoch.*member);
      points.xs.push_back(static_cast<double>(points.ys.size()));
    }
    return points;
  };
  const std::vector<double> seconds = series("", &Epoch::seconds).ys;
  const Chart losses{.title = "Loss",
                     .x_name = "epoch",
                     .series = {series("training", &Epoch::loss), series("validation", &Epoch::validation_loss)}};
  const Chart accuracy{
      .title = "Validation accuracy", .x_name = "epoch", .series = {{}, series("", &Epoch::validation_accuracy)}};
  return table(
             {{"Run", "Epochs", "Steps", "Seconds", "Last loss"},
              {std::string(ending_of(history.ending)), std::to_string(seconds.size()), std::to_string(history.steps),
               figure(std::accumulate(seconds.begin(), seconds.end(), 0.0), 3), figure(history.epochs.back().loss)}}) +
         side_by_side(figure_of(losses) + figure_of(accuracy));
}

// Classes are numbered across the top, where long names would not fit.
std::string confusion_matrix(const std::vector<Sizes>& counts, const std::vector<std::string>& names) {
  std::string html = R"(<div class="scroll"><table><tr><th class="text">Actual, by predicted</th>)";
  for (std::size_t index = 0; index < names.size(); ++index)
    html += message("<th title=\"{}\">{}</th>", escaped(names[index]), index);
  for (std::size_t actual = 0; actual < names.size(); ++actual) {
    const double total = std::max(1.0, std::accumulate(counts[actual].begin(), counts[actual].end(), 0.0));
    html += message("</tr>\n<tr><td class=\"text\">{}</td>", escaped(names[actual]));
    for (std::size_t predicted = 0; predicted < names.size(); ++predicted) {
      const auto count = static_cast<double>(counts[actual][predicted]);
      html += message("<td style=\"background: rgba({}, {})\">{}</td>",
                      actual == predicted ? "31, 102, 181" : "194, 87, 12", fixed(0.55 * std::sqrt(count / total), 2),
                      counts[actual][predicted]);
    }
  }
  return html + "</tr></table></div>\n";
}

std::string commonest_mistakes(std::vector<ConfusionCount> counts, const std::vector<std::string>& names) {
  std::ranges::stable_sort(counts, std::greater(), &ConfusionCount::rows);
  Rows rows{{"Actual", "Mistaken for", "Rows"}};
  for (const auto& [actual, predicted, count] : counts) {
    if (std::min(actual, predicted) < 0 || std::max(actual, predicted) >= std::ssize(names)) {
      fail("the report's confusion counts must be of the classes 0 to {}", names.size() - 1);
    }
    if (actual != predicted && rows.size() <= kMostMatrixClasses)
      rows.push_back({names[actual], names[predicted], std::to_string(count)});
  }
  return table(rows, 2);
}

std::string classification(const ClassificationMetrics& metrics, const std::vector<std::string>& classes) {
  const std::size_t count = metrics.classes.size();
  const bool shows_matrix = count <= kMostMatrixClasses;
  const auto is_uneven = [&](const Sizes& row) { return row.size() != count; };
  if (shows_matrix && (metrics.confusion.size() != count || std::ranges::any_of(metrics.confusion, is_uneven))) {
    fail("the report's confusion matrix must have a row and a column for each of {} classes", count);
  }
  const auto row_of = [](const std::string& name, const ClassScores& scores) -> std::vector<std::string> {
    return {name, score(scores.precision), score(scores.recall), score(scores.f1), score(scores.roc_auc)};
  };
  std::vector<std::string> names;
  Rows rows{{"Class", "Precision", "Recall", "F1", "ROC AUC"}, row_of("Mean", metrics.mean)};
  for (std::size_t index = 0; index < count; ++index) {
    names.push_back(std::to_string(index));
    if (index < classes.size() && classes[index] != names.back()) names.back() += ": " + classes[index];
    rows.push_back(row_of(names.back(), metrics.classes[index]));
  }
  return side_by_side(table(rows) + (shows_matrix ? confusion_matrix(metrics.confusion, names)
                                                  : commonest_mistakes(metrics.sparse_confusion, names)));
}

std::string results(const Evaluation& evaluation, const std::vector<std::string>& classes) {
  Rows rows{{"Loss"}, {figure(evaluation.loss)}};
  const auto add = [&](const char* name, const std::string& value) {
    rows[0].emplace_back(name);
    rows[1].push_back(value);
  };
  std::string details;
  if (evaluation.classification) {
    add("Accuracy", score(evaluation.classification->accuracy));
    details = classification(*evaluation.classification, classes);
  }
  if (evaluation.regression) {
    add("MSE", figure(evaluation.regression->mse));
    add("MAE", figure(evaluation.regression->mae));
    add("R²", score(evaluation.regression->r2));
  }
  if (evaluation.regression && evaluation.predictions.defined()) {
    Series residuals{.xs = evaluation.predictions.to_vector<double>(), .ys = evaluation.targets.to_vector<double>()};
    if (residuals.xs.size() != residuals.ys.size()) {
      fail("the report has {} predictions, but {} targets", residuals.xs.size(), residuals.ys.size());
    }
    for (std::size_t at = 0; at < residuals.xs.size(); ++at) residuals.ys[at] -= residuals.xs[at];
    details = figure_of({.title = "Residuals: target less prediction",
                         .x_name = "prediction",
                         .series = {residuals},
                         .is_scatter = true});
  }
  return table(rows, 0) + details;
}

// As an image, nothing in it can run or reach the page.
std::string picture(std::string_view svg) {
  if (svg.empty()) return {};
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string address;
  for (const char letter : svg) {
    const auto byte = static_cast<unsigned char>(letter);
    if (byte < ' ' || byte > '~' || std::string_view("%#\"&<>").find(letter) != std::string_view::npos) {
      address += {'%', kDigits[byte >> 4U], kDigits[byte & 15U]};
    } else {
      address += letter;
    }
  }
  return message("<div class=\"scroll\"><img alt=\"The graph\" src=\"data:image/svg+xml,{}\"></div>\n", address);
}

std::string parameters(const Graph& graph) {
  Rows rows{{"Parameter", "Type", "Elements"}, {"All", "", ""}};
  std::int64_t total = 0;
  for (const Variable& parameter : graph.parameters()) {
    const std::int64_t count = parameter.shape().element_count().size();
    rows.push_back({parameter.name(), to_string(parameter.type()), std::to_string(count)});
    total += count;
  }
  rows[1][2] = std::to_string(total);
  return table(rows, 2);
}

std::string profile_of(const Profile& profile) {
  if (profile.events.empty()) return {};
  std::map<std::string, ProfileEvent> by_op;
  double total = 0;
  for (const ProfileEvent& event : profile.events) {
    by_op[event.op].seconds += event.seconds;
    by_op[event.op].flops += event.flops;
    by_op[event.op].bytes += event.bytes;
    total += event.seconds;
  }
  std::multimap<double, std::vector<std::string>> slowest_first;
  for (const auto& [op, sum] : by_op) {
    const auto rate = [seconds = sum.seconds](double amount) {
      return amount > 0 && seconds > 0 ? fixed(amount / seconds / 1e9, 1) : "";
    };
    slowest_first.insert({-sum.seconds,
                          {op, fixed(1e6 * sum.seconds / profile.calls, 1), fixed(100 * sum.seconds / total, 1) + "%",
                           rate(sum.flops), rate(sum.bytes)}});
  }
  Rows rows{{"Op, or fused ops", "µs a step", "Share", "GFLOP/s", "GB/s"}};
  for (const auto& [seconds, row] : slowest_first) rows.push_back(row);
  return table(rows);
}

}  // namespace
}  // namespace report

std::string to_html(const Report& report) {
  using namespace report;
  std::string html = message("{0}<title>{1}</title></head>\n<body><h1>{1}</h1>\n", kHead, escaped(report.title));
  html += section("Training", curves(report.history));
  if (report.evaluation) html += section("On the " + report.evaluated_on, results(*report.evaluation, report.classes));
  html += section("Graph", side_by_side(picture(report.graph_svg) + (report.graph ? parameters(*report.graph) : "")));
  html += section("Profile", profile_of(report.history.profile));
  return html + "</body></html>\n";
}

void save_html(const Report& report, const FilePath& path) {
  naming_file(path, [&] { write_file(path.string(), {to_html(report)}); });
}

}  // namespace dodiff
