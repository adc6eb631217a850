#include <dodiff/dodiff.hpp>

#include "cases.hpp"

namespace dodiff::tools {
namespace {

using In = const Variables&;

void add(OpCases& all, const std::string& name, std::vector<Tensor> inputs, Variable (*apply)(In)) {
  all.push_back({name, std::move(inputs), apply});
}

std::vector<Tensor> sequence_and_weights(std::int64_t gates) {
  return {reals({50, 32, 64}), reals({64, gates * 128}, -0.1, 0.1), reals({128, gates * 128}, -0.1, 0.1),
          reals({gates * 128})};
}

void add_layers(OpCases& all) {
  const Tensor matrix = reals({256, 1024}, -4, 4);
  const Tensor images = reals({32, 32, 32, 32});
  const Tensor channels = reals({32}, 0.5, 1.5);
  const Tensor square = reals({256, 256}, -0.1, 0.1);
  add(all, "selu", {matrix}, [](In x) { return selu(x[0]); });
  add(all, "mish", {matrix}, [](In x) { return mish(x[0]); });
  add(all, "hard_swish", {matrix}, [](In x) { return hard_swish(x[0]); });
  add(all, "prelu", {matrix, reals({1024})}, [](In x) { return prelu(x[0], x[1]); });
  add(all, "embedding", {reals({10000, 128}), integers({32, 128}, 10000)}, [](In x) { return embedding(x[0], x[1]); });
  add(all, "batch_norm", {images, channels, channels}, [](In x) {
    const Variable ones = ones_like(x[1]);
    return batch_norm(x[0], x[1], x[2], ones, ones);
  });
  add(all, "batch_norm_training", {images, channels, channels},
      [](In x) { return batch_norm_training(x[0], x[1], x[2], x[1], x[2]).output; });
  add(all, "group_norm", {images, channels, channels}, [](In x) { return group_norm(x[0], 8, x[1], x[2]); });
  add(all, "softmax", {matrix}, [](In x) { return softmax(x[0]); });
  add(all, "rms_norm", {matrix, reals({1024})}, [](In x) { return rms_norm(x[0], x[1]); });
  add(all, "multi_head_attention", {reals({8, 128, 256}), square, square, square, square}, [](In x) {
    return multi_head_attention(x[0], x[0], x[0], {.query = x[1], .key = x[2], .value = x[3], .output = x[4]},
                                {.heads = 4});
  });
  add(all, "rnn", sequence_and_weights(1), [](In x) { return rnn(x[0], {x[1], x[2], x[3]}).outputs; });
  add(all, "gru", sequence_and_weights(3), [](In x) { return gru(x[0], {x[1], x[2], x[3]}).outputs; });
  add(all, "lstm", sequence_and_weights(4), [](In x) { return lstm(x[0], {x[1], x[2], x[3]}).outputs; });

  add(all, "huber_loss", {matrix, reals({256, 1024})}, [](In x) { return huber_loss(x[0], x[1]); });
  add(all, "binary_cross_entropy_with_logits", {matrix, reals({256, 1024}, 0, 1)},
      [](In x) { return binary_cross_entropy_with_logits(x[0], x[1]); });
  add(all, "smoothed_cross_entropy", {matrix, integers({256}, 1024)},
      [](In x) { return cross_entropy(x[0], x[1], {.smoothing = 0.1}); });
  add(all, "ctc_loss", {reals({32, 100, 30}), integers({32, 25}, 29)},
      [](In x) { return ctc_loss(x[0], x[1], {.blank = -1}); });
}

void add_images(OpCases& all) {
  const Tensor images = reals({16, 32, 32, 32});
  const Tensor photos = reals({4, 3, 256, 256}, 0, 1);
  add(all, "conv_1d", {reals({16, 32, 512}), reals({32, 32, 5})}, [](In x) { return conv(x[0], x[1]); });
  add(all, "conv_3d", {reals({4, 8, 16, 16, 16}), reals({16, 8, 3, 3, 3})}, [](In x) { return conv(x[0], x[1]); });
  add(all, "conv_depthwise", {images, reals({32, 1, 3, 3})}, [](In x) { return conv(x[0], x[1], {.groups = 32}); });
  add(all, "conv_transpose", {images, reals({32, 16, 4, 4})},
      [](In x) { return conv_transpose(x[0], x[1], {.strides = 2}); });
  add(all, "avg_pool", {images}, [](In x) { return avg_pool(x[0], {3, 3}, {.strides = 2}); });
  add(all, "max_pool_indices", {images},
      [](In x) { return max_pool_with_indices(x[0], {2, 2}, {.strides = 2}).indices; });
  add(all, "global_avg_pool", {images}, [](In x) { return global_avg_pool(x[0]); });
  add(all, "adaptive_avg_pool", {images}, [](In x) { return adaptive_avg_pool(x[0], 7); });
  add(all, "adaptive_max_pool", {images}, [](In x) { return adaptive_max_pool(x[0], 7); });
  add(all, "depth_to_space", {images}, [](In x) { return depth_to_space(x[0], 2, {.channels_outermost = true}); });
  add(all, "im2col", {images}, [](In x) { return im2col(x[0], {3, 3}, {.pads = 1}); });
  add(all, "upsample", {images}, [](In x) { return upsample(x[0], 2); });
  add(all, "resize_linear", {images}, [](In x) { return resize(x[0], {64, 64}); });
  add(all, "resize_cubic", {photos}, [](In x) { return resize(x[0], {224, 224}, {.mode = Interpolation::cubic}); });
  add(all, "grid_sample", {images, reals({16, 32, 32, 2})}, [](In x) { return grid_sample(x[0], x[1]); });
  add(all, "grid_sample_photos", {photos, reals({4, 256, 256, 2})}, [](In x) { return grid_sample(x[0], x[1]); });
}

// Symmetric and positive definite, with distinct eigenvalues.
Tensor definite(std::int64_t count, std::int64_t size) {
  const Graph graph;
  const Variable draws = graph.constant(reals({count, size, size}, -0.2, 0.2));
  return eval(draws + transpose(draws, {0, 2, 1}) + diag(cast(arange(graph, size), float32) + 8));
}

void add_algebra(OpCases& all, const std::string& suffix, std::int64_t count, std::int64_t size) {
  const Tensor a = definite(count, size);
  const Tensor b = reals({count, size, size / 2});
  add(all, "cholesky" + suffix, {a}, [](In x) { return cholesky(x[0]); });
  add(all, "lu" + suffix, {a}, [](In x) { return lu(x[0]).upper; });
  add(all, "qr" + suffix, {a}, [](In x) { return qr(x[0]).q; });
  add(all, "svd" + suffix, {a}, [](In x) { return abs(svd(x[0]).u); });
  add(all, "eigh" + suffix, {a}, [](In x) { return abs(eigh(x[0]).vectors); });
  add(all, "solve" + suffix, {a, b}, [](In x) { return solve(x[0], x[1]); });
  add(all, "triangular_solve" + suffix, {a, b}, [](In x) { return triangular_solve(x[0], x[1]); });
  add(all, "inverse" + suffix, {a}, [](In x) { return inverse(x[0]); });
  add(all, "logdet" + suffix, {a}, [](In x) { return logdet(x[0]); });
  // With a diagonal near 1, no partial product leaves float32's range.
  const Graph graph;
  const Variable whole = graph.constant(a);
  add(all, "det" + suffix, {eval(whole / expand_dims(diagonal(whole), -1))}, [](In x) { return det(x[0]); });
  add(all, "lstsq" + suffix, {b, a}, [](In x) { return lstsq(x[0], x[1]); });
}

}  // namespace

void add_network_cases(OpCases& all) {
  add_layers(all);
  add_images(all);
  add_algebra(all, "_64x16", 64, 16);
  add_algebra(all, "_128", 1, 128);
  add_algebra(all, "_512", 1, 512);
  add(all, "fft", {reals({256, 1024, 2})}, [](In x) { return fft(x[0]); });
  add(all, "fft_prime", {reals({256, 1009, 2})}, [](In x) { return fft(x[0]); });
  add(all, "fft_long", {reals({65536, 2})}, [](In x) { return fft(x[0]); });
  add(all, "rfft", {reals({512, 400})}, [](In x) { return rfft(x[0]); });
  add(all, "rfft_images", {reals({32, 64, 64})}, [](In x) { return rfft(x[0], {.axes = {-2, -1}}); });
}

}  // namespace dodiff::tools
