#pragma once

#include <dodiff/data.hpp>
#include <string>

#include "tables.hpp"

// From a file of arrays to the inputs of a model.
namespace dodiff::tools {

// Whether there is an array of that name, of any type.
bool has_array(const Arrays& arrays, const std::string& name);
// Throws, saying why, unless there is an array of numbers of that name.
Tensor numbers_named(const Arrays& arrays, const std::string& name, const std::string& path);

// Reads an npy, npz or safetensors file. Each input takes the array of its name, or else the only one that fits. If
// the selection has a label, that array becomes the labels, and every value must be finite.
Rows read_arrays(const TableFile& file, const Variables& inputs);

// Reads a table or arrays, as the file's name says.
Rows read_rows(const TableFile& file, const Variables& inputs, bool quiet = false);

}  // namespace dodiff::tools
