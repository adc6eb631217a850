
#include <filesystem>

#include "dodiff/data.hpp"
#include "dodiff/io.hpp"
#include "formats/file/file.hpp"
#include "formats/file/gzip.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"
#include "support/system.hpp"

namespace dodiff::testing {
namespace {

using namespace std::string_literals;

std::string safetensors(const std::string& header, const std::string& data) {
  return little_endian_bytes(header.size(), 8) + header + data;
}

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  return "\x93NUMPY"s + version + '\0' + little_endian_bytes(header.size(), version == 1 ? 2 : 4) + header + data;
}

std::string write_gzipped(const ScratchFolder& folder, const std::string& name, const std::string& contents) {
  return folder.write(name, gzipped(contents));
}

const std::string kIdx = "\0\0\x0b\x02\0\0\0\x01\0\0\0\x02\x01\x02\xff\xfe"s;

TEST_CASE("safetensors and npy keep every type and shape") {
  const ScratchFolder folder;
  NamedTensors tensors;
  for (int type = 0; type <= static_cast<int>(float64); ++type) {
    for (const Sizes& shape : {Sizes{}, Sizes{3}, Sizes{2, 0}, Sizes{2, 1, 3}}) {
      const Tensor tensor = Tensor::uniform(float64, shape, 1, -99, 99).cast(static_cast<DType>(type));
      tensors["\"é\"/" + to_string(tensor.type())] = tensor;
      if (tensor.dtype() == bfloat16) continue;
      save_npy(tensor, folder.path("a.npy"));
      CHECK(identical(load_npy(folder.path("a.npy")), tensor));
    }
  }
  const std::filesystem::path path = folder.path("a.safetensors");
  save_safetensors(tensors, path);
  const NamedTensors loaded = load_safetensors(path);
  REQUIRE(loaded.size() == tensors.size());
  for (const auto& [name, tensor] : tensors) CHECK(identical(loaded.at(name), tensor));

  save_safetensors({}, path);
  CHECK(load_safetensors(path).empty());
  CHECK_THROWS_WITH(save_npy(Tensor::zeros(bfloat16, {1}), path), says("npy has no bfloat16"));
}

TEST_CASE("written files have the bytes that the formats define") {
  const ScratchFolder folder;
  const Tensor tensor({2}, std::vector<std::int16_t>{1, -2});
  save_npy(tensor, folder.path("a"));
  CHECK(folder.read("a") ==
        npy("{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }" + std::string(60, ' ') + "\n",
            "\x01\0\xfe\xff"s));
  save_safetensors({{"a", tensor}}, folder.path("a"));
  CHECK(folder.read("a") ==
        safetensors(R"({"a":{"dtype":"I16","shape":[2],"data_offsets":[0,4]}}  )", "\x01\0\xfe\xff"s));
}

TEST_CASE("safetensors may have metadata, any order, and any byte for true") {
  const ScratchFolder folder;
  const NamedTensors loaded = load_safetensors(folder.write("a", safetensors(R"({"__metadata__": {"format": "pt"},
      "a": {"dtype": "BOOL", "shape": [2], "data_offsets": [1, 3]},
      "b": {"data_offsets": [0, 1], "dtype": "U8", "shape": []}})",
                                                                             "\x07\xff\0"s)));
  CHECK(identical(loaded.at("a"), Tensor({2}, std::vector<bool>{true, false})));
  CHECK(loaded.at("b").item<int>() == 7);
}

TEST_CASE("a bad safetensors file is rejected with its cause") {
  const ScratchFolder folder;
  const auto load = [&](const std::string& entry, const std::string& data) {
    return load_safetensors(folder.write("a", safetensors(R"({"w": {"dtype": )" + entry + "}}", data)));
  };
  CHECK_THROWS_WITH(load(R"("F8_E4M3", "shape": [1], "data_offsets": [0, 1])", "x"), says("F8_E4M3 is not supported"));
  CHECK_THROWS_WITH(load(R"("F32", "shape": [1], "data_offsets": [0, 1])", "x"), says("float32[1] has 4 bytes"));
  CHECK_THROWS_WITH(load(R"("U8", "shape": [1], "data_offsets": [1, 2])", "xx"), says("starts at byte 1"));
  CHECK_THROWS_WITH(load(R"("U8", "shape": [1], "data_offsets": [0, 1])", "xx"), says("follow its last tensor"));
  CHECK_THROWS_WITH(load(R"("U8", "shape": [-1], "data_offsets": [0, 1])", "x"), says("tensor \"w\""));
  CHECK_THROWS_WITH(load(R"("U8", "shape": [1000000000000], "data_offsets": [0, 1000000000000])", "x"),
                    says("truncated: tensor \"w\" needs 1000000000000 bytes, and 1 are left"));
  CHECK_THROWS_WITH(load_safetensors(folder.write("a", little_endian_bytes(std::uint64_t{1} << 50, 8) + "{}")),
                    says("truncated: the header"));
}

TEST_CASE("npy may be big-endian, in Fortran order, and of any version") {
  const ScratchFolder folder;
  const Tensor expected({2, 3}, std::vector<std::int16_t>{1, 2, 3, 4, 5, 6});
  for (const char version : {'\1', '\2', '\3'}) {
    const std::string file =
        npy(R"({"shape": (2L, 3L), "fortran_order": True, "descr": ">i2"})", "\0\1\0\4\0\2\0\5\0\3\0\6"s, version);
    CHECK(identical(load_npy(folder.write("a", file)), expected));
  }
}

TEST_CASE("a bad npy file is rejected with its cause") {
  const ScratchFolder folder;
  const auto load = [&](const std::string& type, const std::string& shape, char version = 1) {
    const std::string header = "{'descr': " + type + ", 'fortran_order': False, 'shape': " + shape + ", }";
    return load_npy(folder.write("a", npy(header, "1234", version)));
  };
  CHECK_THROWS_WITH(load("'<c8'", "(1,)"), says("'<c8' is not supported"));
  CHECK_THROWS_WITH(load("'|O'", "(1,)"), says("never unpickled"));
  CHECK_THROWS_WITH(load("[('x', '<f4')]", "(1,)"), says("records"));
  CHECK_THROWS_WITH(load("'<f4'", "(1000000, 1000000)"), says("truncated: float32[1000000, 1000000] needs"));
  CHECK_THROWS_WITH(load("'<f4'", "(x,)"), says("its shape (x,)"));
  CHECK_THROWS_WITH(load("'<f4'", "None"), says("has no 'shape'"));
  CHECK_THROWS_WITH(load("'<f4'", "(1,)", 4), says("version 4"));
  CHECK_THROWS_WITH(load("'|u1'", "(1,)"), says("3 bytes follow"));
}

TEST_CASE("IDX is read plain and gzipped") {
  const ScratchFolder folder;
  const Tensor expected({1, 2}, std::vector<std::int16_t>{258, -2});
  CHECK(identical(load_idx(folder.write("a", kIdx)), expected));
  CHECK(identical(load_idx(write_gzipped(folder, "a.gz", kIdx)), expected));

  std::string damaged = folder.read("a.gz");
  damaged[damaged.size() - 6] ^= 1;
  CHECK_THROWS_WITH(load_idx(folder.write("b.gz", damaged)), says("damaged"));
  CHECK_THROWS_WITH(load_idx(folder.write("a", kIdx + "x")), says("more bytes follow"));
  CHECK_THROWS_WITH(load_idx(write_gzipped(folder, "a.gz", "\0\0\x08\x02\0\x10\0\0\0\x10\0\0xyz"s)),
                    says("truncated: uint8[1048576, 1048576] needs"));
}

TEST_CASE("a large file that claims too much is refused before it is read") {
  if (skips(kIsWindows, "on Windows, a file that is made longer takes room on the disk")) return;
  const ScratchFolder folder;
  // The rest is a hole, which takes no room on the disk.
  const auto terabyte_starting = [&](const std::string& start) {
    std::filesystem::resize_file(folder.write("a", start), std::uint64_t{1} << 40U);
    return folder.path("a");
  };
  const std::string entries = R"({"a": {"dtype": "BOOL", "shape": [1000000000000], "data_offsets": [0, 1000000000000]},
      "b": {"dtype": "U8", "shape": [1000000000000], "data_offsets": [1000000000000, 2000000000000]}})";
  CHECK_THROWS_WITH(load_safetensors(terabyte_starting(safetensors(entries, ""))), says("truncated: tensor \"b\""));
  CHECK_THROWS_WITH(load_safetensors(terabyte_starting(little_endian_bytes(100'000'001, 8) + "{")),
                    says("the most is 100000000"));
  CHECK_THROWS_WITH(load_npy(terabyte_starting("\x93NUMPY\2\0\0\0\0\x70"s)), says("the most is 65535"));
  CHECK_THROWS_WITH(load_idx(terabyte_starting("\0\0\x08\x02\x10\0\0\0\0\x10\0\0"s)), says("truncated"));

  // Unpacked to its end, this would fail by its checksum.
  save_npz({{"a", Tensor::zeros(uint8, {300'000})}}, folder.path("npz"));
  std::string archive = folder.read("npz");
  archive.at(archive.find("(300000,)") + 1) = '9';
  CHECK_THROWS_WITH(load_npz(folder.write("npz", archive)),
                    says("uint8[900000] needs 900000 bytes, and 300000 are left"));
}

TEST_CASE("a file that is cut short anywhere is an error") {
  const ScratchFolder folder;
  const auto check_prefixes = [&](const std::string& whole, const auto& load) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      CHECK_THROWS_AS(load(folder.write("cut", whole.substr(0, size))), Error);
    }
  };
  save_npy(Tensor::zeros(float32, {2}), folder.path("npy"));
  save_safetensors({{"a", Tensor::zeros(float32, {2})}}, folder.path("safetensors"));
  write_gzipped(folder, "gz", kIdx);
  check_prefixes(folder.read("npy"), load_npy);
  check_prefixes(folder.read("safetensors"), load_safetensors);
  check_prefixes(folder.read("gz"), load_idx);
  check_prefixes(kIdx, load_idx);
}

TEST_CASE("a file of the wrong kind is named for what it is") {
  const ScratchFolder folder;
  const std::string pointer =
      folder.write("lfs", "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n");
  CHECK_THROWS_WITH(load_safetensors(pointer),
                    says(pointer + ": it is not a safetensors file; it is a Git LFS pointer"));
  CHECK_THROWS_WITH(load_npy(pointer), says("Git LFS"));
  CHECK_THROWS_WITH(load_idx(pointer), says("Git LFS"));
  save_npy(Tensor::scalar(1), folder.path("npy"));
  CHECK_THROWS_WITH(load_safetensors(folder.path("npy")), says("it is an npy file"));
  save_safetensors({}, folder.path("safetensors"));
  CHECK_THROWS_WITH(load_npy(folder.path("safetensors")), says("it is a safetensors file"));
  CHECK_THROWS_WITH(load_npy(folder.write("npz", "PK\x03\x04....")), says("zip archive"));
  CHECK_THROWS_WITH(load_idx(folder.write("empty", "")), says("it is empty"));
  CHECK_THROWS_WITH(load_idx(folder.path("absent")), says("absent: cannot open it"));
  CHECK_THROWS_WITH(load_npy(folder.path()), says("folder"));
}

TEST_CASE("a save keeps the file's permissions and a link to it") {
  namespace fs = std::filesystem;
  const ScratchFolder folder;
  fs::permissions(folder.write("real", "old"), fs::perms::owner_read | fs::perms::owner_write);
  const fs::perms before = fs::status(folder.path("real")).permissions();
  if (!make_link("real", folder.path("link"))) return;
  save_npy(Tensor::scalar(3), folder.path("link"));
  CHECK(load_npy(folder.path("real")).item<int>() == 3);
  CHECK(fs::status(folder.path("real")).permissions() == before);
  CHECK(folder.names() == std::vector<std::string>{"link", "real"});
  CHECK_THROWS_WITH(save_npy(Tensor::scalar(3), folder.path("absent/a.npy")), says("absent/a.npy: cannot write it"));
}

}  // namespace
}  // namespace dodiff::testing
