#pragma once

#include <cstdint>
#include <string>
#include <vector>

// Finding the images in a folder.
namespace dodiff::tools {

// Whether --data names images: a folder, or one image.
bool is_images(const std::string& path);
// Whether the path does not exist and has no extension.
bool is_missing_folder(const std::string& path);
// Throws if `destination` holds an image, which may be one of the data.
void refuse_to_overwrite_image(const std::string& destination);

struct ImageFiles {
  std::int64_t count() const { return std::ssize(names); }
  std::string path(std::int64_t index) const;
  // The file's bytes. Throws, without its name, unless they start as those of a PNG or JPEG image.
  std::string read(std::int64_t index) const;

  std::string folder;
  // The paths within the folder, with slashes, in an order that is the same on every system.
  std::vector<std::string> names;
};

// Lists every file that has an image's name or contents, in any format, at any depth. Hidden files and folders are
// passed over, and a folder is visited once, however many links lead to it. Throws if there are no images.
ImageFiles find_images(const std::string& path, bool quiet);

struct ClassFolders {
  ImageFiles training;
  // Empty unless the folder is divided into train/ and val/.
  ImageFiles validation;
};

// Lists the images that are in a class's subfolder. Unless `quiet`, notes say what else was passed over.
ClassFolders find_class_folders(const std::string& path, bool wants_validation, bool quiet);
// The class of an image with this name. It is valid UTF-8, in the composed form, which macOS does not always use.
std::string class_of_image(const std::string& name);

}  // namespace dodiff::tools
