#include "kernels/index/suppression.hpp"

#include <algorithm>

#include "base/elements.hpp"
#include "kernels/common/blocks.hpp"

namespace dodiff::kernels {
namespace {

template <class T>
struct Box {
  T top;
  T left;
  T bottom;
  T right;

  static Box at(const T* given, bool centers) {
    const Box box = centers ? Box{given[0] - given[2] / 2, given[1] - given[3] / 2, given[0] + given[2] / 2,
                                  given[1] + given[3] / 2}
                            : Box{given[0], given[1], given[2], given[3]};
    return {std::min(box.top, box.bottom), std::min(box.left, box.right), std::max(box.top, box.bottom),
            std::max(box.left, box.right)};
  }
  T area() const { return (bottom - top) * (right - left); }

  T intersection_over_union(const Box& other) const {
    const T height = std::min(bottom, other.bottom) - std::max(top, other.top);
    const T width = std::min(right, other.right) - std::max(left, other.left);
    if (!(std::min(height, width) > 0)) return 0;
    return height * width / (area() + other.area() - height * width);
  }
};

template <class T>
void suppress(const Suppression& problem, const KernelCall& call, std::int64_t set, std::byte* scratch) {
  const T* boxes = call.input<T>(0) + set * problem.boxes * 4;
  const T* scores = call.input<T>(1) + set * problem.boxes;
  const T most_overlap = *call.input<T>(2);
  std::int64_t* order = call.output<std::int64_t>() + set * problem.boxes;
  std::int64_t candidates = 0;
  for (std::int64_t i = 0; i < problem.boxes; ++i) {
    if (scores[i] > *call.input<T>(3)) order[candidates++] = i;
  }
  std::sort(order, order + candidates,
            [=](std::int64_t a, std::int64_t b) { return scores[a] > scores[b] || (scores[a] == scores[b] && a < b); });
  auto* kept = reinterpret_cast<Box<T>*>(scratch);
  std::int64_t count = 0;
  for (std::int64_t i = 0; i < candidates && count < problem.limit; ++i) {
    const Box<T> box = Box<T>::at(boxes + order[i] * 4, problem.centers);
    if (std::any_of(kept, kept + count,
                    [&](const Box<T>& other) { return box.intersection_over_union(other) > most_overlap; }))
      continue;
    kept[count] = box;
    order[count++] = order[i];
  }
  std::fill(order + count, order + problem.boxes, -1);
}

}  // namespace

Kernel non_max_suppression(const Suppression& problem) {
  constexpr double kNanosecondsABox = 100;
  const Blocks blocks(problem.sets, kNanosecondsABox * static_cast<double>(problem.sets * problem.boxes));
  const auto run = [=, one = with_real(problem.dtype, []<class T>(T) { return suppress<T>; })](const KernelCall& call) {
    blocks.for_each_item(call, [&](std::int64_t set, std::byte* scratch) { one(problem, call, set, scratch); });
  };
  return {.run = run, .scratch_bytes = memory_for(problem.boxes, sizeof(Box<double>)), .parallel = blocks.parallel()};
}

}  // namespace dodiff::kernels
