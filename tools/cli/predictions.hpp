#pragma once

#include <dodiff/data.hpp>
#include <dodiff/eval.hpp>
#include <vector>

namespace dodiff::tools {

// Each output's columns, named after the model's classes or targets. The predicted class comes first if one of the
// outputs was trained on classes; a note says if that one is left out. The results were computed from `feeds`.
std::vector<CsvColumn> result_columns(const Variables& outputs, const std::vector<Tensor>& results, const Feeds& feeds);

}  // namespace dodiff::tools
