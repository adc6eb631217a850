#pragma once

#include <memory>
#include <mutex>
#include <vector>

namespace dodiff::compiler {

// Lends each call an object that no other running call has, making one only when all are lent.
template <class T>
class Pool {
  struct GiveBack {
    Pool* pool;
    void operator()(T* object) const {
      const std::scoped_lock guard(pool->lock_);
      pool->idle_.emplace_back(object);  // there is room
    }
  };

 public:
  template <class... Arguments>
  std::unique_ptr<T, GiveBack> lease(const Arguments&... arguments) {
    const std::scoped_lock guard(lock_);
    if (idle_.empty()) {
      idle_.reserve(made_ + 1);
      idle_.push_back(std::make_unique<T>(arguments...));
      ++made_;
    }
    std::unique_ptr<T, GiveBack> object(idle_.back().release(), {this});
    idle_.pop_back();
    return object;
  }

 private:
  std::mutex lock_;
  std::vector<std::unique_ptr<T>> idle_;
  std::size_t made_ = 0;
};

}  // namespace dodiff::compiler
