#include "c_api/arguments.hpp"

#include <utf8proc.h>

namespace dodiff::c_api {

void require_pointer(bool is_given, Name name) {
  if (!is_given) throw Error(name.quoted() + " is null");
}

void require_array(bool is_given, std::int64_t count, Name name) {
  if (count < 0 || !std::in_range<std::ptrdiff_t>(count)) {
    throw Error(name.quoted() + " cannot have " + std::to_string(count) + " items");
  }
  require_pointer(is_given || count == 0, name);
}

std::string_view text_of(const char* text, Name name) {
  require_pointer(text != nullptr, name);
  if (utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text), 0, nullptr, 0, UTF8PROC_NULLTERM) < 0) {
    throw Error(name.quoted() + " is not UTF-8");
  }
  return text;
}

std::string_view name_of(const char* name) { return name == nullptr ? "" : text_of(name, "name"); }

FilePath path_of(const char* path) {
  require_pointer(path != nullptr, "path");
  return path;
}

Variables variables_of(dodiff_variable* const* variables, std::int64_t count, const char* name) {
  Variables all(array_of(variables, count, name).size());
  for (std::int64_t i = 0; Variable& variable : all) {
    variable = get(variables[i], {name, i});
    ++i;
  }
  return all;
}

Tensor readable(dodiff_tensor* tensor, Name name) {
  Tensor elements = get(tensor, name).tensor;
  if (elements.dtype() == boolean) {
    // Other languages may store true as any byte but 0, and the kernels rely on 1.
    const std::span bytes(static_cast<const std::uint8_t*>(elements.bytes()), elements.byte_count());
    unsigned bits = 0;
    for (const std::uint8_t byte : bytes) bits |= byte;
    if (bits > 1) throw Error(name.quoted() + " has a bool that is neither 0 nor 1");
  }
  return elements;
}

std::vector<Tensor> tensors_of(dodiff_tensor* const* tensors, std::int64_t count, const char* name) {
  std::vector<Tensor> all(array_of(tensors, count, name).size());
  for (std::int64_t i = 0; Tensor& tensor : all) {
    tensor = readable(tensors[i], {name, i});
    ++i;
  }
  return all;
}

Tensor writable(dodiff_tensor* tensor, Name name) {
  SharedTensor shared = get(tensor, name);
  if (shared.read_only) throw Error(name.quoted() + " is read-only");
  return std::move(shared.tensor);
}

Attributes attributes_of(dodiff_options* options) {
  return options == nullptr ? Attributes() : *get(options, "options");
}

Dims dims_of(const std::int64_t* sizes, const char* const* size_names, std::int64_t count) {
  require_array(sizes != nullptr || size_names != nullptr, count, "sizes");
  Dims dims;
  for (std::int64_t i = 0; i < count; ++i) {
    if (size_names != nullptr && size_names[i] != nullptr) {
      dims.emplace_back(std::string(text_of(size_names[i], {"size_names", i})));
    } else {
      require_pointer(sizes != nullptr, "sizes");
      dims.emplace_back(sizes[i]);
    }
  }
  return dims;
}

CompileOptions compile_options_of(dodiff_options* options, std::vector<Setting> others) {
  CompileOptions result;
  auto cache_bytes = static_cast<std::int64_t>(result.cache_bytes);
  others.insert(others.end(), {{"threads", result.threads},
                               {"precision", result.precision},
                               {"optimize", result.optimize},
                               {"check_finite", result.check_finite},
                               {"flush_subnormals", result.flush_subnormals},
                               {"cache_bytes", cache_bytes}});
  read_settings("options", attributes_of(options), others);
  if (!std::in_range<std::size_t>(cache_bytes)) throw Error("cache_bytes cannot be " + std::to_string(cache_bytes));
  result.cache_bytes = static_cast<std::size_t>(cache_bytes);
  return result;
}

}  // namespace dodiff::c_api
