#pragma once

#include <cstdint>

#include "dodiff/compiler.h"

#ifdef DODIFF_SSE
#include <emmintrin.h>
#endif

namespace dodiff::runtime {

// While it lives, the calling thread rounds to nearest, traps on nothing, and keeps or flushes subnormals as asked.
// So every thread of a run computes alike, whatever the host has set.
class FloatMode {
 public:
  explicit FloatMode(bool flush_subnormals) : FloatMode(get(), flush_subnormals ? kDefault | kFlush : kDefault) {}
  // Goes back to the mode in which the thread entered the library.
  static FloatMode of_host() {
    const std::uint64_t now = get();
    return {now, (changes_ > 0 ? hosts_ : now) & kControl};
  }
  static bool is_flushing() { return (get() & kFlush) != 0; }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() {
    if (!changed_) return;
    --changes_;
    set(callers_);
  }

 private:
  FloatMode(std::uint64_t callers, std::uint64_t wanted) : callers_(callers), changed_((callers & kControl) != wanted) {
    if (!changed_) return;
    if (changes_++ == 0) hosts_ = callers;
    set(wanted);
  }

#ifdef DODIFF_SSE
  using Word = unsigned;
  static constexpr std::uint64_t kDefault = 0x1f80;
  static constexpr std::uint64_t kFlush = 0x8040;  // flush to zero, and denormals are zero
  static constexpr std::uint64_t kControl = 0xffc0;
#elif defined(DODIFF_ARM64)
  using Word = std::uint64_t;
  static constexpr std::uint64_t kDefault = 0;
  static constexpr std::uint64_t kFlush = 1U << 24U;
  static constexpr std::uint64_t kControl = ~std::uint64_t{0};
#elif defined(DODIFF_ARM32)
  using Word = unsigned;
  static constexpr std::uint64_t kDefault = 0;
  static constexpr std::uint64_t kFlush = 1U << 24U;
  static constexpr std::uint64_t kControl = 0x07ff9f00;  // the rest are flags that instructions set
#else
  using Word = unsigned;
  static constexpr std::uint64_t kDefault = 0;
  static constexpr std::uint64_t kFlush = 0;
  static constexpr std::uint64_t kControl = 0;
#endif

  static std::uint64_t get() {
    Word mode = 0;
    DODIFF_READ_FLOAT_MODE(mode);
    return mode;
  }
  static void set(std::uint64_t mode) { DODIFF_WRITE_FLOAT_MODE(static_cast<Word>(mode)); }

  static inline thread_local int changes_ = 0;  // that are in force
  static inline thread_local std::uint64_t hosts_ = 0;

  std::uint64_t callers_;
  bool changed_;
};

}  // namespace dodiff::runtime
