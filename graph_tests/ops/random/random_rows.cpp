#include <array>

#include "ops/table/op_table.hpp"

namespace dodiff::testing {
namespace {

using Words = std::array<std::uint64_t, 2>;

// Philox4x32-10, a word at a time.
Words philox(const Words& counter, std::uint64_t key) {
  const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
  const auto high = [](std::uint64_t word) { return static_cast<std::uint32_t>(word >> 32U); };
  std::array state{low(counter[0]), high(counter[0]), low(counter[1]), high(counter[1])};
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{0xD2511F53} * state[0];
    const std::uint64_t second = std::uint64_t{0xCD9E8D57} * state[2];
    state = {high(second) ^ state[1] ^ (low(key) + (round * 0x9E3779B9)), low(second),
             high(first) ^ state[3] ^ (high(key) + (round * 0xBB67AE85)), low(first)};
  }
  return {std::uint64_t{state[1]} << 32U | state[0], std::uint64_t{state[3]} << 32U | state[2]};
}

Words key_at(const Tensor& keys, std::int64_t row) {
  const std::int64_t* key = keys.data<std::int64_t>() + (2 * row);
  return {static_cast<std::uint64_t>(key[0]), static_cast<std::uint64_t>(key[1])};
}

Tensors fold_reference(const Tensors& in) {
  const Tensor folded = in[0].clone();
  for (std::int64_t row = 0; row < folded.element_count() / 2; ++row) {
    const std::int64_t index = in[1].data<std::int64_t>()[in[1].rank() == 0 ? 0 : row];
    const Words key = philox(key_at(in[0], row), ~static_cast<std::uint64_t>(index));
    folded.data<std::int64_t>()[2 * row] = static_cast<std::int64_t>(key[0]);
    folded.data<std::int64_t>()[(2 * row) + 1] = static_cast<std::int64_t>(key[1]);
  }
  return {folded};
}

// A saved model's draws must not change, so their order is pinned: the first words of 16 counters, then their second.
OpCase uniform_case(std::int64_t keys, std::int64_t count, std::int64_t stream) {
  const auto reference = [=](const Tensors& in) -> Tensors {
    return {tabulate({keys, count}, [&](const Sizes& index) {
      const Words own = philox(key_at(in[0], index[0]), static_cast<std::uint64_t>(stream));
      const auto element = static_cast<std::uint64_t>(index[1]);
      const Words words = philox({(element / 32 * 16) + (element % 16), own[1]}, own[0]);
      return static_cast<double>(words.at(element / 16 % 2) >> 12U) * 0x1p-52;
    })};
  };
  return {.op = "random_uniform",
          .inputs = {integers({keys, 2}, -1000, 1000)},
          .attributes = {{"dtype", float64}, {"shape", Sizes{count}}, {"stream", stream}},
          .reference = reference};
}

OpCases random_cases() {
  OpCases cases{uniform_case(1, 300, 0), uniform_case(3, 37, 5)};
  for (const char* op : {"random_uniform", "random_normal"}) {
    const auto add = [&](const Sizes& key_shape, DType dtype, const Sizes& shape) {
      cases.push_back({.op = op,
                       .inputs = {integers(key_shape, 0, 1000)},
                       .attributes = {{"dtype", dtype}, {"shape", shape}, {"stream", 2}}});
    };
    add({2}, float32, {3, 43});
    add({2, 3, 2}, float64, {5});
    add({2}, float16, {7});
    add({2}, float64, {});
    add({2}, float32, {2, 0});
  }
  for (const auto& [keys, indices] : {std::pair<Sizes, Sizes>{{2}, {}}, {{3, 2}, {}}, {{2, 3, 2}, {2, 3}}}) {
    cases.push_back({.op = "random_fold",
                     .inputs = {integers(keys, -1000, 1000), integers(indices, 0, 9)},
                     .reference = fold_reference});
  }
  return cases;
}

const OpRows kRows("random", random_cases);

}  // namespace
}  // namespace dodiff::testing
