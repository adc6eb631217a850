#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#include "base/size_symbols.hpp"
#include "dodiff/tensor.hpp"

namespace dodiff::compiler {

// One hash of several things, in order.
class Hash {
 public:
  Hash& add(std::size_t part) {
    value_ = (value_ ^ part ^ (value_ >> 29U)) * 0x9e3779b97f4a7c15U;
    return *this;
  }
  Hash& add(const Sizes& sizes) {
    for (const std::int64_t size : sizes) add(static_cast<std::size_t>(size));
    return add(sizes.size());
  }
  Hash& add(const Dims& dims) {
    for (const Dim dim : dims) add(static_cast<std::size_t>(key_of(dim)));
    return add(dims.size());
  }
  Hash& add_type(const Tensor& tensor) { return add(static_cast<std::size_t>(tensor.dtype())).add(tensor.shape()); }
  Hash& add_elements(const Tensor& tensor) {
    return add(std::hash<std::string_view>()({static_cast<const char*>(tensor.bytes()), tensor.byte_count()}));
  }
  std::size_t value() const { return value_; }

 private:
  std::size_t value_ = 1;
};

struct SizesHash {
  std::size_t operator()(const Sizes& sizes) const { return Hash().add(sizes).value(); }
};

}  // namespace dodiff::compiler
