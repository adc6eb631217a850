#pragma once

#include <string>
#include <vector>

#include "tables.hpp"

// From a data file's labels to what a loss compares with the model's output.
namespace dodiff::tools {

// Sets the table's classes and labels from a name for each row. The classes are the selection's if it has any, and
// else the names in rising order.
void number_classes(const std::vector<std::string>& labels, const TableFile& file, Table& table);

// Makes the labels int64[rows] indices of the model's outputs, and gives each output a class. One output serves two.
void match_classes(Table& table, std::int64_t outputs, const TableFile& file);
// Makes the labels [rows, outputs] in the type of `output`.
void match_targets(Table& table, const Variable& output, std::int64_t outputs, const TableFile& file);

}  // namespace dodiff::tools
