#include <ostream>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "dodiff/tensor.hpp"

namespace dodiff {
namespace {

// A tensor with more elements shows only the ends of each axis, and never more than this many.
constexpr std::int64_t kMostShown = 1000;
constexpr std::int64_t kShownAtEachEnd = 3;

std::string element_text(const Tensor& tensor, std::int64_t index) {
  return with_element(tensor.dtype(), [&]<class T>(T) -> std::string {
    const T value = tensor.data<T>()[index];
    if constexpr (std::is_same_v<T, bool>) {
      return value ? "true" : "false";
    } else if constexpr (Number<T>) {
      return Text(value).value;
    } else {
      return Text(static_cast<float>(value)).value;
    }
  });
}

class Printer {
 public:
  // Elements are padded to `width`.
  Printer(const Tensor& tensor, std::size_t width)
      : tensor_(tensor), strides_(row_major_strides(tensor.shape())), width_(width) {
    print(0, 0);
  }

  const std::string& text() const { return text_; }
  std::size_t widest() const { return width_; }

 private:
  void print(std::size_t axis, std::int64_t offset) {
    if (axis == strides_.size()) {
      const std::string element = element_text(tensor_, offset);
      width_ = std::max(width_, element.size());
      if (axis > 1) text_.append(width_ - element.size(), ' ');
      text_ += element;
      ++shown_;
      return;
    }
    const std::int64_t size = tensor_.shape()[axis];
    const bool cut = tensor_.element_count() > kMostShown && size > 2 * kShownAtEachEnd;
    const std::string separator = axis + 1 == strides_.size() ? ", " : ",\n" + std::string(axis + 1, ' ');
    text_ += '[';
    for (std::int64_t index = 0; index < size; ++index) {
      if (index > 0) text_ += separator;
      if (shown_ == kMostShown) {
        text_ += "...";
        break;
      }
      if (cut && index == kShownAtEachEnd) {
        text_ += "..." + separator;
        index = size - kShownAtEachEnd;
      }
      print(axis + 1, offset + (index * strides_[axis]));
    }
    text_ += ']';
  }

  Tensor tensor_;
  Sizes strides_;
  std::size_t width_;
  std::int64_t shown_ = 0;
  std::string text_;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  const std::string type = to_string(tensor.type());
  if (tensor.element_count() == 0) return type + " []";
  return type + (tensor.rank() > 1 ? "\n" : " ") + Printer(tensor, Printer(tensor, 0).widest()).text();
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace dodiff
