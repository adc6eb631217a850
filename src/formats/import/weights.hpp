#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "dodiff/tensor.hpp"

// Model files do not say which of their stored tensors were trained. It is told from what reads them.
namespace dodiff {

// What an op does with an input.
enum class Role : std::uint8_t {
  other,
  weight,      // a kernel, a matrix, a table of embeddings, or a layer's own scale or bias
  setting,     // a statistic, a bound, a rate, a divisor: never trained
  addend,      // either side of a sum
  factor,      // either side of a product
  subtrahend,  // a mean, as a rule
  part,        // joined with others, as a class token is
};

// A letter for each input, of which the last also serves those after it: weight, setting, addend, factor, mean,
// part, '.' for any other, and '-' for one whose elements are not read.
struct InputRoles {
  std::string_view op;
  std::string_view inputs;
};

// None for an input whose elements are not read.
std::optional<Role> role_of(std::span<const InputRoles> table, std::string_view op, std::size_t input);

struct StoredValue {
  std::string_view name;
  Tensor value;
  // The file suggests that it is not a weight, as for a number written in the model's code. Only a use as one outweighs
  // that.
  bool doubtful = false;
};

struct Reader {
  struct Input {
    std::string_view name;
    Role role;
  };
  std::vector<Input> inputs{};
  std::vector<std::string_view> outputs{};
};

// The stored tensors that become parameters. Each reader comes after those that it reads. Leave out the inputs of
// which only the shape or type is read.
std::set<std::string_view> find_weights(const std::vector<StoredValue>& stored, const std::vector<Reader>& readers);

}  // namespace dodiff
