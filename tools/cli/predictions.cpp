#include "predictions.hpp"

#include <algorithm>

#include "names.hpp"
#include "scores.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

Tensor predicted_classes(const Variable& output, const Tensor& scores, const TableNames& names, const Feeds& feeds) {
  if (scores.shape()[1] > 1) return run_op("argmax", {scores}, {{"axis", 1}})[0];
  if (scores.shape()[0] == 0) return scores;
  const double threshold = names.threshold ? *names.threshold : Scores(output, feeds).threshold();
  return run_op("greater", {scores, Tensor::full(scores.dtype(), {}, threshold)})[0];
}

}  // namespace

std::vector<CsvColumn> result_columns(const Variables& outputs, const std::vector<Tensor>& results,
                                      const Feeds& feeds) {
  const TableNames names(outputs[0].graph());
  if (!names.classifier.empty() && std::ranges::count(outputs, names.classifier, &Variable::name) == 0) {
    print_note("\"{0}\" was trained on the classes; --output {0} gives the class column", names.classifier);
  }
  std::vector<CsvColumn> columns;
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const Tensor& result = results[index];
    const std::int64_t rows = result.rank() == 0 ? 1 : result.shape()[0];
    const std::int64_t width = rows == 0 ? 1 : result.element_count() / rows;
    const Tensor matrix = result.reshaped({rows, width});
    const Tensor transposed = run_op("transpose", {matrix})[0];
    const std::string name = outputs[index].name();
    const bool has_classes = name == names.classifier && is_floating(result.dtype()) && result.rank() > 0 &&
                             std::max<std::int64_t>(width, 2) == std::ssize(names.classes);
    const bool has_targets = name == names.regressor && width == std::ssize(names.targets);
    for (std::int64_t column = 0; column < width; ++column) {
      std::string part = has_classes && width > 1 ? names.classes[column] : has_targets ? names.targets[column] : "";
      if (part.empty() && width > 1) part = std::to_string(column);
      const bool is_plain = width == 1 && (part.empty() || part == name);
      columns.push_back(
          {.name = is_plain ? name : fmt::format("{}[{}]", name, part), .values = transposed.rows(column, column + 1)});
    }
    if (!has_classes) continue;
    const Tensor classes = predicted_classes(outputs[index], matrix, names, feeds);
    columns.insert(columns.begin(), {.name = "class", .values = classes, .classes = names.classes});
  }
  return columns;
}

}  // namespace dodiff::tools
