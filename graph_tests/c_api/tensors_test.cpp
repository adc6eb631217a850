#include <dlpack/dlpack.h>

#include <array>
#include <cstring>

#include "c_api/session.hpp"

namespace dodiff::testing {
namespace {

void count_call(void* calls) { ++*static_cast<int*>(calls); }

const void* data_of(dodiff_tensor* tensor) {
  const void* data = nullptr;
  ok(dodiff_tensor_data(tensor, &data, nullptr));
  return data;
}

// Another library's tensor.
struct Producer {
  Producer(void* data, Counts own_sizes, Counts own_strides = {})
      : sizes(std::move(own_sizes)), strides(std::move(own_strides)) {
    managed.dl_tensor = {.data = data,
                         .device = {.device_type = kDLCPU, .device_id = 0},
                         .ndim = static_cast<int>(sizes.size()),
                         .dtype = {.code = kDLFloat, .bits = 64, .lanes = 1},
                         .shape = sizes.data(),
                         .strides = strides.empty() ? nullptr : strides.data(),
                         .byte_offset = 0};
    managed.manager_ctx = &deletions;
    managed.deleter = [](DLManagedTensor* self) { count_call(self->manager_ctx); };
  }

  Counts sizes;
  Counts strides;
  DLManagedTensor managed{};  // NOLINT(bugprone-invalid-enum-default-initialization)
  int deletions = 0;
};

// The start of DLManagedTensorVersioned, as its specification lays it out.
struct VersionedHead {
  std::array<std::uint32_t, 2> version;
  void* context;
  void (*deleter)(DLManagedTensorVersioned*);
  std::uint64_t flags;
};

}  // namespace

TEST_CASE("a tensor is created, described and read") {
  Session s;
  dodiff_tensor* tensor = s.tensor({3, 2}, {1, 2, 3, 4, 5, 6.5});
  CHECK(Session::ask<dodiff_dtype>(dodiff_tensor_dtype, tensor) == DODIFF_FLOAT64);
  std::array<std::int16_t, 2> row{};
  ok(dodiff_tensor_read(s.make<dodiff_tensor>(dodiff_tensor_rows, tensor, 2, 3), DODIFF_INT16, row.data(), 4));
  CHECK(row == std::array<std::int16_t, 2>{5, 6});
  refused(dodiff_tensor_read(tensor, DODIFF_INT16, row.data(), 4), "int16[3, 2] has 12 bytes, not 4");
  CHECK(Session::numbers(s.tensor({2}, {})) == Numbers{0, 0});
  CHECK(Session::shape(s.tensor({0, 3}, {})) == Counts{0, 3});

  dodiff_tensor* result = nullptr;
  const Counts sizes{1 << 20, 1 << 8, -1};
  refused(dodiff_tensor_rows(tensor, 2, 4, &result), "out of range", DODIFF_OUT_OF_RANGE);
  refused(dodiff_tensor_create(0, nullptr, 0, nullptr, 0, &result), "0 is not a dodiff_dtype");
  refused(dodiff_tensor_create(DODIFF_INT8, sizes.data(), 2, row.data(), 4, &result), "bytes, not 4");
  refused(dodiff_tensor_create(DODIFF_INT8, sizes.data(), 3, nullptr, 0, &result), "negative size");
  refused(dodiff_tensor_create(DODIFF_INT8, sizes.data(), 33, nullptr, 0, &result), "at most 32 axes");
}

TEST_CASE("a wrapped tensor shares its memory until the last holder is gone") {
  Session s;
  Numbers memory{1, 2};
  const Counts sizes{2};
  int deletions = 0;
  dodiff_tensor* tensor = nullptr;
  refused(dodiff_tensor_wrap(DODIFF_FLOAT64, sizes.data(), 1, memory.data(), 8, 0, count_call, &deletions, &tensor),
          "bytes");
  refused(dodiff_tensor_wrap(DODIFF_FLOAT64, sizes.data(), 1, memory.data(), 16, 4, count_call, &deletions, &tensor),
          "flags");
  ok(dodiff_tensor_wrap(DODIFF_FLOAT64, sizes.data(), 1, memory.data(), 16, 0, count_call, &deletions, &tensor));

  auto* w = s.make<dodiff_variable>(dodiff_parameter, s.graph, "w", tensor);
  ok(dodiff_function_run_into(s.compile({}, {s.op("negative", {w})}), nullptr, 0, &tensor, 1));
  CHECK(memory == Numbers{-1, -2});
  CHECK(s.evaluate(w) == Numbers{1, 2});

  auto* view = Session::ask<dodiff_tensor*>(dodiff_tensor_rows, tensor, 1, 2);
  auto* exported = Session::ask<DLManagedTensor*>(dodiff_tensor_to_dlpack, view);
  CHECK(exported->dl_tensor.data == &memory[1]);
  ok(dodiff_release(tensor));
  ok(dodiff_release(view));
  CHECK(deletions == 0);
  exported->deleter(exported);
  CHECK(deletions == 1);
}

TEST_CASE("a function holds an input only during the call, even one that it plans by") {
  Session s;
  const Counts sizes{2};
  auto* shape = s.make<dodiff_variable>(dodiff_placeholder, s.graph, "shape", DODIFF_INT64, sizes.data(), nullptr, 1);
  dodiff_options* attributes = s.options();
  ok(dodiff_options_set_variable(attributes, "shape", shape));
  dodiff_function* function = s.compile({shape}, {s.op("reshape", {s.parameter("w", {6}, {})}, attributes)});
  Counts memory{2, 3};
  int deletions = 0;
  for (int call = 1; call <= 2; ++call, std::swap(memory[0], memory[1])) {
    auto* input = Session::ask<dodiff_tensor*>(dodiff_tensor_wrap, DODIFF_INT64, sizes.data(), 1, memory.data(), 16, 0,
                                               count_call, &deletions);
    dodiff_tensor* output = nullptr;
    ok(dodiff_function_run(function, &input, 1, &output, 1));
    CHECK(Session::shape(s.keep(output)) == memory);
    ok(dodiff_release(input));
    CHECK(deletions == call);
  }
}

TEST_CASE("a deleter may call the API") {
  Session s;
  double number = 0;
  const dodiff_deleter release = [](void* handle) { dodiff_release(handle); };
  s.make<dodiff_tensor>(dodiff_tensor_wrap, DODIFF_FLOAT64, nullptr, 0, &number, 8, 0, release,
                        Session::ask<dodiff_graph*>(dodiff_graph_create));
}

TEST_CASE("a read-only tensor is an input, and is never written or handed on as writable") {
  Session s;
  static constexpr std::array<double, 2> kMemory{1, 2};
  const Counts sizes{2};
  auto* tensor = s.make<dodiff_tensor>(dodiff_tensor_wrap, DODIFF_FLOAT64, sizes.data(), 1,
                                       const_cast<double*>(kMemory.data()), 16, DODIFF_READ_ONLY, nullptr, nullptr);
  dodiff_variable* x = s.input("x", {2});
  dodiff_function* function = s.compile({x}, {s.op("negative", {x})});
  CHECK(s.run(function, {tensor}) == Numbers{-1, -2});

  auto* exported = Session::ask<DLManagedTensorVersioned*>(dodiff_tensor_to_dlpack_versioned, tensor);
  auto* head = reinterpret_cast<VersionedHead*>(exported);
  CHECK(head->version == std::array<std::uint32_t, 2>{1, 0});
  CHECK(head->flags == 1);
  dodiff_tensor* imported = nullptr;
  head->version[0] = 2;
  refused(dodiff_tensor_from_dlpack_versioned(exported, 0, &imported), "version must be 1, not 2", DODIFF_UNSUPPORTED);
  head->version = {1, 9};
  imported = s.make<dodiff_tensor>(dodiff_tensor_from_dlpack_versioned, exported, 0);

  dodiff_tensor* input = s.tensor({2}, {0, 0});
  for (dodiff_tensor* shared : {tensor, imported, s.make<dodiff_tensor>(dodiff_tensor_rows, tensor, 0, 2)}) {
    CHECK(data_of(shared) == kMemory.data());
    void* data = nullptr;
    DLManagedTensor* unmarked = nullptr;
    refused(dodiff_function_run_into(function, &input, 1, &shared, 1), R"("outputs[0]" is read-only)");
    refused(dodiff_tensor_mutable_data(shared, &data, nullptr), "read-only");
    refused(dodiff_tensor_to_dlpack(shared, &unmarked), "read-only");
  }
}

TEST_CASE("every element type crosses DLPack without a copy") {
  Session s;
  constexpr std::array kCodes{6, 0, 0, 0, 0, 1, 1, 1, 1, 2, 4, 2, 2};
  constexpr std::array kBits{8, 8, 16, 32, 64, 8, 16, 32, 64, 16, 16, 32, 64};
  const Counts sizes{2, 1, 3};
  for (dodiff_dtype dtype = DODIFF_BOOL; dtype <= DODIFF_FLOAT64; ++dtype) {
    auto* tensor = s.make<dodiff_tensor>(dodiff_tensor_create, dtype, sizes.data(), 3, nullptr, 0);
    auto* exported = Session::ask<DLManagedTensor*>(dodiff_tensor_to_dlpack, tensor);
    const DLTensor& view = exported->dl_tensor;
    CHECK(view.dtype.code == kCodes[dtype - 1]);
    CHECK(view.dtype.bits == kBits[dtype - 1]);
    CHECK(Counts(view.strides, view.strides + view.ndim) == Counts{3, 3, 1});
    auto* imported = s.make<dodiff_tensor>(dodiff_tensor_from_dlpack, exported, 0);
    CHECK(Session::ask<dodiff_dtype>(dodiff_tensor_dtype, imported) == dtype);
    CHECK(Session::shape(imported) == sizes);
    CHECK(data_of(imported) == data_of(tensor));
  }
}

TEST_CASE("DLPack's offsets, axes of size 1 and empty tensors need no copy") {
  Numbers memory{0, 1, 2, 3};
  Producer offset(memory.data(), {1, 3, 1}, {99, 1, -5});
  offset.managed.dl_tensor.byte_offset = 8;
  Producer scalar(memory.data(), {});
  scalar.managed.deleter = nullptr;
  Producer empty(nullptr, {2, 0}, {7, 7});
  {
    Session s;
    CHECK(data_of(s.make<dodiff_tensor>(dodiff_tensor_from_dlpack, &offset.managed, 0)) == &memory[1]);
    CHECK(Session::shape(s.make<dodiff_tensor>(dodiff_tensor_from_dlpack, &scalar.managed, 0)).empty());
    auto* nothing = s.make<dodiff_tensor>(dodiff_tensor_from_dlpack, &empty.managed, 0);
    auto* exported = Session::ask<DLManagedTensor*>(dodiff_tensor_to_dlpack, nothing);
    CHECK(exported->dl_tensor.data == nullptr);
    exported->deleter(exported);
    CHECK(offset.deletions == 0);
  }
  CHECK(offset.deletions == 1);
  CHECK(empty.deletions == 1);
}

TEST_CASE("memory that cannot be shared is copied only on request") {
  Session s;
  Numbers memory{0, 1, 2, 3, 4, 5};
  const auto check = [&](Producer&& source, const std::string& reason, const Numbers& expected) {
    dodiff_tensor* tensor = nullptr;
    refused(dodiff_tensor_from_dlpack(&source.managed, 0, &tensor), reason, DODIFF_UNSUPPORTED);
    CHECK(source.deletions == 0);
    tensor = s.make<dodiff_tensor>(dodiff_tensor_from_dlpack, &source.managed, DODIFF_ALLOW_COPY);
    CHECK(source.deletions == 1);
    CHECK(Session::numbers(tensor) == expected);
    void* data = nullptr;
    refused(dodiff_tensor_mutable_data(tensor, &data, nullptr), "read-only");
  };
  check({memory.data(), {3, 2}, {1, 3}}, "row-major", {0, 3, 1, 4, 2, 5});
  check({&memory[5], {3}, {-2}}, "row-major", {5, 3, 1});
  check({memory.data(), {2, 2}, {0, 1}}, "row-major", {0, 1, 0, 1});
  alignas(8) std::array<char, 17> bytes{};
  std::memcpy(&bytes[1], &memory[4], 16);
  check({&bytes[1], {2}}, "not aligned", {4, 5});
}

TEST_CASE("a bool that is neither 0 nor 1 is refused where it would be used") {
  Session s;
  const Counts sizes{3};
  std::array<std::uint8_t, 3> bytes{1, 0, 1};
  const auto mask = [&] {
    return s.make<dodiff_tensor>(dodiff_tensor_create, DODIFF_BOOL, sizes.data(), 1, bytes.data(), 3);
  };
  auto* condition = s.make<dodiff_variable>(dodiff_placeholder, s.graph, "c", DODIFF_BOOL, sizes.data(), nullptr, 1);
  dodiff_function* choose = s.compile({condition}, {s.op("where", {condition, s.literal(1.5), s.literal(0)})});
  CHECK(s.run(choose, {mask()}) == Numbers{1.5, 0, 1.5});

  bytes[2] = 255;
  dodiff_tensor* wrong = mask();
  dodiff_tensor* result = nullptr;
  refused(dodiff_function_run(choose, &wrong, 1, &result, 1), R"("inputs[0]" has a bool that is neither 0 nor 1)");
  dodiff_variable* constant = nullptr;
  refused(dodiff_constant(s.graph, "k", wrong, &constant), "neither 0 nor 1");
}

TEST_CASE("a DLPack tensor that dodiff cannot read stays with its owner") {
  Session s;
  double number = 0;
  Producer source(&number, {1});
  DLTensor& view = source.managed.dl_tensor;
  dodiff_tensor* tensor = nullptr;
  view.data = nullptr;
  refused(dodiff_tensor_from_dlpack(&source.managed, 0, &tensor), R"("data" is null)");
  view.dtype.lanes = 4;
  refused(dodiff_tensor_from_dlpack(&source.managed, 0, &tensor), "4 lanes", DODIFF_UNSUPPORTED);
  view.device.device_type = kDLCUDA;
  refused(dodiff_tensor_from_dlpack(&source.managed, 0, &tensor), "device type 2", DODIFF_UNSUPPORTED);
  CHECK(source.deletions == 0);
}

}  // namespace dodiff::testing
