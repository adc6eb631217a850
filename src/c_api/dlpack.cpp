#include <dlpack/dlpack.h>

#include <bit>

#include "c_api/call.hpp"
#include "c_api/foreign_memory.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

// DLPack's ABI fixes these, but its header has them only from versions 0.8 and 1.0 on.
constexpr std::uint8_t kDLPackBool = 6;
constexpr std::uint64_t kDLPackReadOnly = 1;
constexpr std::uint32_t kDLPackMajorVersion = 1;
struct VersionedTensor {
  std::uint32_t major_version;
  std::uint32_t minor_version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  std::uint64_t flags;
  DLTensor dl_tensor;
};

VersionedTensor* members_of(DLManagedTensorVersioned* tensor) { return reinterpret_cast<VersionedTensor*>(tensor); }
DLManagedTensor* members_of(DLManagedTensor* tensor) { return tensor; }

DLDataType dlpack_type(DType dtype) {
  std::uint8_t code = kDLUInt;
  if (dtype == boolean) code = kDLPackBool;
  if (dtype == int8 || dtype == int16 || dtype == int32 || dtype == int64) code = kDLInt;
  if (is_floating(dtype)) code = dtype == bfloat16 ? kDLBfloat : kDLFloat;
  return {.code = code, .bits = static_cast<std::uint8_t>(8 * size_of(dtype)), .lanes = 1};
}

DType dtype_from(DLDataType type) {
  for (const DType dtype : kDTypes.members) {
    const DLDataType own = dlpack_type(dtype);
    if (own.code == type.code && own.bits == type.bits && own.lanes == type.lanes) return dtype;
  }
  throw Error("dodiff has no element type with the DLPack code " + std::to_string(type.code) + ", " +
                  std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) + " lanes",
              ErrorKind::unsupported);
}

template <class Managed>
SharedTensor import_dlpack(Managed* source, std::int32_t flags) {
  const DLTensor& tensor = members_of(source)->dl_tensor;
  // A newer producer may have a device that is outside the range of our enum.
  const auto device = std::bit_cast<std::int32_t>(tensor.device.device_type);
  if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost) {
    throw Error("the tensor is on the DLPack device type " + std::to_string(device) + ", not in the processor's memory",
                ErrorKind::unsupported);
  }
  const dodiff_deleter call_deleter = [](void* context) {
    auto* managed = static_cast<Managed*>(context);
    if (members_of(managed)->deleter != nullptr) members_of(managed)->deleter(managed);
  };
  return adopt({.dtype = dtype_from(tensor.dtype),
                .sizes = sizes_of(tensor.shape, tensor.ndim),
                .strides = tensor.strides,
                .data = tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
                .deleter = call_deleter,
                .context = source},
               flags);
}

template <class Managed>
Managed* export_dlpack(const Tensor& tensor) {
  struct Export {
    // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set below
    std::remove_pointer_t<decltype(members_of(std::declval<Managed*>()))> managed{};
    Tensor tensor;
    Sizes sizes;
    Sizes strides;
  };
  auto owner = std::make_unique<Export>();
  owner->tensor = tensor;
  owner->sizes = tensor.shape();
  owner->strides.resize(owner->sizes.size());
  std::int64_t stride = 1;
  for (std::size_t axis = owner->sizes.size(); axis-- > 0;) {
    owner->strides[axis] = stride;
    stride *= std::max<std::int64_t>(owner->sizes[axis], 1);
  }
  auto& managed = owner->managed;
  managed.dl_tensor = {.data = tensor.element_count() == 0 ? nullptr : tensor.bytes(),
                       .device = {.device_type = kDLCPU, .device_id = 0},
                       .ndim = tensor.rank(),
                       .dtype = dlpack_type(tensor.dtype()),
                       .shape = owner->sizes.data(),
                       .strides = owner->strides.data(),
                       .byte_offset = 0};
  managed.deleter = [](Managed* self) { delete static_cast<Export*>(members_of(self)->manager_ctx); };
  managed.manager_ctx = owner.release();
  return reinterpret_cast<Managed*>(&managed);
}

}  // namespace

dodiff_status dodiff_tensor_from_dlpack_versioned(DLManagedTensorVersioned* source, int32_t flags,
                                                  dodiff_tensor** tensor) {
  return give(__func__, tensor, [&] {
    require_pointer(source != nullptr, "source");
    const VersionedTensor& members = *members_of(source);
    if (members.major_version != kDLPackMajorVersion) {
      throw Error("DLPack's major version must be 1, not " + std::to_string(members.major_version),
                  ErrorKind::unsupported);
    }
    return import_dlpack(source, (members.flags & kDLPackReadOnly) != 0 ? flags | DODIFF_READ_ONLY : flags);
  });
}

dodiff_status dodiff_tensor_to_dlpack_versioned(dodiff_tensor* tensor, DLManagedTensorVersioned** shared) {
  return give(__func__, shared, [&] {
    const SharedTensor source = get(tensor, "tensor");
    auto* exported = export_dlpack<DLManagedTensorVersioned>(source.tensor);
    members_of(exported)->major_version = kDLPackMajorVersion;
    members_of(exported)->flags = source.read_only ? kDLPackReadOnly : 0;
    return exported;
  });
}

dodiff_status dodiff_tensor_from_dlpack(DLManagedTensor* source, int32_t flags, dodiff_tensor** tensor) {
  return give(__func__, tensor, [&] {
    require_pointer(source != nullptr, "source");
    return import_dlpack(source, flags);
  });
}

dodiff_status dodiff_tensor_to_dlpack(dodiff_tensor* tensor, DLManagedTensor** shared) {
  return give(__func__, shared, [&] { return export_dlpack<DLManagedTensor>(writable(tensor, "tensor")); });
}
