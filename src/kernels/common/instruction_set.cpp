#include "kernels/common/instruction_set.hpp"

#include <algorithm>

#include "base/lasting.hpp"
#include "base/message.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/common/instruction_set.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

namespace dodiff::kernels::HWY_NAMESPACE {
namespace {

std::int64_t compiled_target() { return HWY_TARGET; }

}  // namespace
}  // namespace dodiff::kernels::HWY_NAMESPACE

#if HWY_ONCE
namespace dodiff::kernels {
namespace {

HWY_EXPORT(compiled_target);

// Read once, because use_instruction_set changes what Highway reports.
const std::vector<std::int64_t>& targets() {
  // A lone target is the compiler's baseline, which always runs. Highway 1.0.3 would deny NEON where AES is missing.
  static const auto& all = *lasting(HWY_TARGETS == HWY_STATIC_TARGET ? std::vector<std::int64_t>{HWY_TARGETS}
                                                                     : hwy::SupportedAndGeneratedTargets());
  return all;
}

// No kernel uses AES, so Highway's variants of NEON are all the same here.
std::string target_name(std::int64_t target) {
  const std::string name = hwy::TargetName(target);
  return name.starts_with("NEON") ? "NEON" : name;
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names(targets().size());
  std::ranges::transform(targets(), names.begin(), target_name);
  return names;
}

std::string current_instruction_set() { return target_name(HWY_DYNAMIC_DISPATCH(compiled_target)()); }

void use_instruction_set(std::string_view name) {
  const auto found = std::ranges::find(targets(), name, target_name);
  if (found == targets().end()) fail("no instruction set \"{}\" here, only {}", name, join(instruction_sets()));
  hwy::SetSupportedTargetsForTest(*found);
  hwy::GetChosenTarget().Update(*found);
}

}  // namespace dodiff::kernels
#endif
