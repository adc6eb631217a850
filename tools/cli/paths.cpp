#include "paths.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <dodiff/error.hpp>
#include <dodiff/interchange.hpp>
#include <filesystem>

#include "platform/paths.hpp"
#include "platform/standard_path.hpp"

namespace dodiff::tools {
namespace {

namespace fs = std::filesystem;

// It also follows a last link whose target does not exist yet.
fs::path future_location(const std::string& name) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  fs::path path = fs::absolute(platform::to_path(name), error);
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  path = fs::weakly_canonical(path, error);
  return path.has_filename() ? path : path.parent_path();
}

}  // namespace

bool has_ending(const std::string& path, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) { return FilePath(path).has_extension(ending); });
}

bool is_table(const std::string& path) {
  return has_ending(path, {".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"});
}

bool is_arrays(const std::string& path) { return has_ending(path, {".npy", ".npz", ".safetensors"}); }

bool is_same_file(const std::string& first, const std::string& second) {
  if (first.empty() || second.empty()) return false;
  if (const platform::FileKind kind = platform::kind_of(first); kind != platform::FileKind::missing) {
    std::error_code error;
    return kind != platform::FileKind::stream &&
           fs::equivalent(platform::to_path(first), platform::to_path(second), error);
  }
  const fs::path location = future_location(first);
  return !location.empty() && location == future_location(second);
}

void refuse_to_overwrite(const std::string& destination, const std::string& other, std::string_view what) {
  if (is_same_file(destination, other)) throw Error(fmt::format("{}: that would overwrite {}", destination, what));
}

void refuse_to_overwrite_weights(const std::string& destination, const std::string& model) {
  // A model that comes through a pipe can be read only once.
  if (!platform::is_regular_file(destination) || !platform::is_regular_file(model)) return;
  for (const std::string& weights : weights_files(model)) {
    refuse_to_overwrite(destination, weights, "the weights of " + model);
  }
}

void refuse_to_overwrite_model(const std::string& destination, const std::string& model) {
  refuse_to_overwrite(destination, model, "the model");
  refuse_to_overwrite_weights(destination, model);
}

void refuse_other_formats(const std::string& destination) {
  if (has_ending(destination, {".pb"})) throw Error(destination + ": TensorFlow graphs are read, but not written");
  if (is_arrays(destination) || has_ending(destination, {".csv", ".tsv", ".gz"})) {
    throw Error(destination + ": a model is written as .json or .onnx");
  }
}

}  // namespace dodiff::tools
