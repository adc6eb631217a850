#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace dodiff {

// An immutable value with several owners, which may be on any threads. Unlike a std::shared_ptr it is one pointer, and
// a reference to the value is enough to become another owner.
template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(T value) : value_(new Counted{std::move(value)}) {}
  Shared(const Shared& other) noexcept : value_(other.value_ == nullptr ? nullptr : &retain(*other.value_)) {}
  Shared(Shared&& other) noexcept : value_(std::exchange(other.value_, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(value_, other.value_);
    return *this;
  }
  ~Shared() {
    if (value_ != nullptr) release(*value_);
  }

  const T* get() const { return value_; }
  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_; }

  // The argument of each of these must be the value of some Shared.
  static Shared owner_of(const T& value) noexcept {
    Shared owner;
    owner.value_ = &retain(value);
    return owner;
  }
  static const T& retain(const T& value) noexcept {
    static_cast<const Counted&>(value).owners.fetch_add(1, std::memory_order_relaxed);
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter): it now has one more owner
  }
  static void release(const T& value) noexcept;

 private:
  struct Counted : T {
    mutable std::atomic<std::uint64_t> owners = 1;
  };

  const T* value_ = nullptr;
};

}  // namespace dodiff
