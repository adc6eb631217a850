#include "images/folder.hpp"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <dodiff/error.hpp>
#include <dodiff/io.hpp>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>

#include "images/decoder.hpp"
#include "paths.hpp"
#include "platform/paths.hpp"
#include "platform/standard_path.hpp"
#include "terminal.hpp"

namespace dodiff::tools {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t kLargestImageFile = std::uintmax_t{1} << 30U;

std::string joined(const std::string& folder, const std::string& name) {
  return name.empty() ? folder : platform::path_inside(folder, name);
}

// Unicode's NFC. Text that is not UTF-8 gets escapes.
std::string composed(const std::string& text) {
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> result(
      utf8proc_NFC(reinterpret_cast<const utf8proc_uint8_t*>(text.c_str())), [](void* memory) { std::free(memory); });
  return result ? reinterpret_cast<const char*>(result.get()) : printable(text);
}

// What systems and programs leave among a user's files. Some of these hold thumbnails or deleted images.
bool is_clutter(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"});
  return name.starts_with('.') || std::ranges::find(kNames, name) != kNames.end();
}

bool has_image_ending(const std::string& path) {
  return has_ending(path,
                    {".png",  ".jpg",  ".jpeg", ".jpe", ".jfif", ".gif", ".bmp", ".tif", ".tiff", ".webp", ".heic",
                     ".heif", ".avif", ".jp2",  ".jxl", ".ppm",  ".pgm", ".pbm", ".pnm", ".tga",  ".exr",  ".dcm",
                     ".dng",  ".cr2",  ".cr3",  ".nef", ".arw",  ".orf", ".raf", ".rw2", ".psd",  ".svg"});
}

std::string first_bytes(std::ifstream& file) {
  std::string start(kSignatureBytes, '\0');
  file.read(start.data(), kSignatureBytes);
  start.resize(static_cast<std::size_t>(file.gcount()));
  return start;
}

bool holds_image(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  std::ifstream file(path, std::ios::binary);
  return !image_format(first_bytes(file)).empty();
}

// Calls `visit(name, entry)` for all but the clutter, in any order.
template <class Visit>
void for_each_entry(const std::string& folder, const Visit& visit) {
  std::error_code error;
  for (fs::directory_iterator entries(platform::to_path(folder), error); !error && entries != fs::directory_iterator();
       entries.increment(error)) {
    const std::string name = platform::to_text(entries->path().filename());
    if (!is_clutter(name)) visit(name, *entries);
  }
  if (error) throw Error(fmt::format("{}: cannot read the folder: {}", folder, error.message()), ErrorKind::file);
}

std::set<std::string> subfolders_of(const std::string& folder) {
  std::set<std::string> names;
  for_each_entry(folder, [&](const std::string& name, const fs::directory_entry& entry) {
    if (std::error_code error; entry.is_directory(error)) names.insert(name);
  });
  return names;
}

bool is_within(const fs::path& inner, const fs::path& outer) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

std::vector<std::string> images_below(const std::string& root, bool quiet) {
  std::vector<std::string> names;
  std::set<fs::path> visited;
  std::error_code error;
  // MinGW's <filesystem> does not know of links.
  const auto location = [](const fs::path& path) {
    return platform::to_path(platform::resolved_path(platform::to_text(path)));
  };
  const fs::path root_location = location(platform::to_path(root));
  // Links come last, so that images belong to the folder in which they really lie.
  std::set<std::pair<bool, std::string>> pending{{false, ""}};
  while (!pending.empty()) {
    const auto [is_link, folder] = pending.extract(pending.begin()).value();
    const std::string path = joined(root, folder);
    const fs::path target = location(platform::to_path(path));
    const bool leads_up = is_link && (is_within(root_location, target) ||
                                      is_within(location(platform::to_path(path).parent_path()), target));
    if (leads_up || !visited.insert(target).second) {
      if (!quiet) print_note("{}: this link leads back to the data, and is passed over", path);
      continue;
    }
    for_each_entry(path, [&, &parent = folder](const std::string& name, const fs::directory_entry& entry) {
      if (entry.is_directory(error)) {
        pending.emplace(location(entry.path()) != target / entry.path().filename(), joined(parent, name));
      } else if (has_image_ending(name) || holds_image(entry.path())) {
        names.push_back(joined(parent, name));
      } else if (!entry.exists(error) && !quiet) {
        print_note("{}: this link leads nowhere, and is passed over", joined(path, name));
      }
    });
  }
  // Each name follows its composed form while they are sorted.
  for (std::string& name : names) name.insert(0, composed(name) + '\0');
  std::ranges::sort(names);
  for (std::string& name : names) name = name.substr(name.find('\0') + 1);
  return names;
}

enum class Part : std::uint8_t { none, training, validation, test };

// The part of a data set that a name such as "train", "Testing" or "seg_val" stands for.
Part part_named(const std::string& name) {
  std::string words = " ";
  for (const char letter : name) {
    const char lower = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    words += lower >= 'a' && lower <= 'z' ? lower : ' ';
  }
  words += ' ';
  const auto has = [&](std::string_view word) { return words.find(word) != std::string::npos; };
  if (has(" train ") || has(" training ")) return Part::training;
  if (has(" val ") || has(" valid ") || has(" validation ")) return Part::validation;
  return has(" test ") || has(" testing ") ? Part::test : Part::none;
}

ImageFiles images_in_classes(const std::string& folder, bool quiet) {
  ImageFiles files = find_images(folder, quiet);
  const auto is_loose = [](const std::string& name) { return name.find('/') == std::string::npos; };
  const auto loose = std::ranges::count_if(files.names, is_loose);
  if (loose == files.count()) {
    throw Error(folder + ": training needs a subfolder for each class, with the images of that class in it");
  }
  if (loose > 0 && !quiet) {
    print_note("{}: images beside the class folders have no class, and are passed over: \"{}\"{}", folder,
               *std::ranges::find_if(files.names, is_loose), loose > 1 ? fmt::format(" and {} more", loose - 1) : "");
  }
  std::erase_if(files.names, is_loose);
  std::set<std::string> empty = subfolders_of(folder);
  for (const std::string& name : files.names) empty.erase(name.substr(0, name.find('/')));
  for (const std::string& name : empty) {
    if (!quiet) print_note("{}: this folder has no images, and is passed over", joined(folder, name));
  }
  return files;
}

}  // namespace

bool is_images(const std::string& path) {
  std::error_code error;
  const fs::path location = platform::to_path(path);
  if (fs::is_directory(location, error) || has_image_ending(path)) return true;
  // On some systems, looking into a name such as /dev/stdin would use up the start of a table.
  const bool is_descriptor = path == "/dev/stdin" || path.starts_with("/dev/fd/");
  return !is_arrays(path) && !is_descriptor && holds_image(location);
}

bool is_missing_folder(const std::string& path) {
  std::error_code error;
  return !platform::to_path(path).has_extension() && !fs::exists(platform::to_path(path), error);
}

void refuse_to_overwrite_image(const std::string& destination) {
  if (holds_image(platform::to_path(destination))) throw Error(destination + ": that would overwrite an image");
}

std::string ImageFiles::path(std::int64_t index) const {
  return joined(folder, names[static_cast<std::size_t>(index)]);
}

std::string ImageFiles::read(std::int64_t index) const {
  const fs::path location = platform::to_path(path(index));
  std::error_code error;
  const std::uintmax_t size = fs::file_size(location, error);
  if (error) throw Error("cannot read it: " + error.message());
  std::ifstream file(location, std::ios::binary);
  if (!file) throw Error("cannot read it: " + std::generic_category().message(errno));
  require_readable_format(first_bytes(file));
  if (size > kLargestImageFile) throw Error("the file has more than the limit of 1 GiB");
  std::string bytes(static_cast<std::size_t>(size), '\0');
  file.clear();
  if (!file.seekg(0).read(bytes.data(), std::ssize(bytes))) throw Error("cannot read all of it");
  return bytes;
}

ImageFiles find_images(const std::string& path, bool quiet) {
  std::error_code error;
  if (!fs::is_directory(platform::to_path(path), error)) return {.folder = "", .names = {path}};
  ImageFiles files{.folder = path, .names = images_below(path, quiet)};
  if (files.names.empty()) throw Error(path + ": the folder has no PNG or JPEG images");
  return files;
}

ClassFolders find_class_folders(const std::string& path, bool wants_validation, bool quiet) {
  const std::set<std::string> subfolders = subfolders_of(path);
  const auto named = [&](Part part) {
    std::vector<std::string> names;
    std::ranges::copy_if(subfolders, std::back_inserter(names),
                         [&](const std::string& name) { return part_named(name) == part; });
    return names;
  };
  std::vector<std::string> training = named(Part::training);
  // The plain name wins over others, such as "train_masks".
  if (subfolders.contains("train")) training = {"train"};
  std::vector<std::string> validation = named(Part::validation);
  // "train" may be a class too, among other vehicles.
  const bool has_only_parts = named(Part::none).empty() && named(Part::training).size() == 1;
  const bool has_other_part = !validation.empty() || !named(Part::test).empty();
  const bool may_hold_classes = training.size() == 1 && !subfolders_of(joined(path, training[0])).empty();
  if (!has_only_parts && !(has_other_part && may_hold_classes)) {
    if (may_hold_classes && !quiet) {
      print_note("{}: this folder is taken as one class; if it holds the class folders, give it to --data",
                 joined(path, training[0]));
    }
    return {.training = images_in_classes(path, quiet), .validation = {}};
  }
  if (!wants_validation) validation.clear();
  validation.resize(std::min<std::size_t>(validation.size(), 1));
  for (const std::string& name : subfolders) {
    const std::string_view use = name == training[0]                        ? "the training images"
                                 : std::ranges::count(validation, name) > 0 ? "the validation images"
                                                                            : "passed over";
    if (!quiet) print_note("{}: {}", joined(path, name), use);
  }
  ClassFolders folders{.training = images_in_classes(joined(path, training[0]), quiet), .validation = {}};
  if (!validation.empty()) folders.validation = images_in_classes(joined(path, validation[0]), quiet);
  return folders;
}

std::string class_of_image(const std::string& name) { return composed(name.substr(0, name.find('/'))); }

}  // namespace dodiff::tools
