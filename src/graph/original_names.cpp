#include "graph/original_names.hpp"

#include <algorithm>
#include <utility>
#include <vector>

namespace dodiff {
namespace {

// The keys of two lists of the same length.
constexpr const char* kRenamedKey = "renamed_weights";
constexpr const char* kOriginalsKey = "original_names";
constexpr std::string_view kTransposeMark = ".T";

std::vector<std::string> metadata_list(const Metadata& metadata, const char* key) {
  const auto found = metadata.find(key);
  const auto* list = found == metadata.end() ? nullptr : std::get_if<std::vector<std::string>>(&found->second);
  return list == nullptr ? std::vector<std::string>() : *list;
}

}  // namespace

OriginalNames original_names(const Graph& graph) {
  const Metadata metadata = graph.metadata();
  const std::vector<std::string> renamed = metadata_list(metadata, kRenamedKey);
  std::vector<std::string> originals = metadata_list(metadata, kOriginalsKey);
  OriginalNames names;
  for (std::size_t index = 0; index < std::min(renamed.size(), originals.size()); ++index) {
    std::string& name = originals[index];
    const bool is_transposed = name.ends_with(kTransposeMark);
    if (is_transposed) name.resize(name.size() - kTransposeMark.size());
    names[renamed[index]] = {.name = std::move(name), .is_transposed = is_transposed};
  }
  return names;
}

void add_original_names(const Graph& graph, const OriginalNames& names, const std::string& scope) {
  OriginalNames all = original_names(graph);
  const std::size_t earlier = all.size();
  for (const auto& [variable, original] : names) {
    if (graph.contains(scope + variable))
      all.emplace(scope + variable, OriginalName{scope + original.name, original.is_transposed});
  }
  if (all.size() == earlier) return;
  std::vector<std::string> renamed;
  std::vector<std::string> originals;
  for (const auto& [variable, original] : all) {
    renamed.push_back(variable);
    originals.push_back(original.name + std::string(original.is_transposed ? kTransposeMark : ""));
  }
  Metadata metadata = graph.metadata();
  metadata[kRenamedKey] = std::move(renamed);
  metadata[kOriginalsKey] = std::move(originals);
  graph.set_metadata(std::move(metadata));
}

OriginalName original_name(const OriginalNames& names, const std::string& variable) {
  if (const auto found = names.find(variable); found != names.end()) return found->second;
  const std::size_t slash = variable.rfind('/');
  const auto whole = slash == std::string::npos ? names.end() : names.find(variable.substr(0, slash));
  return {.name = whole == names.end() ? variable : whole->second.name + variable.substr(slash)};
}

}  // namespace dodiff
