#pragma once

#include <cstdint>

#ifdef __SSE2__
#include <xmmintrin.h>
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

#ifdef __SSE2__
  static constexpr std::uint64_t kDefault = 0x1f80;
  static constexpr std::uint64_t kFlush = 0x8040;  // flush to zero, and denormals are zero
  static constexpr std::uint64_t kControl = 0xffc0;
  static std::uint64_t get() { return _mm_getcsr(); }
  static void set(std::uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t kDefault = 0;
  static constexpr std::uint64_t kFlush = 1U << 24U;
  static constexpr std::uint64_t kControl = ~std::uint64_t{0};
  static std::uint64_t get() {
    std::uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void set(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
  static constexpr std::uint64_t kDefault = 0;
  static constexpr std::uint64_t kFlush = 0;
  static constexpr std::uint64_t kControl = 0;
  static std::uint64_t get() { return 0; }
  static void set(std::uint64_t /*mode*/) {}
#endif

  static inline thread_local int changes_ = 0;  // that are in force
  static inline thread_local std::uint64_t hosts_ = 0;

  std::uint64_t callers_;
  bool changed_;
};

}  // namespace dodiff::runtime
