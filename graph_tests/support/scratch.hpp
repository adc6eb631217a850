#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dodiff::testing {

// A new, empty folder that is removed at the end of its scope.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string path(const std::string& name = {}) const { return folder_ + "/" + name; }
  // Returns the file's path.
  std::string write(const std::string& name, std::string_view contents) const;
  std::string read(const std::string& name) const;
  // Sorted.
  std::vector<std::string> names() const;

 private:
  std::string folder_;
};

}  // namespace dodiff::testing
