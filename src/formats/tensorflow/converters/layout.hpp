#pragma once

#include <string>

#include "base/message.hpp"
#include "formats/tensorflow/call.hpp"

namespace dodiff::tensorflow {

// What the attribute "data_format" says.
inline bool is_channels_last(const Call& call) {
  const std::string format = call.node.text("data_format", "NHWC");
  if (format == "NHWC" || format == "NDHWC") return true;
  if (format == "NCHW" || format == "NCDHW") return false;
  fail(ErrorKind::unsupported, "the data format \"{}\" is not supported", format);
}

}  // namespace dodiff::tensorflow
