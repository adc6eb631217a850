#include <dodiff/dodiff.hpp>

#include "cases.hpp"

namespace dodiff::tools {

void add_math_cases(OpCases& all) {
  using In = const Variables&;
  const auto add = [&](const char* name, std::vector<Tensor> inputs, Variable (*apply)(In)) {
    all.push_back({name, std::move(inputs), apply});
  };
  const Tensor matrix = reals({256, 1024});
  const Tensor other = reals({256, 1024});
  const Tensor positive = reals({256, 1024}, 0.1, 20);
  const Tensor images = reals({16, 16, 32, 32});
  const Tensor rows = reals({8192, 64}, 0.5, 1.5);
  const Tensor table = reals({1024, 64});
  const Tensor ids = integers({8192}, 1024);
  const Tensor words = integers({256, 1024}, 1 << 30).cast(int32);

  add("einsum_attention", {reals({8, 128, 4, 64}), reals({8, 128, 4, 64})},
      [](In x) { return einsum("bqhd,bkhd->bhqk", x); });
  add("einsum_bilinear", {reals({128, 64}), reals({32, 64, 64}), reals({128, 64})},
      [](In x) { return einsum("bi,oij,bj->bo", x); });
  add("tensordot", {images, reals({32, 16, 64})}, [](In x) { return tensordot(x[0], x[1], {1, 3}, {1, 0}); });

  add("sort", {matrix}, [](In x) { return sort(x[0]); });
  add("top_k", {matrix}, [](In x) { return top_k(x[0], 10).values; });
  add("searchsorted", {reals({1024}, 0, 0.002), matrix}, [](In x) { return searchsorted(cumsum(x[0]) - 0.5, x[1]); });

  add("gather_nd", {images, integers({4096, 3}, 16)}, [](In x) { return gather_nd(x[0], x[1]); });
  add("scatter", {rows, integers({256}, 8192), reals({256, 64})}, [](In x) { return scatter(x[0], x[1], x[2]); });
  add("scatter_elements", {matrix, integers({256, 256}, 1024), reals({256, 256})},
      [](In x) { return scatter_elements(x[0], x[1], x[2], 1, ScatterMode::max); });
  add("scatter_multiply", {table, ids, rows}, [](In x) { return scatter_multiply(x[0], x[1], x[2]); });
  add("segment_sum", {rows, ids}, [](In x) { return segment_sum(x[0], x[1], 1024); });
  add("segment_max", {rows, ids}, [](In x) { return segment_max(x[0], x[1], 1024); });
  add("update", {matrix, reals({128, 512})},
      [](In x) { return subscript_update(x[0], {Slice{64, 192}, Slice{.stop = 512}}, x[1]); });

  add("tile", {table}, [](In x) { return tile(x[0], {2, 4}); });
  add("repeat", {table}, [](In x) { return repeat(x[0], 4, 1); });
  add("roll", {images}, [](In x) { return roll(x[0], {3, 3}, {2, 3}); });
  add("pad_reflect", {images}, [](In x) { return pad_border(x[0], {0, 0, 2, 2, 0, 0, 2, 2}, Border::reflect); });
  add("pad_constant", {images}, [](In x) { return pad_constant(x[0], {0, 0, 2, 2, 0, 0, 2, 2}, 0.5); });

  add("transpose", {images}, [](In x) { return transpose(x[0], {0, 2, 3, 1}); });
  add("concatenate", {matrix, other}, [](In x) { return concatenate(x, 1); });
  add("tril", {matrix}, [](In x) { return tril(x[0]); });
  add("boolean_mask", {matrix}, [](In x) { return boolean_mask(x[0], x[0] > 0); });
  add("unique", {words}, [](In x) { return unique(x[0]).inverse; });

  add("sum", {matrix}, [](In x) { return sum(x[0], 0); });
  add("max", {matrix}, [](In x) { return max(x[0], 1); });
  add("prod", {rows}, [](In x) { return prod(x[0], 1); });
  add("argmax", {matrix}, [](In x) { return argmax(x[0], 1); });
  add("variance", {matrix}, [](In x) { return variance(x[0], 1); });
  add("logsumexp", {matrix}, [](In x) { return logsumexp(x[0], 1); });
  add("cumsum", {matrix}, [](In x) { return cumsum(x[0], 1); });
  add("norm1", {matrix}, [](In x) { return norm1(x[0], 1); });
  add("cosine_similarity", {matrix, other}, [](In x) { return cosine_similarity(x[0], x[1], 1); });
  add("standardize", {matrix}, [](In x) { return standardize(x[0], 1); });
  add("count_nonzero", {matrix}, [](In x) { return count_nonzero(x[0], 1); });
  add("cumprod", {reals({256, 1024}, 0.99, 1.01)}, [](In x) { return cumprod(x[0], 1); });

  add("lgamma", {positive}, [](In x) { return lgamma(x[0]); });
  add("digamma", {positive}, [](In x) { return digamma(x[0]); });
  add("erfinv", {matrix}, [](In x) { return erfinv(x[0]); });
  add("tan", {matrix}, [](In x) { return tan(x[0]); });
  add("asin", {matrix}, [](In x) { return asin(x[0]); });
  add("atan", {matrix}, [](In x) { return atan(x[0]); });
  add("atan2", {matrix, other}, [](In x) { return atan2(x[0], x[1]); });
  add("sinh", {matrix}, [](In x) { return sinh(x[0]); });
  add("asinh", {matrix}, [](In x) { return asinh(x[0]); });
  add("atanh", {matrix}, [](In x) { return atanh(x[0]); });
  add("pow", {positive, other}, [](In x) { return pow(x[0], x[1]); });
  add("log2", {positive}, [](In x) { return log2(x[0]); });
  add("mod", {matrix, reals({256, 1024}, 0.1, 1)}, [](In x) { return mod(x[0], x[1]); });

  add("bitwise_xor", {words, words}, [](In x) { return bitwise_xor(x[0], x[1]); });
  add("left_shift", {words}, [](In x) { return left_shift(x[0], 3); });
  add("integer_division", {words}, [](In x) { return floor_divide(x[0], 7); });

  add("random_exponential", {matrix},
      [](In x) { return x[0] + random_exponential(x[0].graph(), float32, x[0].shape()); });
  add("random_truncated_normal", {matrix},
      [](In x) { return x[0] + random_truncated_normal(x[0].graph(), float32, x[0].shape()); });
  add("random_binomial", {matrix},
      [](In x) { return x[0] + random_binomial(x[0].graph(), float32, x[0].shape(), 20, 0.3); });
  add("random_categorical", {matrix}, [](In x) { return random_categorical(x[0], 16); });
}

}  // namespace dodiff::tools
