#include "kernels/gemm/matmul.hpp"

#include <cmath>

#include "kernels/gemm/gemm.hpp"
#include "kernels/gemm/product_checks.hpp"

namespace dodiff::testing {
namespace {

using kernels::MatmulOperand;

// A batch of matrices in a buffer of its own.
struct Strided {
  MatmulOperand operand;
  std::vector<double> buffer;
  std::int64_t offset = 0;

  const double* start(std::int64_t entry) const { return buffer.data() + offset + (entry * operand.strides[0]); }
};

enum class Order : std::uint8_t { row_major, transposed, padded, every_other, reversed, one_for_all, far_rows };

Strided draw_operand(Draws& draws, std::int64_t batch, std::int64_t rows, std::int64_t columns, Order order) {
  const std::int64_t size = rows * columns;
  Sizes strides{size, columns, 1};
  if (order == Order::transposed) strides = {size, 1, rows};
  if (order == Order::padded) strides = {(rows + 1) * (columns + 3), columns + 3, 1};
  if (order == Order::far_rows) strides = {rows * (columns + 99), columns + 99, 1};
  if (order == Order::every_other) strides = {2 * size, 2 * columns, 2};
  if (order == Order::reversed) strides = {-size, -columns, -1};
  if (order == Order::one_for_all) strides[0] = 0;
  const std::int64_t count = std::max(size, batch * std::abs(strides[0]));
  return {.operand = {{batch, rows, columns}, strides},
          .buffer = draws.values(count),
          .offset = order == Order::reversed ? std::max<std::int64_t>(count - 1, 0) : 0};
}

std::vector<double> plain_product(const Strided& a, const Strided& b) {
  const std::int64_t depth = a.operand.sizes[2];
  const std::int64_t a_step = a.operand.strides[2];
  const std::int64_t b_step = b.operand.strides[1];
  std::vector<double> result;
  for (std::int64_t entry = 0; entry < a.operand.sizes[0]; ++entry) {
    for (std::int64_t i = 0; i < a.operand.sizes[1]; ++i) {
      for (std::int64_t j = 0; j < b.operand.sizes[2]; ++j) {
        const double* row = a.start(entry) + (i * a.operand.strides[1]);
        const double* column = b.start(entry) + (j * b.operand.strides[2]);
        double sum = 0;
        for (std::int64_t k = 0; k < depth; ++k) sum += row[k * a_step] * column[k * b_step];
        result.push_back(sum);
      }
    }
  }
  return result;
}

void check_product(Draws& draws, std::int64_t batch, const kernels::GemmSizes& sizes, Order a_order, Order b_order) {
  CAPTURE(batch, sizes.rows, sizes.depth, sizes.columns, a_order, b_order);
  const Strided a = draw_operand(draws, batch, sizes.rows, sizes.depth, a_order);
  const Strided b = draw_operand(draws, batch, sizes.depth, sizes.columns, b_order);
  const std::vector<double> expected = plain_product(a, b);
  for_each_real_and_instruction_set([&]<class T>(T) {
    const std::vector<T> left = converted<T>(a.buffer);
    const std::vector<T> right = converted<T>(b.buffer);
    const auto agrees = [&](const Kernel& kernel, const T* second, std::int64_t columns) {
      return CheckedCall<T>(kernel, expected.size(), columns).result(left.data() + a.offset, second) ==
             converted<T>(expected);
    };
    REQUIRE(agrees(matmul_kernel(dtype_of<T>, a.operand, b.operand), right.data() + b.offset, sizes.columns));
    if (batch > 1 && b_order != Order::one_for_all) return;

    const Sizes& strides = b.operand.strides;
    if (sizes.columns == 1) {
      const Kernel by_vector = matmul_kernel(dtype_of<T>, a.operand, {{sizes.depth}, {strides[1]}});
      REQUIRE(agrees(by_vector, right.data() + b.offset, sizes.rows));
    }
    const MatmulOperand matrix{{sizes.depth, sizes.columns}, {strides[1], strides[2]}};
    const auto packed_size = static_cast<std::size_t>(packed_right_size(dtype_of<T>, matrix));
    const std::vector<T> packed =
        CheckedCall<T>(pack_right_kernel(dtype_of<T>, matrix), packed_size, 0).result(right.data() + b.offset, nullptr);
    REQUIRE(agrees(packed_matmul_kernel(dtype_of<T>, a.operand, matrix), packed.data(), sizes.columns));
  });
}

TEST_CASE("matmul is exact for every tile height and remainder") {
  Draws draws(1);
  for (std::int64_t rows = 1; rows <= 17; ++rows) {
    for (const std::int64_t columns : {1, 3, 8, 13, 16, 24, 35, 48, 64, 77, 200}) {
      check_product(draws, 1, {rows, 5, columns}, Order::row_major, Order::row_major);
    }
  }
}

TEST_CASE("matmul is exact for random sizes and strides") {
  Draws draws(2);
  const Sizes sizes{1, 1, 2, 3, 6, 7, 16, 31, 50, 64, 73, 130, 321, 700};
  for (int done = 0; done < 200;) {
    const std::int64_t batch = draws.among({1, 1, 2, 5});
    const kernels::GemmSizes drawn{draws.among(sizes), draws.among(sizes), draws.among(sizes)};
    if (batch * drawn.rows * drawn.depth * drawn.columns > 500'000) continue;
    const auto a_order = static_cast<Order>(draws.among({0, 0, 1, 1, 2, 3, 4, 5}));
    const auto b_order = static_cast<Order>(draws.among({0, 0, 1, 1, 2, 3, 4, 5}));
    check_product(draws, batch, drawn, a_order, b_order);
    ++done;
  }
}

TEST_CASE("matmul is exact when the work is cut along any axis") {
  Draws draws(3);
  for (const kernels::GemmSizes& sizes : std::vector<kernels::GemmSizes>{
           {500, 70, 150}, {40, 330, 400}, {32, 3000, 33}, {1, 700, 900}, {900, 700, 1}, {1, 90'000, 1}, {5, 0, 7}}) {
    for (const Order a_order : {Order::row_major, Order::transposed}) {
      for (const Order b_order : {Order::row_major, Order::transposed})
        check_product(draws, 1, sizes, a_order, b_order);
    }
  }
}

TEST_CASE("matmul stays inside its scratch with a column of a wide matrix") {
  Draws draws(4);
  for (const std::int64_t columns : {1, 65})
    check_product(draws, 1, {1021, 64, columns}, Order::transposed, Order::far_rows);
}

TEST_CASE("a serial product accumulates, and leaves what lies between its rows") {
  const std::vector<float> a{1, 2, 3, 4, 5, 6};
  const std::vector<float> b{1, 0, 2, 1, 0, 3};
  std::vector<float> c{10, 20, -1, 30, 40, -1};
  const kernels::Gemm<float> gemm;
  Guarded scratch(gemm.scratch_bytes({2, 3, 2}));
  gemm.multiply({2, 3, 2}, {a.data(), 3}, kernels::Matrix<const float>{b.data(), 2}, {c.data(), 3}, scratch.data(),
                true);
  CHECK(c == std::vector<float>{15, 31, -1, 44, 63, -1});
}

TEST_CASE("a float32 product of a million terms stays accurate") {
  constexpr std::int64_t kTerms = 1'000'000;
  const std::vector<float> tenths(2 * kTerms, 0.1F);
  const std::vector<float> ones(2 * kTerms, 1.0F);
  for (const bool transposed : {false, true}) {
    const MatmulOperand rows{{2, kTerms}, transposed ? Sizes{1, 2} : Sizes{kTerms, 1}};
    const Kernel kernel = matmul_kernel(float32, rows, {rows.sizes, rows.strides, true});
    for (const float sum : CheckedCall<float>(kernel, 4, 0).result(tenths.data(), ones.data())) {
      CHECK(std::abs(sum - 100'000) < 1);
    }
  }
}

}  // namespace
}  // namespace dodiff::testing
