// Times a Llama-like model as it reads a prompt and then one token at a time, for peers/llama.py. It prints a JSON
// line.
#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <dodiff/data.hpp>

#include "bandwidth.hpp"
#include "decoders.hpp"
#include "platform/process.hpp"

namespace dodiff::tools {
namespace {

constexpr std::int64_t kPrompt = 128;
constexpr std::int64_t kTokens = 64;
constexpr int kRounds = 3;

void time_decoder(Decoder& decoder, const std::string& extra) {
  using Clock = std::chrono::steady_clock;
  const auto rate = [](std::int64_t count, Clock::time_point start) {
    return static_cast<double>(count) / std::chrono::duration<double>(Clock::now() - start).count();
  };
  std::vector<double> prompts;
  std::vector<double> steps;
  Tensor logits;
  for (int round = 0; round < kRounds; ++round) {
    const Clock::time_point start = Clock::now();
    decoder.read(0, kPrompt);
    prompts.push_back(rate(kPrompt, start));
  }
  // No length comes twice, so each token pays for binding its plan.
  std::int64_t position = kPrompt;
  for (int round = 0; round < kRounds; ++round) {
    const Clock::time_point start = Clock::now();
    for (std::int64_t i = 0; i < kTokens; ++i, ++position) logits = decoder.read(position, position + 1);
    steps.push_back(rate(kTokens, start));
  }
  std::ranges::sort(steps);
  fmt::print("{{\"tokens\": {:.1f}, \"prompt\": {:.0f}, \"peak_mb\": {:.0f}}}\n", steps[kRounds / 2],
             std::ranges::max(prompts), static_cast<double>(platform::peak_resident_bytes()) / 1e6);
  if (extra == "--profile") {
    fmt::print(stderr, "{}\n", decoder.function.profile(decoder.inputs(position, position + 1)).table_by_op());
  } else if (!extra.empty()) {
    save_npy(logits, extra);
  }
}

constexpr const char* kUsage =
    R"(usage: dodiff_token_bench onnx FILE [LOGITS.npy | --profile]      a model whose cache grows
       dodiff_token_bench built FORMAT [LOGITS.npy | --profile]   a graph whose cache is state
       dodiff_token_bench bandwidth
FORMAT is float32, bfloat16, float16, int8, int4 or int4_level4.
)";

}  // namespace
}  // namespace dodiff::tools

int main(int argc, char** argv) try {
  using namespace dodiff::tools;
  std::vector<std::string> arguments(argv + 1, argv + argc);
  arguments.resize(3);
  const std::string& mode = arguments[0];
  if (mode == "bandwidth") {
    fmt::print("{{\"bytes_a_second\": {:.3e}}}\n", read_bandwidth());
  } else if (mode == "onnx" || mode == "built") {
    Decoder decoder = mode == "onnx" ? imported_decoder(arguments[1]) : built_decoder(arguments[1]);
    time_decoder(decoder, arguments[2]);
  } else {
    std::fputs(kUsage, stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
