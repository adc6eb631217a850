#pragma once

#include <array>
#include <unordered_map>

#include "graph/node_inputs.hpp"

namespace dodiff {

// A map from ids to ids. It is about as small and fast as an array when most ids of a graph are in it, and costs little
// when only a few are.
class IdTable {
 public:
  IdTable() = default;
  IdTable(const IdTable& other) : pages_(other.pages_) {}
  IdTable& operator=(const IdTable&) = delete;

  // kNoId if there is none.
  Id operator[](Id key) const {
    const Page* const page = find(key / kPageSize);
    return page == nullptr ? kNoId : (*page)[key % kPageSize];
  }
  bool contains(Id key) const { return (*this)[key] != kNoId; }

  void set(Id key, Id value) {
    const Page* page = find(key / kPageSize);
    if (page == nullptr) {
      pages_[key / kPageSize].fill(kNoId);
      page = find(key / kPageSize);
    }
    (*const_cast<Page*>(page))[key % kPageSize] = value;
  }

 private:
  static constexpr Id kPageSize = 256;
  using Page = std::array<Id, kPageSize>;
  struct Recent {
    Id number = kNoId;
    const Page* page = nullptr;
  };

  const Page* find(Id number) const {
    Recent& recent = recent_[number % recent_.size()];
    if (recent.number == number) return recent.page;
    const auto found = pages_.find(number);
    if (found == pages_.end()) return nullptr;
    recent = {.number = number, .page = &found->second};
    return recent.page;
  }

  std::unordered_map<Id, Page> pages_;
  // Reading changes this, so a table belongs to one thread.
  mutable std::array<Recent, 8> recent_{};
};

}  // namespace dodiff
