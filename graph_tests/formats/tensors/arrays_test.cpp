#include "dodiff/data.hpp"
#include "formats/file/file.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

using namespace std::string_literals;
using Names = std::vector<std::string>;

std::string npy_of(const std::string& type, const std::string& shape, const std::string& data) {
  const std::string header = "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + "}";
  return "\x93NUMPY\1\0"s + little_endian_bytes(header.size(), 2) + header + data;
}

}  // namespace

// numpy.savez_compressed(x=arange(3.0), names=["Zoë", "", "猫😀"], raw=array([b"ab", b"c"]), one=array("hi", ">U3"),
//   grid=array([["a", "bb", "c"], ["d", "e", "f"]], order="F"), objects=array([{}], object), latin=[b"\xe9"],
//   dates=array(["2024-01-01"], "M8[D]")), and then a README.txt was added.
TEST_CASE("an npz file gives its numbers and its strings, and skips the rest", "[npz]") {
  const std::string path = source_path("graph_tests/formats/samples/mixed.npz");
  const NamedTensors numbers = load_npz(path);
  REQUIRE(numbers.size() == 1);
  CHECK(same_bits(numbers.at("x"), Tensor({3}, std::vector{0.0, 1.0, 2.0})));

  const Arrays arrays = load_arrays(path);
  CHECK(arrays.numbers.size() == 1);
  CHECK(arrays.texts.at("names").values == Names{"Zoë", "", "猫😀"});
  CHECK(arrays.texts.at("raw").values == Names{"ab", "c"});
  CHECK(arrays.texts.at("one").values == Names{"hi"});
  CHECK(arrays.texts.at("one").shape.empty());
  CHECK(arrays.texts.at("grid").values == Names{"a", "bb", "c", "d", "e", "f"});
  CHECK(arrays.texts.at("grid").shape == Sizes{2, 3});
  CHECK_THAT(arrays.skipped.at("objects"), says("never unpickled"));
  CHECK_THAT(arrays.skipped.at("latin"), says("UTF-8"));
  CHECK_THAT(arrays.skipped.at("dates"), says("M8[D]"));
  CHECK_THAT(arrays.skipped.at("README.txt"), says("not an npy file"));
}

TEST_CASE("arrays are read by their contents, whatever the file's name", "[npz]") {
  const ScratchFolder folder;
  const std::string path = folder.path("arrays");
  const Tensor tensor({2}, Sizes{4, 5});
  save_npy(tensor, path);
  CHECK(same_bits(load_arrays(path).numbers.at(""), tensor));
  save_safetensors({{"a", tensor}}, path);
  CHECK(same_bits(load_arrays(path).numbers.at("a"), tensor));

  folder.write("arrays", npy_of("|S2", "(2,)", "a\0bc"s));
  CHECK(load_arrays(path).texts.at("").values == Names{"a", "bc"});
  CHECK_THROWS_WITH(load_npy(path), says("strings"));
  CHECK_THROWS_WITH(load_arrays(folder.write("a", npy_of("<U1", "(1,)", "\0\xd8\0\0"s))), says("not Unicode"));
  CHECK_THROWS_WITH(load_arrays(folder.write("a", npy_of("<U9999999", "(9999,)", "ab"))), says("truncated"));
  CHECK_THROWS_WITH(load_arrays(folder.write("a", npy_of("<U0", "(99999999999,)", ""))), says("not supported"));
  CHECK_THROWS_WITH(load_arrays(folder.write("a", "1,2\n")), says("not an npy, npz or safetensors file"));
}

TEST_CASE("an npz file holds more arrays than a plain zip archive can count", "[npz]") {
  const std::int64_t count = GENERATE(65'535, 65'536);
  const ScratchFolder folder;
  NamedTensors tensors;
  for (std::int64_t index = 0; index < count; ++index) tensors.emplace(std::to_string(index), Tensor::scalar(index));
  save_npz(tensors, folder.path("many.npz"));
  const NamedTensors loaded = load_npz(folder.path("many.npz"));
  REQUIRE(std::ssize(loaded) == count);
  CHECK(loaded.at("9999").item<int>() == 9999);

  // Other readers take the count from the Zip64 end record, which the first release left out.
  std::string bytes = folder.read("many.npz");
  const std::size_t record = bytes.rfind("PK\x06\x06");
  CHECK(little_endian(bytes.substr(record + 32, 8)) == loaded.size());
  bytes.erase(record, bytes.size() - 22 - record);
  CHECK(std::ssize(load_npz(folder.write("old.npz", bytes))) == count);
}

// NumPy wrote x = arange(3.0) and y = [4, 5] with zipfile.ZIP64_LIMIT = 0, so as it does from 2 GiB on.
TEST_CASE("an npz file may give its sizes and places in Zip64 fields", "[npz]") {
  const NamedTensors arrays = load_npz(source_path("graph_tests/formats/samples/zip64.npz"));
  CHECK(arrays.at("x").to_vector<double>() == std::vector{0.0, 1.0, 2.0});
  CHECK(arrays.at("y").to_vector<std::int64_t>() == Sizes{4, 5});
}

TEST_CASE("an npz file that is damaged anywhere gives the right numbers or an error", "[npz]") {
  const ScratchFolder folder;
  const std::string whole = read_file(source_path("graph_tests/formats/samples/zip64.npz"));
  for (std::size_t at = 0; at < whole.size(); ++at) {
    CAPTURE(at);
    CHECK_THROWS_AS(load_npz(folder.write("cut.npz", whole.substr(0, at))), Error);
    std::string damaged = whole;
    damaged[at] = static_cast<char>(~damaged[at]);
    try {
      for (const auto& [name, tensor] : load_npz(folder.write("damaged.npz", damaged))) {
        const std::vector<double> values = tensor.to_vector<double>();
        CHECK((values == std::vector{0.0, 1.0, 2.0} || values == std::vector{4.0, 5.0}));
      }
    } catch (const Error& error) {
      CHECK_THAT(error.what(), says("damaged.npz: "));
    }
  }
}

TEST_CASE("an error shows a file's control characters as escapes", "[npz]") {
  CHECK(printable("é\x1b[2J\n\x7f\xc2\x9b\xff猫") == R"(é\x1b[2J\x0a\x7f\xc2\x9b\xff猫)");
  const ScratchFolder folder;
  CHECK_THROWS_WITH(load_npy(folder.write("a", npy_of("\x1b[2J", "()", ""))), says(R"('\x1b[2J')"));
  CHECK_THROWS_WITH(load_csv(folder.write("a", "a\a,b\n1,2\n\x1b[2J,4\n5,6\n")), says(R"(("a\x07"): "\x1b[2J")"));
  CHECK_THROWS_WITH(load(folder.write("a", R"({"format": "dodiff", "version": 1, "\u001b": 0})")), says(R"("\x1b")"));
}

}  // namespace dodiff::testing
