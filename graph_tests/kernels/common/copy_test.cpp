#include "kernels/common/copy.hpp"

#include <cstring>
#include <random>

#include "base/message.hpp"
#include "kernels/common/instruction_set.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

namespace dodiff::testing {
namespace {

// Runs the blocks last to first, so that one that writes into another's part shows.
class Backwards final : public Workers {
 public:
  void run(std::int64_t blocks, Task task, const void* closure) override {
    while (blocks-- > 0) task(closure, blocks, nullptr);
  }
};

struct Placement {
  Sizes strides;
  std::int64_t offset = 0;
  std::int64_t extent = 1;
};

// Lays the axes out in `order`, outermost first, taking every steps[axis]-th element.
Placement place(const Sizes& sizes, const Sizes& order, const Sizes& steps) {
  Placement result{.strides = Sizes(sizes.size())};
  for (std::size_t position = order.size(); position-- > 0;) {
    const std::int64_t axis = order[position];
    result.strides[axis] = result.extent * steps[axis];
    if (steps[axis] < 0) result.offset -= result.strides[axis] * (sizes[axis] - 1);
    if (steps[axis] != 0) result.extent *= sizes[axis] * std::abs(steps[axis]);
  }
  return result;
}

void check_copy(DType dtype, const Sizes& sizes, const Placement& from, const Placement& to) {
  INFO(message("{}{} from strides {} to {}", dtype, sizes, from.strides, to.strides));
  const auto bytes = static_cast<std::int64_t>(size_of(dtype));
  const Tensor source = Tensor::uniform(dtype, {from.extent}, 1, 1, std::ldexp(1.0, static_cast<int>(8 * bytes)));
  const Tensor expected = Tensor::zeros(dtype, {to.extent});
  const auto* first = static_cast<const std::byte*>(source.bytes()) + (from.offset * bytes);
  const std::function<void(std::size_t, const std::byte*, std::byte*)> copy_plainly =
      [&](std::size_t axis, const std::byte* in, std::byte* out) {
        if (axis == sizes.size()) {
          std::memcpy(out, in, bytes);
          return;
        }
        for (std::int64_t index = 0; index < sizes[axis]; ++index) {
          copy_plainly(axis + 1, in + (index * from.strides[axis] * bytes), out + (index * to.strides[axis] * bytes));
        }
      };
  copy_plainly(0, first, static_cast<std::byte*>(expected.bytes()) + (to.offset * bytes));

  for_each_instruction_set([&] {
    const Tensor target = Tensor::zeros(dtype, {to.extent});
    const kernels::StridedCopy copy(size_of(dtype), sizes, from.strides, to.strides);
    Backwards workers;
    copy.run({.workers = copy.parallel() ? &workers : nullptr}, first,
             static_cast<std::byte*>(target.bytes()) + (to.offset * bytes));
    CHECK(same_bits(target, expected));
  });
}

void check_to_row_major(DType dtype, const Sizes& sizes, const Sizes& order, const Sizes& steps) {
  check_copy(dtype, sizes, place(sizes, order, steps), place(sizes, iota(std::ssize(sizes)), Sizes(sizes.size(), 1)));
}

}  // namespace

TEST_CASE("a strided copy transposes, fills and copies rows of every small size") {
  for (const DType dtype : {uint8, uint16, uint32, uint64}) {
    for (const std::int64_t rows : {1, 2, 3, 4, 7, 17}) {
      for (const std::int64_t columns : {1, 2, 3, 4, 5, 8, 9, 15, 16, 33, 65, 130}) {
        check_to_row_major(dtype, {rows, columns}, {1, 0}, {1, 1});
        check_to_row_major(dtype, {rows, columns}, {0, 1}, {1, 0});
        check_to_row_major(dtype, {rows, columns}, {0, 1}, {2, 1});
      }
    }
  }
}

TEST_CASE("a large strided copy is cut into blocks") {
  CHECK(kernels::StridedCopy(4, {100003}, {1}, {1}).parallel());
  CHECK_FALSE(kernels::StridedCopy(4, {30, 30}, {1, 30}, {30, 1}).parallel());
  for (const DType dtype : {uint32, uint64}) {
    check_to_row_major(dtype, {100003}, {0}, {1});
    check_to_row_major(dtype, {100003}, {0}, {0});
    check_to_row_major(dtype, {257, 259}, {1, 0}, {1, 1});
    check_to_row_major(dtype, {5, 10001}, {1, 0}, {1, 1});
    check_to_row_major(dtype, {512, 67}, {1, 0}, {1, 1});
    check_to_row_major(dtype, {3, 19, 21, 35}, {0, 3, 1, 2}, {1, 1, 1, 1});
    check_to_row_major(dtype, {3, 5, 111, 24}, {0, 2, 1, 3}, {1, 1, 1, 1});
  }
}

TEST_CASE("a strided copy takes any layouts") {
  std::mt19937 engine(7);
  const auto pick = [&](const Sizes& choices) { return choices[engine() % choices.size()]; };
  for (int round = 0; round < 300; ++round) {
    Sizes sizes(engine() % 5);
    for (std::int64_t& size : sizes) size = pick({1, 2, 3, 5, 9, 12});
    const auto any_placement = [&](const Sizes& choices) {
      Sizes order = iota(std::ssize(sizes));
      Sizes steps(sizes.size());
      for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
        steps[axis] = pick(choices);
        std::swap(order[axis], order[engine() % (axis + 1)]);
      }
      return place(sizes, order, steps);
    };
    const Placement from = any_placement({1, 1, 1, 0, 2, -1});
    check_copy(static_cast<DType>(static_cast<int>(uint8) + (round % 4)), sizes, from, any_placement({1, 1, 1, 2, -1}));
  }
  check_copy(uint32, {3, 0}, {.strides = {1, 1}}, {.strides = {1, 1}});
}

TEST_CASE("fill_zeros clears exactly its bytes") {
  for (const std::int64_t count : {0, 5, 1000001}) {
    const Tensor bytes = Tensor::full(uint8, {count + 2}, 9);
    Backwards workers;
    kernels::fill_zeros({.workers = &workers}, bytes.data<std::uint8_t>() + 1, count);
    CHECK(same_bits(bytes.rows(1, count + 1), Tensor::zeros(uint8, {count})));
    CHECK(bytes.values<std::uint8_t>().front() == 9);
    CHECK(bytes.values<std::uint8_t>().back() == 9);
  }
}

TEST_CASE("each instruction set can be chosen") {
  std::vector<std::string> seen;
  for_each_instruction_set([&] { seen.push_back(kernels::current_instruction_set()); });
  CHECK(seen == kernels::instruction_sets());
  CHECK(kernels::current_instruction_set() == seen.front());
  CHECK_THROWS_WITH(kernels::use_instruction_set("abacus"), says("no instruction set \"abacus\""));
}

}  // namespace dodiff::testing
