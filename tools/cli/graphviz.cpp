#include "graphviz.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <dodiff/error.hpp>
#include <map>
#include <ranges>
#include <sstream>
#include <vector>

#include "platform/program.hpp"

namespace dodiff::tools {
namespace {

// Graphviz's time grows with the square of a layout's points, or faster.
constexpr std::int64_t kMostLayoutPoints = 4000;
// Past this many, it is told to be quick, and draws straight edges.
constexpr std::int64_t kManyLayoutPoints = 600;
// A row's cost grows with the square of its width: one of 500 boxes counts as 500 more points.
constexpr std::int64_t kWideRow = 500;
// For the tangles that a count of points does not foresee.
constexpr std::chrono::seconds kLongestLayout{20};

constexpr std::string_view kSmallerPicture =
    "fold its name scopes with `dodiff show --depth`, or lay it out yourself from `dodiff show --dot`";

// Graphviz puts the boxes in rows, and gives an edge a point in each row that it crosses. This estimates those points
// and the boxes together. to_dot lists the edges into a box before those out of it.
std::int64_t layout_points(const std::string& dot) {
  struct Box {
    std::int64_t row = 0;
    std::int64_t lowest_row = INT64_MAX;  // that is above all of its readers
    std::int64_t pull = 0;                // edges out, less edges in

    std::int64_t final_row() const { return pull >= 0 && lowest_row != INT64_MAX ? lowest_row : row; }
  };
  std::map<std::string, Box> boxes;
  std::vector<std::pair<Box*, Box*>> edges;
  std::istringstream lines(dot);
  for (std::string line; std::getline(lines, line);) {
    std::string first;
    std::string arrow;
    std::string second;
    std::istringstream(line) >> first >> arrow >> second;
    if (!first.starts_with('n') || first == "node") continue;
    Box& from = boxes[first];
    if (arrow != "->") continue;
    Box& to = boxes[second];
    to.row = std::max(to.row, from.row + 1);
    ++from.pull;
    --to.pull;
    edges.emplace_back(&from, &to);
  }
  // A parameter, for one, moves down to just above its reader.
  for (const auto& [from, to] : std::views::reverse(edges))
    from->lowest_row = std::min(from->lowest_row, to->final_row() - 1);
  std::int64_t points = std::ssize(boxes);
  for (const auto& [from, to] : edges)
    points += std::max<std::int64_t>(std::abs(to->final_row() - from->final_row()) - 1, 0);
  std::map<std::int64_t, std::int64_t> widths;
  for (const auto& [name, box] : boxes) ++widths[box.final_row()];
  for (const auto& [row, width] : widths) points += width * width / kWideRow;
  return points;
}

}  // namespace

std::string to_svg(const std::string& dot) {
  const std::int64_t points = layout_points(dot);
  if (points > kMostLayoutPoints) {
    throw Error(
        fmt::format("the graph is too large to draw: it has about {} boxes and bends of edges, and the limit is {}; {}",
                    points, kMostLayoutPoints, kSmallerPicture));
  }
  std::vector<std::string> words{"dot", "-Tsvg"};
  if (points > kManyLayoutPoints)
    words.insert(words.end(), {"-Gnslimit=0.2", "-Gnslimit1=1", "-Gmclimit=0.05", "-Gsplines=line"});
  using Ending = platform::Filtered::Ending;
  platform::Filtered svg = platform::filter_through(words, dot, kLongestLayout);
  switch (svg.ending) {
    case Ending::succeeded: break;
    case Ending::failed: throw Error("Graphviz's `dot` failed");
    case Ending::not_found: throw Error("drawing needs Graphviz, but its program `dot` is not on the PATH");
    case Ending::no_temporary_file: throw Error("cannot write a temporary file for Graphviz");
    case Ending::too_slow:
      throw Error(
          fmt::format("Graphviz did not lay the graph out in {} seconds; {}", kLongestLayout.count(), kSmallerPicture));
  }
  return std::move(svg.output);
}

}  // namespace dodiff::tools
