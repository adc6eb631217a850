#include "compiler/unroll/translations.hpp"

#include <map>
#include <mutex>
#include <utility>

namespace dodiff::compiler {
namespace {

struct Translations {
  struct Entry {
    // Another graph may get the address of one that is gone.
    std::weak_ptr<const GraphData> graph;
    std::weak_ptr<const void> translation;
  };

  std::mutex lock;
  std::map<std::pair<const SubgraphData*, Sizes>, Entry> entries;
  std::size_t size_after_sweep = 0;
};

}  // namespace

std::shared_ptr<const void> shared_translation(const SubgraphData& body, Sizes key,
                                               const std::function<std::shared_ptr<const void>()>& translate) {
  // Never destroyed: a function may be called from a static destructor.
  static auto* const all = new Translations;
  std::pair place{&body, std::move(key)};
  std::unique_lock guard(all->lock);
  if (const auto found = all->entries.find(place); found != all->entries.end()) {
    std::shared_ptr<const void> kept = found->second.translation.lock();
    if (kept && found->second.graph.lock() == body.graph) return kept;
  }
  guard.unlock();
  std::shared_ptr<const void> made = translate();
  guard.lock();
  if (all->entries.size() > 2 * all->size_after_sweep) {
    std::erase_if(all->entries,
                  [](const auto& entry) { return entry.second.graph.expired() || entry.second.translation.expired(); });
    all->size_after_sweep = all->entries.size();
  }
  all->entries.insert_or_assign(std::move(place), Translations::Entry{body.graph, made});
  return made;
}

}  // namespace dodiff::compiler
