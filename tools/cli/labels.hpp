#pragma once

#include <string>
#include <vector>

#include "tables.hpp"

// From a data file's labels to what a loss compares with the model's output.
namespace dodiff::tools {

// "0", "1" and so on.
std::vector<std::string> numbered_classes(std::int64_t count);
// The names in the order of their indices: numbers by value, and then words by their bytes.
std::vector<std::string> sorted_classes(std::vector<std::string> names);

// Sets the table's classes and labels from a name for each row. The classes are the selection's if it has any, and
// else the names in rising order.
void number_classes(const std::vector<std::string>& labels, const TableFile& file, Table& table);

// Makes the labels int64[rows] indices of the model's outputs, and gives each output a class. One output serves two.
void match_classes(Table& table, std::int64_t outputs, const TableFile& file);
// Makes the labels [rows, outputs] in the type of `output`.
void match_targets(Table& table, const Variable& output, std::int64_t outputs, const TableFile& file);

}  // namespace dodiff::tools
