// Sizes that a 32-bit size_t cannot count. Each would wrap to a small number, and then overrun its memory.
#include <cstdint>

#if SIZE_MAX == UINT32_MAX
#include <filesystem>

#include "dodiff/dodiff.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

constexpr std::int64_t kGiga = std::int64_t{1} << 30;

auto lacks_addresses() { return says("in one block, and a 32-bit program can have"); }

TEST_CASE("a tensor beyond the address space is an error", "[address space]") {
  CHECK_THROWS_WITH(Tensor::zeros(float32, {kGiga + 4}), lacks_addresses() && says("4294967312 bytes"));
  CHECK_THROWS_WITH(Tensor::zeros(uint8, {4, kGiga + 1}), lacks_addresses());
  float element = 0;
  CHECK_THROWS_WITH(Tensor::borrow(float32, {kGiga + 1}, &element), lacks_addresses());
}

TEST_CASE("a result beyond the address space is an error, and the function still works", "[address space]") {
  const Graph graph;
  const Variable count = graph.placeholder("count", int64, {1});
  const Variable one = graph.parameter("one", Tensor::scalar(1.0F));
  const Function f = compile({count}, {max(cumsum(broadcast_to(one, count)))}, {}, {.optimize = GENERATE(true, false)});
  CHECK_THROWS_WITH(f(Tensor({1}, Sizes{kGiga + 4})), lacks_addresses());
  CHECK_THROWS_WITH(f(Tensor({1}, Sizes{(4 * kGiga) + 4})), lacks_addresses());
  CHECK(f(Tensor({1}, Sizes{3}))[0].item<float>() == 3);
}

TEST_CASE("a named size that grows beyond the address space is an error", "[address space]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", float32, {"rows", 1});
  const Function f = compile({x}, {max(matmul(x, transpose(x)))});
  for (const std::int64_t rows : {40, 50}) CHECK(f(Tensor::full(float32, {rows, 1}, 2))[0].item<float>() == 4);
  CHECK_THROWS_WITH(f(Tensor::zeros(float32, {1 << 15, 1})), lacks_addresses());
}

TEST_CASE("a plan whose parts fit the address space only one by one is an error", "[address space]") {
  const Graph graph;
  const Variable x = graph.placeholder("x", uint8, {kGiga / 4});
  const auto plan = [&](const Variable& y) { return compile({x}, {y}).describe_plan({x.type()}); };
  CHECK_THROWS_WITH(plan(sort(x)), lacks_addresses());
  const Variable first = cumsum(cast(x, float32));
  const Variable second = cumsum(first);
  const Variable third = cumsum(second);
  CHECK_THROWS_WITH(plan(max(cumsum(third) * third * second * first)), lacks_addresses());
}

TEST_CASE("a file beyond the address space is an error", "[address space]") {
  const ScratchFolder folder;
  // The files are sparse, so they take no room.
  const auto lengthened = [&](const std::string& name, const std::string& start) {
    const std::string path = folder.write(name, start);
    std::filesystem::resize_file(path, start.size() + (4 * kGiga) + 4);
    return path;
  };
  const std::string header = R"({"w":{"dtype":"F32","shape":[1073741825],"data_offsets":[0,4294967300]}})";
  const std::string length = static_cast<char>(header.size()) + std::string(7, '\0');
  CHECK_THROWS_WITH(load_safetensors(lengthened("w.safetensors", length + header)), lacks_addresses());
  CHECK_THROWS_WITH(load(lengthened("m.json", R"({"format": "dodiff")")), says("m.json") && says("out of memory"));
}

}  // namespace
}  // namespace dodiff::testing
#endif
