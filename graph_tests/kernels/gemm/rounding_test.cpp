#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "kernels/gemm/gemm.hpp"
#include "kernels/gemm/product_checks.hpp"

namespace dodiff::testing {
namespace {

using kernels::Gemm;
using kernels::GemmSizes;
using kernels::Matrix;
using kernels::Spacing;

std::vector<float> rounded_product(const GemmSizes& sizes, const Matrix<const float>& a, const Matrix<const float>& b) {
  const Gemm<float> gemm(bfloat16);
  Guarded scratch(gemm.scratch_bytes(sizes));
  std::vector<float> c(static_cast<std::size_t>(sizes.rows * sizes.columns));
  gemm.multiply(sizes, a, b, {c.data(), sizes.columns}, scratch.data());
  REQUIRE(scratch.intact());
  return c;
}

// Offsets in runs of `length` adjacent ones, with gaps between the runs.
Sizes in_runs(std::int64_t count, std::int64_t length, std::int64_t step) {
  Sizes offsets = iota(count);
  for (std::int64_t& offset : offsets) offset = (offset + (offset / length * 2)) * step;
  return offsets;
}

TEST_CASE("a bfloat16 product rounds both operands to the nearest, and ties to even") {
  using Limits = std::numeric_limits<float>;
  const auto full_nan = std::bit_cast<float>(0x7fffffffU);
  const std::vector<float> given{1 + 0x1p-8F,        1 + 0x3p-8F,   -1 - 0x1.01p-8F, 1 + 0x1p-9F,
                                 Limits::infinity(), Limits::max(), full_nan,        std::bit_cast<float>(0x7f800001U)};
  const std::vector<float> expected{1, 1 + 0x1p-6F, -1 - 0x1p-7F, 1, Limits::infinity(), Limits::infinity()};
  const float one = 1 + 0x1p-10F;
  const std::int64_t count = std::ssize(given);
  for_each_instruction_set([&] {
    for (const std::vector<float>& result : {rounded_product({count, 1, 1}, {given.data(), 1}, {&one, 1}),
                                             rounded_product({1, 1, count}, {&one, 1}, {given.data(), count})}) {
      CHECK(std::equal(expected.begin(), expected.end(), result.begin()));
      CHECK((std::isnan(result[6]) && std::isnan(result[7])));
    }
  });
}

TEST_CASE("a bfloat16 product sums in float32") {
  const std::vector<float> ones(100'001, 1);
  for_each_instruction_set(
      [&] { CHECK(rounded_product({1, std::ssize(ones), 1}, {ones.data(), 0}, {ones.data(), 1})[0] == 100'001); });
}

TEST_CASE("a bfloat16 product reads listed rows and terms, and weights in panels") {
  Draws draws(5);
  for (int done = 0; done < 40; ++done) {
    const GemmSizes sizes{draws.among({1, 11, 72, 85}), draws.among({1, 21, 64, 675}), draws.among({1, 17, 70})};
    const std::int64_t run = draws.among({1, 3, 21, 32});
    const bool transposed = done % 2 == 0;
    CAPTURE(sizes.rows, sizes.depth, sizes.columns, run, transposed);
    const Sizes rows = in_runs(sizes.rows, run, transposed ? 1 : 5);
    const Sizes terms = in_runs(sizes.depth, run, transposed ? 5 : 1);
    const std::vector<float> a = converted<float>(draws.values(rows.back() + terms.back() + 1));
    const std::vector<float> b = converted<float>(draws.values(sizes.depth * sizes.columns));
    const Matrix<const float> left{a.data(), Spacing(rows.data()), Spacing(terms.data())};
    std::vector<float> expected(static_cast<std::size_t>(sizes.rows * sizes.columns));
    for (std::int64_t at = 0; at < std::ssize(expected); ++at) {
      for (std::int64_t k = 0; k < sizes.depth; ++k)
        expected[at] += a[rows[at / sizes.columns] + terms[k]] * b[(k * sizes.columns) + (at % sizes.columns)];
    }
    for_each_instruction_set([&] {
      REQUIRE(rounded_product(sizes, left, {b.data(), sizes.columns}) == expected);

      const Gemm<float> gemm(bfloat16);
      Guarded scratch(gemm.scratch_bytes(sizes));
      std::vector<float> c(expected.size());
      const kernels::Panels<const float> panels{b.data(), sizes.columns, gemm.routines().panel_columns};
      gemm.multiply(sizes, left, panels, {c.data(), sizes.columns}, scratch.data(), nullptr);
      REQUIRE((scratch.intact() && c == expected));
    });
  }
}

}  // namespace
}  // namespace dodiff::testing
