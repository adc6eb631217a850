#include "kernels/index/selection.hpp"

#include <algorithm>
#include <cstring>

#include "base/elements.hpp"
#include "base/message.hpp"
#include "base/sizes.hpp"
#include "kernels/index/sort.hpp"

namespace dodiff::kernels {
namespace {

// The input's elements as bools: in the workspace, unless they are bools already.
const bool* truths(const KernelCall& call, DType dtype, std::int64_t elements) {
  if (dtype == boolean) return call.input<bool>(0);
  convert_elements(dtype, call.inputs[0], boolean, call.workspace, elements);
  return reinterpret_cast<const bool*>(call.workspace);
}

std::size_t truth_bytes(DType dtype, std::int64_t elements) {
  return dtype == boolean ? 0 : static_cast<std::size_t>(elements);
}

}  // namespace

Kernel count_nonzero(const TensorType& type) {
  const std::int64_t elements = product(type.shape.sizes());
  return {.run =
              [dtype = type.dtype, elements](const KernelCall& call) {
                const bool* const mask = truths(call, dtype, elements);
                *call.output<std::int64_t>() = std::count(mask, mask + elements, true);
              },
          .workspace_bytes = truth_bytes(type.dtype, elements)};
}

Kernel nonzero(const TensorType& type, std::int64_t count) {
  const Sizes sizes = type.shape.sizes();
  const std::int64_t elements = product(sizes);
  return {.run =
              [dtype = type.dtype, sizes, elements, count](const KernelCall& call) {
                const bool* const mask = truths(call, dtype, elements);
                const std::int64_t found = std::count(mask, mask + elements, true);
                if (found != count) fail("\"count\" is {}, but {} elements are not zero", count, found);
                auto* place = call.output<std::int64_t>();
                for (std::int64_t element = 0; element < elements; ++element) {
                  if (!mask[element]) continue;
                  std::int64_t rest = element;
                  for (std::size_t axis = sizes.size() - 1; axis > 0; --axis) {
                    place[axis] = rest % sizes[axis];
                    rest /= sizes[axis];
                  }
                  place[0] = rest;
                  place += sizes.size();
                }
              },
          .workspace_bytes = truth_bytes(type.dtype, elements)};
}

Kernel unique_inverse(const TensorType& type) {
  const std::int64_t elements = product(type.shape.sizes());
  return {.run =
              [dtype = type.dtype, elements](const KernelCall& call) {
                auto* const memory = reinterpret_cast<Keyed*>(call.workspace);
                std::span keyed(memory, static_cast<std::size_t>(elements));
                read_keys(dtype, call.inputs[0], 1, keyed);
                keyed = sort_keys(keyed, memory + elements);
                std::int64_t distinct = 0;
                for (std::int64_t i = 0; i < elements; ++i) {
                  if (i == 0 || keyed[i].key != keyed[i - 1].key) ++distinct;
                  call.output<std::int64_t>(0)[keyed[i].position] = distinct - 1;
                }
                *call.output<std::int64_t>(1) = distinct;
              },
          .workspace_bytes = memory_for(2 * elements, sizeof(Keyed))};
}

Kernel unique(const TensorType& type, std::int64_t count) {
  const std::int64_t elements = product(type.shape.sizes());
  return {.run = [bytes = size_of(type.dtype), elements, count](const KernelCall& call) {
    auto* const counts = call.output<std::int64_t>(2);
    std::fill_n(counts, count, 0);
    for (std::int64_t i = 0; i < elements; ++i) {
      const std::int64_t place = call.input<std::int64_t>(1)[i];
      if (place < 0 || place >= count)
        fail(ErrorKind::out_of_range, "\"count\" is {}, but an element has the place {}", count, place);
      if (counts[place]++ > 0) continue;
      call.output<std::int64_t>(1)[place] = i;
      std::memcpy(call.output<std::byte>() + static_cast<std::size_t>(place) * bytes,
                  call.input<std::byte>(0) + static_cast<std::size_t>(i) * bytes, bytes);
    }
    const std::int64_t* const unused = std::find(counts, counts + count, 0);
    if (unused != counts + count) fail("\"count\" is {}, but no element has the place {}", count, unused - counts);
  }};
}

}  // namespace dodiff::kernels
