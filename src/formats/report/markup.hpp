#pragma once

#include <string>
#include <string_view>
#include <vector>

// Pieces of HTML. Text is escaped by the function that takes it.
namespace dodiff::report {

std::string escaped(std::string_view text);

// The first row is the header. The first `text_columns` are set to the left, and the others, of numbers, to the right.
std::string table(const std::vector<std::vector<std::string>>& rows, std::size_t text_columns = 1);

struct Series {
  std::string name{};
  std::vector<double> xs{};
  std::vector<double> ys{};
};

struct Chart {
  std::string title{};
  std::string x_name{};
  std::vector<Series> series{};
  // Dots and a line at zero, instead of curves.
  bool is_scatter = false;
};

// Points that are not finite are left out, and a chart of no points is empty. Curves that span two decades get a
// logarithmic axis.
std::string figure_of(const Chart& chart);

}  // namespace dodiff::report
