#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "base/sizes.hpp"
#include "dodiff/kernel.hpp"
#include "kernels/gemm/precision.hpp"
#include "support/catch.hpp"
#include "support/instruction_sets.hpp"

// Runs product kernels on small whole numbers, whose sums are exact in any order.
namespace dodiff::testing {

class Draws {
 public:
  explicit Draws(std::uint32_t seed) : engine_(seed) {}

  std::int64_t between(std::int64_t least, std::int64_t most) {
    return least + static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(most - least + 1));
  }
  std::int64_t among(const Sizes& choices) {
    return choices[static_cast<std::size_t>(between(0, std::ssize(choices) - 1))];
  }
  std::vector<double> values(std::int64_t count) {
    std::vector<double> drawn(static_cast<std::size_t>(count));
    std::ranges::generate(drawn, [&] { return static_cast<double>(between(-3, 3)); });
    return drawn;
  }

 private:
  std::mt19937 engine_;
};

// Memory that starts as NaNs and is followed by bytes that must stay as they are.
class Guarded {
 public:
  explicit Guarded(std::size_t bytes) : storage_(bytes + (64 * kAlignment), kFill), bytes_(bytes) {}

  std::byte* data() {
    const auto address = reinterpret_cast<std::uintptr_t>(storage_.data());
    return storage_.data() + (aligned(address) - address);
  }
  bool intact() {
    return std::all_of(data() + bytes_, &storage_.back(), [](std::byte byte) { return byte == kFill; });
  }

 private:
  static constexpr std::byte kFill{0xff};
  std::vector<std::byte> storage_;
  std::size_t bytes_;
};

// Runs blocks last to first. Its epilogue adds 1, which shows any element that is finished twice, early or never.
template <class T>
class CheckedCall final : public Workers, public Epilogue {
 public:
  CheckedCall(const Kernel& kernel, std::size_t elements, std::int64_t columns)
      : kernel_(kernel),
        scratch_(kernel.scratch_bytes),
        output_(elements * sizeof(T)),
        elements_(elements),
        columns_(columns) {}

  // With no columns there is no epilogue.
  std::vector<T> result(const T* first, const T* second) {
    const std::vector<const void*> inputs{first, second};
    result_ = reinterpret_cast<T*>(output_.data());
    void* output = result_;
    Guarded workspace(kernel_.workspace_bytes);
    kernel_.run({inputs.data(), &output, workspace.data(), this, columns_ > 0 ? this : nullptr});
    REQUIRE((workspace.intact() && scratch_.intact() && output_.intact()));
    std::vector<T> values(result_, result_ + elements_);
    for (T& value : values) value -= columns_ > 0 ? 1 : 0;
    return values;
  }

  void run(std::int64_t blocks, Task task, const void* closure) override {
    REQUIRE((blocks <= 1 || kernel_.parallel));
    while (blocks-- > 0) task(closure, blocks, scratch_.data());
  }

  void run(const Tile& tile) const override {
    if (tile.column + tile.columns > columns_) FAIL("a tile runs past the end of its rows");
    for (std::int64_t row = tile.row; row < tile.row + tile.rows; ++row) {
      for (std::int64_t j = 0; j < tile.columns; ++j) result_[(row * columns_) + tile.column + j] += 1;
    }
  }

 private:
  const Kernel& kernel_;
  Guarded scratch_;
  Guarded output_;
  std::size_t elements_;
  std::int64_t columns_;
  T* result_ = nullptr;
};

template <class T>
std::vector<T> converted(const std::vector<double>& values) {
  return {values.begin(), values.end()};
}

// Calls `check(T{})` for float, double, and float that products round to bfloat16, on every instruction set.
template <class Check>
void for_each_real_and_instruction_set(const Check& check) {
  for_each_instruction_set([&] {
    check(float{});
    check(double{});
    INFO("with bfloat16 precision");
    const kernels::ProductPrecision precision(bfloat16);
    check(float{});
  });
}

}  // namespace dodiff::testing
