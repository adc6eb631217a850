#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "dodiff/kernel.hpp"
#include "dodiff/shape.hpp"
#include "kernels/gemm/matrix.hpp"

namespace dodiff::kernels {

// Attention on float32 or float64, where no size is 0. Outputs are row-major, and have every batch axis.
//
// Each query has a window of keys. Its score for a key is the scaled product, changed by the mask `inside` if the key
// lies in the window, and otherwise by the mask `outside`. Without `outside.bias`, the keys outside are hidden.
struct Attention {
  static constexpr std::size_t kMostInputs = 12;

  struct Operand {
    std::size_t input = 0;
    // For the batch axes and its own two, 0 where it is broadcast.
    Sizes strides{};
    bool is_bool = false;
  };
  // Each part is [..., queries, keys].
  struct Mask {
    // Added to the score. A bool is true for 0 and false for -inf.
    std::optional<Operand> bias{};
    // Bools. Where one is false, the product is replaced by 0.
    std::optional<Operand> kept{};
  };
  // Factors that are 0 where a draw is below `rate`, and otherwise `factor`. The draws are those of random_kernel for
  // [heads, queries, keys].
  struct Dropout {
    // int64[2], and the number of each head among those of the draws, as int64[..., 1, 1].
    std::optional<Operand> key{};
    std::optional<Operand> heads{};
    std::int64_t stream = 0;
    double rate = 0;
    double factor = 1;
  };

  DType dtype = float32;
  Sizes batch{};
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t features = 0;
  std::int64_t values = 0;
  double scale = 1;
  // Unless it is 0, a scaled product p becomes cap * tanh(p / cap).
  double cap = 0;
  // With `causal`, the window of query i ends with key i + earlier_keys at the latest. That number is never negative.
  bool causal = false;
  std::int64_t earlier_keys = 0;
  // Whether a query whose softmax is NaN gives zeros.
  bool zeroes_nan = false;

  Operand query{};
  Operand key{};
  Operand value{};
  // int64[..., queries, 1]: the first key of each window, and the first after it.
  std::optional<Operand> starts{};
  std::optional<Operand> stops{};
  Mask inside{};
  Mask outside{};
  // The weights are multiplied after the softmax by these, which are [..., queries, keys], or else by dropout's.
  std::optional<Operand> factors{};
  Dropout dropout{};

  bool has_factors() const { return factors || dropout.key; }

  // One head of an operand, from row `first` on.
  template <class T>
  Matrix<const T> matrix(const KernelCall& call, const Operand& operand, std::int64_t head,
                         std::int64_t first = 0) const {
    const std::size_t rank = batch.size();
    std::int64_t offset = first * operand.strides[rank];
    for (std::size_t axis = rank; axis-- > 0 && head > 0; head /= batch[axis]) {
      offset += head % batch[axis] * operand.strides[axis];
    }
    return {call.input<T>(operand.input) + offset, operand.strides[rank], operand.strides[rank + 1]};
  }
};

// What the backward pass reads besides.
struct AttentionGradient {
  Attention::Operand gradient{};
  // The two outputs of the forward pass. Without them, it is run again.
  std::optional<Attention::Operand> result{};
  std::optional<Attention::Operand> statistics{};
  // They stand for the scale in the gradients of the query and the key.
  double query_scale = 1;
  double key_scale = 1;
};

}  // namespace dodiff::kernels
