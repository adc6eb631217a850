#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

// A path is a string: UTF-8 on Windows, and the system's own bytes elsewhere. The library joins paths as strings, since
// libstdc++'s path corrupts the heap if memory runs out while it is appended to. For <filesystem> and <fstream>,
// convert with platform/standard_path.hpp.
namespace dodiff::platform {

// The path of `name` in the folder that holds `path`.
std::string path_beside(std::string_view path, std::string_view name);
// The path of `name` in `folder`.
std::string path_inside(std::string_view folder, std::string_view name);
// What follows the last separator, or a drive.
std::string_view file_name(std::string_view path);

// The absolute path of the file behind any links, if it exists and the system can tell.
std::optional<std::string> real_path(const std::string& path);
inline std::string resolved_path(const std::string& path) { return real_path(path).value_or(path); }

// A stream is a pipe, a socket or a device. What cannot be reached is missing.
enum class FileKind : std::uint8_t { missing, regular, folder, stream };
// Follows links.
FileKind kind_of(const std::string& path);
inline bool is_regular_file(const std::string& path) { return kind_of(path) == FileKind::regular; }
// Whether it is a folder or a stream.
inline bool is_special_file(const std::string& path) {
  const FileKind kind = kind_of(path);
  return kind == FileKind::folder || kind == FileKind::stream;
}

// In no order, and without "." and "..". Nothing, if the folder cannot be listed.
std::vector<std::string> names_in_folder(const std::string& folder);
// Why no file can be created in the folder.
std::error_code check_writable(const std::string& folder);

// A file with such a name is garbage unless it is locked.
inline constexpr std::string_view kTemporaryPrefix = ".dodiff-";
inline constexpr std::string_view kTemporaryEnding = ".tmp";

// None of these throws, and whoever has the old file open or mapped keeps its contents.
// Frees the name at once. On Windows, a file that is in use may stay for a while under a temporary name.
void remove_file(const std::string& path);
// Renames `from`, in one step, to a name that may be taken. If it fails, `to` is as it was.
std::error_code replace_file(const std::string& from, const std::string& to);
// Waits until the folder's names are on the disk, where the file system can.
void flush_folder(const std::string& folder);

}  // namespace dodiff::platform
