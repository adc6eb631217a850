#include "c_api/handles.hpp"

#include <array>
#include <atomic>
#include <bit>
#include <limits>
#include <mutex>
#include <new>
#include <utility>

#include "dodiff/error.hpp"

namespace dodiff::c_api {

struct Slot {
  // Guards the handle and the object.
  std::mutex mutex;
  std::uintptr_t handle = 0;
  Object object{};
  // The next slot of the free list or the Reservation that this one is in.
  Slot* next = nullptr;
};

namespace {

// From its lowest bit, a handle has its table's number, its slot's index, a count of that slot's uses, which wraps
// around, and a mark. The mark keeps a handle apart from small integers, and with 64 bits from every address, so a
// garbage collector that sees one leaves it alone.
constexpr int kHandleBits = std::numeric_limits<std::uintptr_t>::digits;
// A 32-bit handle has no bits to spare for a table's number.
constexpr std::uintptr_t kTableCount = kHandleBits > 32 ? 32 : 1;
constexpr std::size_t kIndexBits = kHandleBits > 32 ? 27 : 20;
constexpr std::uintptr_t kMostSlots = std::uintptr_t{1} << kIndexBits;
constexpr std::uintptr_t kOneUse = kTableCount * kMostSlots;
constexpr std::uintptr_t kMark = std::uintptr_t{1} << (kHandleBits - 2);

// Slots never move, so finding one needs no lock. Block b has the indices from 2^b up to but not including 2^(b + 1).
class SlotTable {
 public:
  Slot* find(std::uintptr_t index) const {
    if (index == 0) return nullptr;
    Slot* const block = blocks_[static_cast<std::size_t>(std::bit_width(index)) - 1].load();
    return block == nullptr ? nullptr : block + (index - std::bit_floor(index));
  }

  // Moves free slots to the front of `list`. If it throws, it may have moved some.
  void take(std::int64_t count, Slot*& list, std::uintptr_t table_number) {
    const std::scoped_lock lock(mutex_);
    for (std::int64_t i = 0; i < count; ++i) {
      if (free_ == nullptr) grow(count - i, table_number);
      Slot* const slot = free_;
      free_ = slot->next;
      slot->next = std::exchange(list, slot);
    }
  }

  void give_back(Slot& slot) {
    const std::scoped_lock lock(mutex_);
    slot.next = std::exchange(free_, &slot);
  }

  std::atomic<std::ptrdiff_t> live = 0;

 private:
  void grow(std::int64_t needed, std::uintptr_t table_number) {
    const std::uintptr_t size = std::uintptr_t{1} << block_count_;
    if (std::cmp_greater(needed, kMostSlots - size)) {
      throw Error("there are too many handles; release some", ErrorKind::out_of_memory);
    }
    auto* const block = new Slot[size];
    for (std::uintptr_t i = 0; i < size; ++i) {
      block[i].handle = kMark | (((size + i) * kTableCount) + table_number);
      block[i].next = std::exchange(free_, &block[i]);
    }
    blocks_[block_count_++] = block;
  }

  // Guards the free list and the number of blocks.
  std::mutex mutex_;
  Slot* free_ = nullptr;
  std::size_t block_count_ = 0;
  std::array<std::atomic<Slot*>, kIndexBits> blocks_{};
};

// They are never destroyed, since finalisers may run while the process exits.
std::array<SlotTable, kTableCount>& slot_tables() noexcept {
  using Tables = std::array<SlotTable, kTableCount>;
  alignas(Tables) static std::array<std::byte, sizeof(Tables)> memory;
  static auto* const tables = new (memory.data()) Tables;
  return *tables;
}

SlotTable& table_of(std::uintptr_t handle) noexcept { return slot_tables()[handle % kTableCount]; }

// Threads are given the tables in turn, so that they seldom share a free list.
std::uintptr_t own_table_number() noexcept {
  static std::atomic<std::uintptr_t> threads = 0;
  thread_local const std::uintptr_t number = threads++ % kTableCount;
  return number;
}

// Locks the handle's slot with `lock`. Returns null if the handle is not live.
Slot* lock_slot(std::uintptr_t handle, std::unique_lock<std::mutex>& lock) {
  Slot* const slot = table_of(handle).find(handle / kTableCount % kMostSlots);
  if (slot == nullptr) return nullptr;
  lock = std::unique_lock(slot->mutex);
  return slot->handle == handle && slot->object.index() != 0 ? slot : nullptr;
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
  std::unique_lock<std::mutex> lock;
  const Slot* slot = lock_slot(reinterpret_cast<std::uintptr_t>(handle), lock);
  if (slot == nullptr) throw Error(name.quoted() + " is not a handle, or has been released");
  if (slot->object.index() != alternative) {
    throw Error(name.quoted() + " is a " + type_name(slot->object.index()) + ", not a " + type_name(alternative));
  }
  return slot->object;
}

bool erase_object(const void* handle) noexcept {
  const auto number = reinterpret_cast<std::uintptr_t>(handle);
  // It outlives the locks, since a tensor's deleter may call the API.
  Object erased;
  std::unique_lock<std::mutex> lock;
  Slot* slot = lock_slot(number, lock);
  if (slot == nullptr) return false;
  erased.swap(slot->object);
  slot->handle = kMark | ((number + kOneUse) % kMark);
  lock.unlock();
  SlotTable& table = table_of(number);
  --table.live;
  table.give_back(*slot);
  return true;
}

std::int64_t object_count() noexcept {
  std::int64_t count = 0;
  for (const SlotTable& table : slot_tables()) count += table.live;
  return count;
}

Reservation::~Reservation() {
  while (first_ != nullptr) {
    Slot& slot = *first_;
    first_ = slot.next;
    table_of(slot.handle).give_back(slot);
  }
}

void Reservation::reserve(std::int64_t count) {
  const std::uintptr_t number = own_table_number();
  slot_tables()[number].take(count, first_, number);
}

void* Reservation::add(Object object) noexcept {
  Slot& slot = *first_;
  first_ = slot.next;
  const std::scoped_lock lock(slot.mutex);
  slot.object = std::move(object);
  ++table_of(slot.handle).live;
  return reinterpret_cast<void*>(slot.handle);  // NOLINT(performance-no-int-to-ptr): it is never dereferenced
}

}  // namespace dodiff::c_api
