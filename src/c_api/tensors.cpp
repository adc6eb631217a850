#include <cstring>

#include "c_api/call.hpp"
#include "c_api/foreign_memory.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

// The caller's array must be as large as the elements of `tensor`.
void require_bytes(const Tensor& tensor, const void* data, std::int64_t byte_count, Name name) {
  if (std::cmp_not_equal(byte_count, tensor.byte_count())) {
    throw Error(to_string(tensor.type()) + " has " + std::to_string(tensor.byte_count()) + " bytes, not " +
                std::to_string(byte_count));
  }
  require_pointer(data != nullptr || byte_count == 0, name);
}

template <class Pointer>
dodiff_status give_data(const char* function, dodiff_tensor* tensor, Pointer* data, int64_t* byte_count) noexcept {
  Out data_out(data);
  Out count_out(byte_count, Need::optional);
  const auto work = [&] {
    const Tensor elements = std::is_same_v<Pointer, void*> ? writable(tensor, "tensor") : get(tensor, "tensor").tensor;
    data_out.put(elements.bytes());
    count_out.put(elements.byte_count());
  };
  return guarded(function, work, data_out, count_out);
}

}  // namespace

dodiff_status dodiff_tensor_create(dodiff_dtype dtype, const int64_t* sizes, int64_t rank, const void* data,
                                   int64_t byte_count, dodiff_tensor** tensor) {
  return give(__func__, tensor, [&] {
    const DType type = kDTypes.member(dtype);
    const Sizes shape = sizes_of(sizes, rank);
    if (data == nullptr && byte_count == 0) return Tensor::zeros(type, shape);
    require_bytes(outline(type, shape), data, byte_count, "data");
    Tensor copy = Tensor::empty(type, shape);
    std::copy_n(static_cast<const std::byte*>(data), byte_count, static_cast<std::byte*>(copy.bytes()));
    return copy;
  });
}

dodiff_status dodiff_tensor_wrap(dodiff_dtype dtype, const int64_t* sizes, int64_t rank, void* data, int64_t byte_count,
                                 int32_t flags, dodiff_deleter deleter, void* context, dodiff_tensor** tensor) {
  return give(__func__, tensor, [&] {
    const ForeignMemory memory{.dtype = kDTypes.member(dtype),
                               .sizes = sizes_of(sizes, rank),
                               .data = data,
                               .deleter = deleter,
                               .context = context};
    require_bytes(outline(memory.dtype, memory.sizes), data, byte_count, "data");
    return adopt(memory, flags);
  });
}

dodiff_status dodiff_tensor_rows(dodiff_tensor* tensor, int64_t begin, int64_t end, dodiff_tensor** rows) {
  return give(__func__, rows, [&] {
    SharedTensor view = get(tensor, "tensor");
    view.tensor = view.tensor.rows(begin, end);
    return view;
  });
}

dodiff_status dodiff_tensor_dtype(dodiff_tensor* tensor, dodiff_dtype* dtype) {
  return give(__func__, dtype, [&] { return kDTypes.code(get(tensor, "tensor").tensor.dtype()); });
}

dodiff_status dodiff_tensor_shape(dodiff_tensor* tensor, const int64_t** sizes, int64_t* rank) {
  Out sizes_out(sizes);
  Out rank_out(rank);
  const auto work = [&] {
    const Tensor elements = get(tensor, "tensor").tensor;
    sizes_out.put(elements.shape().data());
    rank_out.put(elements.rank());
  };
  return guarded(__func__, work, sizes_out, rank_out);
}

dodiff_status dodiff_tensor_data(dodiff_tensor* tensor, const void** data, int64_t* byte_count) {
  return give_data(__func__, tensor, data, byte_count);
}

dodiff_status dodiff_tensor_mutable_data(dodiff_tensor* tensor, void** data, int64_t* byte_count) {
  return give_data(__func__, tensor, data, byte_count);
}

dodiff_status dodiff_tensor_read(dodiff_tensor* tensor, dodiff_dtype dtype, void* buffer, int64_t byte_count) {
  return guarded(__func__, [&] {
    Tensor elements = get(tensor, "tensor").tensor;
    if (kDTypes.member(dtype) != elements.dtype()) elements = elements.cast(kDTypes.member(dtype));
    require_bytes(elements, buffer, byte_count, "buffer");
    if (byte_count > 0) std::memmove(buffer, elements.bytes(), elements.byte_count());
  });
}
