#pragma once

#include <array>
#include <cstdint>
#include <iterator>
#include <limits>
#include <random>
#include <string>
#include <string_view>

// Changing bytes at random nearly always breaks a model's syntax. These change its values and its structure.
namespace dodiff::fuzz {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  std::size_t below(std::size_t bound) { return engine_() % bound; }
  bool one_in(std::size_t odds) { return below(odds) == 0; }
  // The range may not be empty.
  template <class Range>
  auto& among(Range& items) {
    return items[below(std::size(items))];
  }

  // A neighbour of `value`, a small integer, or one at the edge of a vector's length or of a type's range.
  std::int64_t integer(std::int64_t value) {
    constexpr std::array kPowers{3, 4, 5, 6, 7, 8, 10, 16, 20, 31, 31, 32, 40, 48, 62, 62, 63, 63, 63};
    const auto step = static_cast<std::uint64_t>(below(3)) - 1;
    if (one_in(5)) return static_cast<std::int64_t>(static_cast<std::uint64_t>(value) + step);
    if (one_in(2)) return static_cast<std::int64_t>(below(8)) - 2;
    const std::uint64_t edge = (std::uint64_t{1} << among(kPowers)) + step;
    return static_cast<std::int64_t>(one_in(4) ? 0 - edge : edge);
  }

  double real() {
    using Limits = std::numeric_limits<double>;
    constexpr std::array kSizes{0.0, 1e-40, 1e-9, 0.3, 0.5, 1.0, 2.5, 1e3, 3e9, 1e19, 1e38, 1e308, Limits::infinity()};
    return one_in(12) ? Limits::quiet_NaN() : among(kSizes) * (one_in(3) ? -1 : 1);
  }

 private:
  std::mt19937_64 engine_;
};

// Each returns a changed copy of `file`, or nothing if it cannot parse it. Parts may come from `donor`, which is
// another file of the same format or the same one.
using Mutator = std::string (*)(std::string_view file, std::string_view donor, Dice& dice);

std::string mutate_graph_file(std::string_view file, std::string_view donor, Dice& dice);
std::string mutate_safetensors(std::string_view file, std::string_view donor, Dice& dice);
std::string mutate_protobuf(std::string_view file, std::string_view donor, Dice& dice);

}  // namespace dodiff::fuzz
