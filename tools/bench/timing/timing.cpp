#include "timing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <dodiff/error.hpp>
#include <fstream>
#include <optional>

#include "platform/standard_path.hpp"

namespace dodiff::tools {
namespace {

template <class Step>
double seconds_a_step(const Step& step, std::int64_t repeats) {
  const auto start = std::chrono::steady_clock::now();
  for (std::int64_t i = 0; i < repeats; ++i) step();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / static_cast<double>(repeats);
}

std::string details_of(const Function& function, const std::vector<Tensor>& inputs, const TimingOptions& options,
                       double step_seconds) {
  std::string text;
  if (options.plan) {
    std::vector<TensorType> types(inputs.size());
    std::ranges::transform(inputs, types.begin(), &Tensor::type);
    text = fmt::format("{}\npeak memory: {} bytes\n", function.describe_plan(types), function.peak_memory(types));
  }
  if (!options.profile && options.trace.empty()) return text;
  const Profile profile =
      function.profile(inputs, static_cast<int>(std::clamp(options.seconds / step_seconds, 1.0, 100.0)));
  if (options.profile) text += (options.plan ? profile.table_by_step() : profile.table_by_op()) + '\n';
  if (!options.trace.empty() &&
      !(std::ofstream(platform::to_path(options.trace), std::ios::binary) << profile.chrome_trace() << std::flush)) {
    throw Error(options.trace + ": cannot write it");
  }
  return text;
}

}  // namespace

Timing time_steps(const std::function<Function()>& prepare, const std::vector<Tensor>& inputs,
                  const std::function<double(const Results&)>& loss, const TimingOptions& options) {
  Timing timing;
  std::optional<Function> function;
  const auto step = [&] {
    if (!function) function = prepare();
    const Results results = (*function)(inputs);
    if (!loss) return;
    const double value = loss(results);
    if (timing.losses.size() < 5) timing.losses.push_back(value);
  };
  timing.first_step_ms = 1e3 * seconds_a_step(step, 1);
  seconds_a_step(step, 4);

  std::array<double, 15> blocks{};
  const double fitting = options.seconds / blocks.size() / std::max(seconds_a_step(step, 3), 1e-8);
  for (double& block : blocks) block = seconds_a_step(step, std::max(1LL, std::llround(fitting)));
  std::ranges::sort(blocks);
  timing.step_ms = 1e3 * blocks[blocks.size() / 2];
  timing.details = details_of(*function, inputs, options, timing.step_ms / 1e3);
  return timing;
}

std::string json_members(const Timing& timing) {
  std::string losses;
  for (const double loss : timing.losses) {
    if (!losses.empty()) losses += ", ";
    losses += std::isfinite(loss) ? fmt::to_string(loss) : "null";
  }
  return fmt::format(R"("step_ms": {:.6g}, "first_step_ms": {:.6g}, "losses": [{}])", timing.step_ms,
                     timing.first_step_ms, losses);
}

}  // namespace dodiff::tools
