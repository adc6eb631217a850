#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>

#include "c_api/arguments.hpp"
#include "c_api/handles.hpp"

// What every function of the C API does around its work: it turns an exception into a status, and hands out results.
namespace dodiff::c_api {

// Carries the failure of a dodiff_body through the C++ that called it. It is no Error, which that code might handle.
struct CallbackFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// In a handler: stores the message of the current exception for this thread, and returns its status.
dodiff_status report_exception(const char* function) noexcept;
// The number of errors on this thread so far.
std::uint64_t error_count() noexcept;

enum class Need : std::uint8_t { required, optional };

// An out-parameter, or an array of them. It is written only after the arguments are read, so it may be one of them.
template <class T>
class Out {
 public:
  explicit Out(T* item, Need need = Need::required) : Out(item, item == nullptr && need == Need::optional ? 0 : 1) {}
  Out(T* items, std::int64_t count) : items_(items), count_(count) {}

  void open() {
    require_array(items_ != nullptr, count_, "result");
    if constexpr (kIsHandle) slots_.reserve(count_);
  }

  // Writes the next item. For a handle, `value` is what its object is made from.
  template <class Value>
  void put(Value&& value) {
    if (written_ == count_) return;
    if constexpr (kIsHandle) {
      items_[written_] = static_cast<T>(slots_.add(object_from(std::forward<Value>(value))));
    } else {
      items_[written_] = static_cast<T>(value);
    }
    ++written_;
  }
  template <class Values>
  void put_all(const Values& values) {
    for (const auto& value : values) put(value);
  }
  void put_null() { items_[written_++] = nullptr; }

  void undo() noexcept {
    if (items_ == nullptr || count_ < 0) return;
    if constexpr (kIsHandle) std::for_each_n(items_, written_, erase_object);
    std::fill_n(items_, count_, T{});
  }

 private:
  static constexpr bool kIsHandle = kAlternative<T> != 0;

  template <class Value>
  static ObjectOf<T> object_from(Value&& value) {
    if constexpr (requires { typename ObjectOf<T>::element_type; }) {
      return std::make_shared<typename ObjectOf<T>::element_type>(std::forward<Value>(value));
    } else {
      return ObjectOf<T>{std::forward<Value>(value)};
    }
  }

  T* items_;
  std::int64_t count_;
  std::int64_t written_ = 0;
  Reservation slots_;
};

// Runs `work`, which fills `results`.
template <class Work, class... Outs>
dodiff_status guarded(const char* function, const Work& work, Outs&... results) noexcept {
  try {
    (results.open(), ...);
    work();
    return DODIFF_OK;
  } catch (...) {
    (results.undo(), ...);
    return report_exception(function);
  }
}

// Runs `work`, which returns the one result.
template <class T, class Work>
dodiff_status give(const char* function, T* result, const Work& work) noexcept {
  Out out(result);
  return guarded(function, [&] { out.put(work()); }, out);
}

// Runs `work`, which returns `count` results.
template <class T, class Work>
dodiff_status give_all(const char* function, T* results, std::int64_t count, const Work& work) noexcept {
  Out out(results, count);
  return guarded(function, [&] { out.put_all(work()); }, out);
}

}  // namespace dodiff::c_api
