#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "dodiff/dodiff.h"
#include "dodiff/lbfgs.hpp"
#include "dodiff/optimizers.hpp"

// A handle is the number of a slot in a table, and is never dereferenced. So a released or made-up handle is an error,
// and a call that has copied its objects out of their slots is safe from a release on another thread. Each slot has its
// own lock.
namespace dodiff::c_api {

struct SharedTensor {
  Tensor tensor;
  bool read_only = false;
};
struct Runner;
struct Slot;
using Texts = std::vector<std::string>;
using List = std::variant<Variables, Texts>;
using AnyOptimizer = std::variant<Optimizer, LBFGS>;

// Copying one allocates nothing.
using Object = std::variant<std::monostate, SharedTensor, Graph, Variable, Subgraph, std::shared_ptr<std::string>,
                            std::shared_ptr<List>, std::shared_ptr<Attributes>, std::shared_ptr<AnyOptimizer>,
                            std::shared_ptr<Updates>, std::shared_ptr<Runner>>;

// The alternative of Object that each type of handle stands for, and 0 for any other type.
template <class Handle>
inline constexpr std::size_t kAlternative = [] {
  std::size_t index = 0;
  const auto find = [&]<class... Handles>(Handles... /*handles*/) {
    return ((++index, std::is_same_v<Handle, Handles>) || ...);
  };
  return std::apply(find,
                    std::tuple<dodiff_tensor*, dodiff_graph*, dodiff_variable*, dodiff_subgraph*, dodiff_text*,
                               dodiff_list*, dodiff_options*, dodiff_optimizer*, dodiff_updates*, dodiff_function*>())
             ? index
             : 0;
}();
template <class Handle>
using ObjectOf = std::variant_alternative_t<kAlternative<Handle>, Object>;

// An argument as a message names it, such as `graph` or `inputs[2]`.
struct Name {
  Name(const char* argument, std::int64_t item = -1) : text(argument), index(item) {}
  std::string quoted() const;

  const char* text;
  std::int64_t index;
};

// Throws unless the handle is live and of that alternative.
Object find_object(const void* handle, std::size_t alternative, Name name);
// Returns false if the handle is not live.
bool erase_object(const void* handle) noexcept;
std::int64_t object_count() noexcept;

template <class Handle>
ObjectOf<Handle> get(Handle handle, Name name) {
  return std::get<kAlternative<Handle>>(find_object(handle, kAlternative<Handle>, name));
}

// Slots that are set aside before a call changes anything, so that handing out its results cannot fail afterwards.
class Reservation {
 public:
  Reservation() = default;
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  void reserve(std::int64_t count);
  // Uses one of the slots.
  void* add(Object object) noexcept;

 private:
  Slot* first_ = nullptr;
};

}  // namespace dodiff::c_api
