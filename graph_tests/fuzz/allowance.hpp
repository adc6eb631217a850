#pragma once

#include <cstddef>

namespace dodiff::fuzz {

// A valid model may need any amount of memory and time. While an allowance lives, `new` fails once that many bytes
// have been asked for, freed or not, and for any tensor of more than a megabyte. The interpreter allocates at each
// node and each turn of a loop, so this also ends a run that would not end.
class Allowance {
 public:
  explicit Allowance(std::size_t bytes);
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance();

  // Whether the latest allowance has refused anything.
  static bool was_exceeded();
};

}  // namespace dodiff::fuzz
