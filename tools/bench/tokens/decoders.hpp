#pragma once

#include <dodiff/compile.hpp>
#include <string>
#include <vector>

namespace dodiff::tools {

// A language model that reads a fixed sequence of tokens.
struct Decoder {
  // It takes tokens, and its first result is their logits.
  Function function;
  // If it has any, it takes a mask, positions and these, and its other results replace them. Otherwise it takes the
  // first token's position.
  std::vector<Tensor> caches{};

  // For the tokens [begin, end). Starting at 0 empties the cache.
  std::vector<Tensor> inputs(std::int64_t begin, std::int64_t end) const;
  Tensor read(std::int64_t begin, std::int64_t end);
};

// A file of peers/llama_model.py.
Decoder imported_decoder(const std::string& path);
// The same model with other random weights in this format, and room for 2,048 tokens.
Decoder built_decoder(const std::string& format);

}  // namespace dodiff::tools
