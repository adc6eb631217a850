#include "decoders.hpp"

#include <cmath>
#include <dodiff/dodiff.hpp>
#include <map>

namespace dodiff::tools {
namespace {

constexpr std::int64_t kVocabulary = 32000;
constexpr std::int64_t kWidth = 768;
constexpr std::int64_t kHidden = 2048;
constexpr std::int64_t kLayers = 15;
constexpr std::int64_t kHeads = 12;
constexpr std::int64_t kKeyHeads = 4;
constexpr std::int64_t kFeatures = 64;
constexpr std::int64_t kCapacity = 2048;

class Builder {
 public:
  explicit Builder(std::string format) : format_(std::move(format)) {}

  Function build() {
    const Variable tokens = graph_.placeholder("tokens", int64, {1, "length"});
    const Variable positions = expand_dims(start_ + arange(graph_, size_at(tokens, 1)), 1);
    const Variable angles =
        cast(positions, float32) * pow(1e4, cast(arange(graph_, kFeatures / 2), float32) * (-2.0 / kFeatures));
    const Variable is_seen = arange(graph_, kCapacity) <= positions;
    Variable x = gather(weights(kVocabulary, kWidth), tokens);
    for (std::int64_t layer = 0; layer < kLayers; ++layer) {
      const Variable h = normalized(x);
      const auto heads = [&](std::int64_t count) {
        return transpose(reshape(dense(h, count * kFeatures), {1, -1, count, kFeatures}), {0, 2, 1, 3});
      };
      const Variable query = rotary_embedding(heads(kHeads), cos(angles), sin(angles));
      const Variable keys = cached(rotary_embedding(heads(kKeyHeads), cos(angles), sin(angles)));
      const Variable mixed = attention(query, keys, cached(heads(kKeyHeads)), {.mask = is_seen, .grouped = true});
      x += dense(flatten(transpose(mixed, {0, 2, 1, 3}), 2), kWidth);
      const Variable y = normalized(x);
      const Variable gate = silu(dense(y, kHidden));
      x += dense(gate * dense(y, kHidden), kWidth);
    }
    const Variable logits = dense(normalized(x), kVocabulary);
    return compile({tokens, start_}, {logits}, updates_);
  }

 private:
  // Each matrix is narrowed as it is made, so that the whole model is never held as float32.
  Variable weights(std::int64_t rows, std::int64_t columns) {
    const double bound = 1 / std::sqrt(static_cast<double>(columns));
    if (format_ == "float32" || format_ == "bfloat16" || format_ == "float16") {
      const Tensor values = Tensor::uniform(dtype_named(format_), {rows, columns}, ++seed_, -bound, bound);
      return cast(graph_.constant(values), float32);
    }
    const std::map<std::string, std::int64_t> bits{{"int8", 8}, {"int4", 4}, {"int4_level4", 4}};
    if (!bits.contains(format_)) throw Error("there is no format \"" + format_ + '"');
    return dequantize(graph_,
                      quantize(Tensor::uniform(bfloat16, {rows, columns}, ++seed_, -bound, bound), bits.at(format_)));
  }

  Variable dense(const Variable& x, std::int64_t outputs) {
    const bool rounds = format_ == "int8" || format_ == "int4_level4";
    return matmul(rounds ? round_to_int8(x) : x, weights(outputs, x.shape()[-1].size()), {.transpose_b = true});
  }

  Variable normalized(const Variable& x) { return rms_norm(x, graph_.constant(Tensor::full(float32, {kWidth}, 1))); }

  Variable cached(const Variable& rows) {
    const Variable cache = graph_.state("", Tensor::zeros(float32, {1, kKeyHeads, kCapacity, kFeatures}));
    updates_.push_back({cache, dynamic_update_slice(cache, start_, rows, 2)});
    return updates_.back().value;
  }

  std::string format_;
  Graph graph_;
  Variable start_ = graph_.placeholder("start", int64, {});
  Updates updates_;
  std::int64_t seed_ = 0;
};

}  // namespace

std::vector<Tensor> Decoder::inputs(std::int64_t begin, std::int64_t end) const {
  Sizes positions;
  Sizes tokens;
  for (std::int64_t position = begin; position < end; ++position) {
    positions.push_back(position);
    tokens.push_back(position * 7919 % kVocabulary);
  }
  if (caches.empty()) return {Tensor({1, end - begin}, tokens), Tensor::scalar(begin)};
  std::vector all{Tensor({1, end - begin}, tokens), Tensor::full(int64, {1, end}, 1),
                  Tensor({1, end - begin}, positions)};
  for (const Tensor& cache : caches)
    all.push_back(begin > 0 ? cache : Tensor::empty(float32, {1, kKeyHeads, 0, kFeatures}));
  return all;
}

Tensor Decoder::read(std::int64_t begin, std::int64_t end) {
  const Results results = function(inputs(begin, end));
  caches.assign(results.begin() + 1, results.end());
  return results[0];
}

Decoder imported_decoder(const std::string& path) {
  const Graph graph = load_onnx(path);
  return {.function = compile(graph.placeholders(), graph.outputs()), .caches = std::vector<Tensor>(2 * kLayers)};
}

Decoder built_decoder(const std::string& format) { return {.function = Builder(format).build()}; }

}  // namespace dodiff::tools
