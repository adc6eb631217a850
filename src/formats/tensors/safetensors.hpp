#pragma once

#include "formats/file/file.hpp"

namespace dodiff {

// As load_safetensors. Tensors that are mapped read-only count against no limit on data.
NamedTensors read_safetensors(const FilePath& path, InputFile::Mapping mapping);
NamedTensors read_safetensors(InputFile& file, InputFile::Mapping mapping);

// The bytes of a safetensors file. Those of the elements stay in their tensors, which must outlive it.
class SafetensorsBytes {
 public:
  explicit SafetensorsBytes(const NamedTensors& tensors);
  SafetensorsBytes(const SafetensorsBytes&) = delete;
  SafetensorsBytes& operator=(const SafetensorsBytes&) = delete;

  const std::vector<std::string_view>& parts() const { return parts_; }

 private:
  std::string header_;
  std::vector<std::string_view> parts_;
};

}  // namespace dodiff
