#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

// What a file's name says about its format, and which files a subcommand may write.
namespace dodiff::tools {

// Whether the path has one of these endings, in any case.
bool has_ending(const std::string& path, std::initializer_list<std::string_view> endings);
// CSV and its kin, plain or gzipped.
bool is_table(const std::string& path);
bool is_arrays(const std::string& path);

// Whether both paths lead to one file, or would once it exists. A pipe or a device is never the same file.
bool is_same_file(const std::string& first, const std::string& second);

// Each throws if writing `destination` would replace something that the subcommand needs. `what` names it.
void refuse_to_overwrite(const std::string& destination, const std::string& other, std::string_view what);
// The files that a model names: its weights or its external data.
void refuse_to_overwrite_weights(const std::string& destination, const std::string& model);
// The model's own file too.
void refuse_to_overwrite_model(const std::string& destination, const std::string& model);

// Throws if a model's destination is named as a TensorFlow graph, or as data.
void refuse_other_formats(const std::string& destination);

}  // namespace dodiff::tools
