#include "images/options.hpp"

#include <fmt/format.h>

#include <dodiff/error.hpp>

namespace dodiff::tools {

std::optional<std::string> ImageOptions::conflict(const TableFile& data, bool has_images) const {
  if (!has_images) {
    const std::string option = !settings.empty() ? settings.begin()->first
                               : skip_unreadable ? "--skip-unreadable"
                               : replace_head    ? "--replace-head"
                               : freeze          ? "--freeze"
                               : augment.empty() ? ""
                                                 : "--augment";
    if (option.empty()) return std::nullopt;
    return fmt::format("{} is for images, but --data names no folder", option);
  }
  const CsvSelection& selection = data.selection;
  if (!selection.labels.empty()) return "--label is for tables; an image's class is the name of its folder";
  if (!selection.columns.empty() || !selection.ignore.empty() || selection.drop_incomplete ||
      data.dialect.separator != 0 || data.dialect.decimal != 0 || data.dialect.header) {
    return "the options for columns and rows are for tables, but --data names images";
  }
  try {
    const Preprocessing parsed(settings);
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

}  // namespace dodiff::tools
