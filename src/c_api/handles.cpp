#include "c_api/handles.hpp"

#include <array>
#include <limits>
#include <mutex>
#include <new>
#include <utility>

#include "dodiff/error.hpp"

namespace dodiff::c_api {
namespace {

// From its lowest bit, a handle has its slot's index, a count of that slot's uses, which wraps around, and a mark. The
// mark keeps a handle apart from small integers, and with 64 bits from every address, so a garbage collector that sees
// one leaves it alone.
constexpr int kHandleBits = std::numeric_limits<std::uintptr_t>::digits;
constexpr std::uintptr_t kMostSlots = std::uintptr_t{1} << (kHandleBits > 32 ? 32 : 20);
constexpr std::uintptr_t kMark = std::uintptr_t{1} << (kHandleBits - 2);

struct Slot {
  std::uintptr_t handle = 0;
  std::size_t next_free = 0;
  Object object{};
};

struct Table {
  Slot* find(const void* handle) {
    const auto number = reinterpret_cast<std::uintptr_t>(handle);
    const std::size_t index = number % kMostSlots;
    if (index >= slots.size()) return nullptr;
    Slot& slot = slots[index];
    return slot.handle == number && slot.object.index() != 0 ? &slot : nullptr;
  }
  void free(Slot& slot) {
    slot.next_free = std::exchange(first_free, slot.handle % kMostSlots);
    ++spare;
  }

  std::mutex mutex;
  std::vector<Slot> slots;
  std::size_t first_free = 0;
  std::int64_t live = 0;
  // The free slots that no Reservation has set aside.
  std::int64_t spare = 0;
};

// It is never destroyed, since finalisers may run while the process exits.
Table& handle_table() noexcept {
  alignas(Table) static std::array<std::byte, sizeof(Table)> memory;
  static auto* const table = new (memory.data()) Table;
  return *table;
}

std::string type_name(std::size_t alternative) {
  constexpr std::array<const char*, std::variant_size_v<Object>> kNames{
      "", "tensor", "graph", "variable", "subgraph", "text", "list", "options", "optimizer", "updates", "function"};
  return std::string("dodiff_") + kNames.at(alternative);
}

}  // namespace

std::string Name::quoted() const {
  return '"' + std::string(text) + (index < 0 ? "" : '[' + std::to_string(index) + ']') + '"';
}

Object find_object(const void* handle, std::size_t alternative, Name name) {
  if (handle == nullptr) throw Error(name.quoted() + " is null");
  Table& table = handle_table();
  const std::scoped_lock lock(table.mutex);
  const Slot* slot = table.find(handle);
  if (slot == nullptr) throw Error(name.quoted() + " is not a handle, or has been released");
  if (slot->object.index() != alternative) {
    throw Error(name.quoted() + " is a " + type_name(slot->object.index()) + ", not a " + type_name(alternative));
  }
  return slot->object;
}

bool erase_object(const void* handle) noexcept {
  // It outlives the lock, since a tensor's deleter may call the API.
  Object erased;
  Table& table = handle_table();
  const std::scoped_lock lock(table.mutex);
  Slot* slot = table.find(handle);
  if (slot == nullptr) return false;
  erased.swap(slot->object);
  slot->handle = kMark | ((slot->handle + kMostSlots) % kMark);
  table.free(*slot);
  --table.live;
  return true;
}

std::int64_t object_count() noexcept {
  Table& table = handle_table();
  const std::scoped_lock lock(table.mutex);
  return table.live;
}

Reservation::~Reservation() {
  if (left_ == 0) return;
  Table& table = handle_table();
  const std::scoped_lock lock(table.mutex);
  table.spare += left_;
}

void Reservation::reserve(std::int64_t count) {
  Table& table = handle_table();
  const std::scoped_lock lock(table.mutex);
  if (std::cmp_greater(count - table.spare, kMostSlots - table.slots.size())) {
    throw Error("there are too many handles; release some", ErrorKind::out_of_memory);
  }
  while (table.spare < count) table.free(table.slots.emplace_back(Slot{.handle = kMark | table.slots.size()}));
  table.spare -= count;
  left_ += count;
}

void* Reservation::add(Object object) noexcept {
  Table& table = handle_table();
  const std::scoped_lock lock(table.mutex);
  Slot& slot = table.slots[table.first_free];
  table.first_free = slot.next_free;
  slot.object = std::move(object);
  ++table.live;
  --left_;
  return reinterpret_cast<void*>(slot.handle);  // NOLINT(performance-no-int-to-ptr): it is never dereferenced
}

}  // namespace dodiff::c_api
