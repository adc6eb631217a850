#include "dodiff/data.hpp"

#include <random>

#include "dodiff/error.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/paths.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;
using Names = std::vector<std::string>;

Table read(const std::string& text, CsvSelection selection = {}, const CsvDialect& dialect = {}) {
  const ScratchFolder folder;
  if (selection.dtype == float32) selection.dtype = float64;
  return CsvFile(folder.write("table.csv", text), dialect).read(selection);
}

}  // namespace

TEST_CASE("a table reads the same however it was saved", "[csv]") {
  const std::string saved = GENERATE(
      as<std::string>{}, "mass,top speed,kind\n1.5,-2,cat\n1250.25,0.125,dog\n3,400,cat\n",
      "\ufeffmass,top speed,kind\r\n1.5,-2,cat\r\n1250.25,0.125,dog\r\n3,400,cat",
      "mass,top speed,kind\r1.5,-2,cat\r1250.25,0.125,dog\r3,400,cat\r",
      "mass;top speed;kind\n1,5;-2;cat\n1.250,25;0,125;dog\n3;4E+02;cat\n",
      "sep=;\nmass;top speed;kind\n1,5;\u22122;cat\n1\u00a0250,25;,125;dog\n3;400;cat\n",
      "mass\ttop speed\tkind\n1.5\t-2\tcat\n1,250.25\t.125\tdog\n+3\t400.\tcat\n",
      "\"mass\",\"top\nspeed\",\"kind\"\n\"1,5\",\"-2\",\"cat\"\n\"1250,25\",\"0,125\",\"dog\"\n\"3\",\"400\","
      "\"cat\"\n",
      " MASS , Top  Speed ,Kind\n\n 1.5 , -2 , cat \n,,\n1250.25, 0.125, \"dog\"\n3,400,cat\n  \n",
      "Pets, as weighed\nExported,2024\n\nmass,top speed,kind\n1.5,-2,cat\n1250.25,0.125,dog\n3,400,cat\n",
      "Pets;;\n;;\nmass;top speed;kind;\n1,5;-2;cat;\n1250,25;0,125;dog;\n3;400;cat;\n",
      ",kind,top speed,mass\n0,cat,-2,1.5\n1,dog,0.125,1250.25\n,kind,top speed,mass\n2,cat,400,3\n",
      "# mass,top speed,kind\n1.5,-2,cat\n# checked\n1250.25,0.125,dog\n3,400,cat\n",
      "Pets, as weighed, in spring, by the vet\nmass,top speed,kind\n1.5,-2,cat\n1250.25,0.125,dog\n3,400,cat\n",
      "Pets, by kind, in spring\n\nmass,top speed,kind\n1.5,-2,cat\n1250.25,0.125,dog\n3,400,cat\n",
      "Pets, by kind, in spring\nmass,top speed,kind\n1.5,-2,cat\n1250.25,0.125,dog\n3,400,cat\n",
      "Pets,,\nExported,2024,\n,,\nmass,top speed,kind\n1.5,-2,cat\n1250.25,0.125,dog\n3,400,cat\n",
      "mass,\ttop speed,\tkind\n1.5,\t-2,\tcat\n1250.25,\t0.125,\tdog\n3,\t400,\tcat\n",
      "Unnamed: 0,mass,top speed,kind\n0,1.5,-2,cat\n1,1250.25,0.125,dog\n2,3,400,cat\n",
      "mass  \"top speed\" kind\n  1.5 -2 cat\n1250.25   0.125 dog \n3 400 cat\n");
  CAPTURE(saved);
  const Table table = read(saved, {.labels = {"kind"}, .columns = {"mass", "top speed"}});
  CHECK(same_bits(table.features, Tensor({3, 2}, Reals{1.5, -2, 1250.25, 0.125, 3, 400})));
  CHECK(table.classes == Names{"cat", "dog"});
  CHECK(table.labels.to_vector<std::int64_t>() == Sizes{0, 1, 0});
  CHECK(read(saved, {.labels = {"kind"}}).features.shape() == Sizes{3, 2});
}

TEST_CASE("a table needs no header", "[csv]") {
  for (const std::string saved :
       {"1.5,2,7\n3.5,4,9\n", "1,5;2;7\n3,5;4;9\n", "Title\n1.5,2,7,\n3.5,4,9,\n", "0,1,2\n1.5,2,7\n3.5,4,9\n"}) {
    CAPTURE(saved);
    const Table table = read(saved, {.labels = {"-1"}});
    CHECK(table.features.to_vector<double>() == Reals{1.5, 2, 3.5, 4});
    CHECK(table.labels.to_vector<double>() == Reals{7, 9});
  }
  CHECK(read("1,a\n2,b\n", {.labels = {"2"}}).classes == Names{"a", "b"});
  CHECK(read("2019,2020\n1,2\n", {.columns = {"2020"}}, {.header = true}).features.item<int>() == 2);
  CHECK(read("0,1,2\n3,4,5\n", {}, {.header = false}).row_numbers == Sizes{1, 2});
  CHECK(read("x\n1\n2\n").features.shape() == Sizes{2, 1});
}

TEST_CASE("a header is found by a name that is asked for, but a label is no name", "[csv]") {
  const Table spectra = read("400,410,420,yield\n1,2,3,4\n5,6,7,8\n", {.labels = {"Yield"}});
  CHECK(spectra.columns == Names{"400", "410", "420"});
  CHECK(spectra.labels.to_vector<double>() == Reals{4, 8});
  CHECK_THROWS_WITH(read("1,2,cat\n3,4,cat\n5,6,dog\n", {.labels = {"cat"}}), says("no header"));
  CHECK_THROWS_WITH(read("NA,NA,cat\n3,4,cat\n5,6,dog\n", {.labels = {"3"}}), says("row 1, column 1"));
}

TEST_CASE("one column may have decimal commas, and a row may lack a note at its end", "[csv]") {
  CHECK(read("x\n0,5\n1,25\n").features.to_vector<double>() == Reals{0.5, 1.25});
  CHECK(read("x\n1.234\n").features.to_vector<double>() == Reals{1.234});
  CHECK(read("a,b,note\n1,2,odd\n3,4\n5,6,\n", {.ignore = {"note"}}).row_numbers == Sizes{2, 3, 4});
  CHECK_THROWS_WITH(read("a,b,c\n1,2,3\n4,6\n7,8,9\n", {.ignore = {"c"}}), says("the row has 2 of 3"));
}

TEST_CASE("classes sort, and may be given", "[csv]") {
  const std::string text = "x,y\n1,10\n2,9.0\n3,9\n";
  CHECK(read(text, {.labels = {"y"}, .as_classes = true}).classes == Names{"9", "10"});
  CHECK(read(text, {.labels = {"y"}, .classes = {"10", "8", "9"}}).labels.to_vector<int>() == std::vector{0, 2, 2});
  CHECK_THROWS_WITH(read(text + "4,9o\n", {.labels = {"y"}, .as_classes = true}), says("row 5, column 2"));
  CHECK(read(text + "4,11+\n5,11+\n", {.labels = {"y"}, .as_classes = true}).classes == Names{"9", "10", "11+"});
  CHECK_THROWS_WITH(read(text, {.labels = {"y"}, .classes = {"10"}}), says("row 3, column 2 (\"y\"): \"9.0\" is none"));
}

TEST_CASE("a bad value is named by row and column, or its row is dropped", "[csv]") {
  const std::string text = "Title\n\na,b,c\n1,2,x\n3,NA,y\n4,five,y\n6,7,\n8,9\n1,2,x,3\n10,11,z\n";
  const Table table = read(text, {.labels = {"c"}, .drop_incomplete = true});
  CHECK(table.features.to_vector<double>() == Reals{1, 2, 10, 11});
  CHECK(table.classes == Names{"x", "z"});
  CHECK(table.row_numbers == Sizes{4, 10});
  CHECK(table.dropped == 5);
  CHECK_THROWS_WITH(read(text, {.labels = {"c"}}), says("table.csv: row 5, column 2 (\"b\"): the value is missing"));
  CHECK_THROWS_WITH(read("1,oops,3\n4,5,6\n7,8,9\n"), says("row 1, column 2: \"oops\" is not a number"));
  CHECK_THROWS_WITH(read("1\n4,5,6\n7,8,9\n"), says("row 1, column 2: the value is missing"));
  CHECK_THROWS_WITH(read("a,b\n1,2\n3,4\n5,x\n", {.labels = {"b"}}), says("row 4, column 2"));
  CHECK_THROWS_WITH(read("a,b\n1,inf\n3,4\n"), says("\"inf\" is not a number"));
  CHECK_THROWS_WITH(read("a,b\n1,1e6\n", {.dtype = float16}), says("too large for float16"));
  CHECK_THROWS_WITH(read("a,b\n1,2\n3,4,5\n6,7\n8,9\n"), says("row 3 has 3 values"));
  CHECK_THROWS_WITH(read("a;b\n1,234;2\n"), says("decimals or thousands"));
  CHECK_THROWS_WITH(read("a;b\n1.234;2\n"), says("the point in \"1.234\" may mark"));
  CHECK_THROWS_WITH(read("a b\n1 2 3\n2 4 5\n3 6 7\n"), says("row.names = FALSE"));
  CHECK_THROWS_WITH(read("a,gr\xf6\xdf\n1,2\n", {.labels = {"größ"}}), says("its header is not UTF-8"));
  CHECK_THROWS_WITH(read("PK\x03\x04"), says("export the sheet"));
  CHECK(read("a;b\n1,234;2\n", {}, {.decimal = ','}).features.to_vector<double>() == Reals{1.234, 2});
  CHECK_THROWS_WITH(read("a;b\n1.5;2\n2.5;3\n3,5;4\n"), says("decimal point"));
  CHECK(read("a;b\n1.5;2,5\n").features.to_vector<double>() == Reals{1.5, 2.5});
  CHECK_THROWS_WITH(read("a,b\n1,2\n3,\"4\n5,6\n"), says("row 3: a quote"));
  CHECK_THROWS_WITH(read("mass,b\n1,2\n", {.labels = {"mas"}}), says("did you mean \"mass\""));
  CHECK_THROWS_WITH(read("a,a\n1,2\n", {.labels = {"a"}}), says("one name"));
  CHECK_THROWS_WITH(read("1,2\n", {.labels = {"0"}}), says("count from 1 to 2"));
  CHECK_THROWS_WITH(read("a,b\n1,2\n", {.labels = {"a"}, .columns = {"1"}}), says("both a label and a feature"));
  CHECK_THROWS_WITH(read("a,b\n1,caf\xe9\n", {.labels = {"b"}}), says("not UTF-8"));
  CHECK_THROWS_WITH(read(std::string("\xff\xfe"
                                     "a\0",
                                     4)),
                    says("UTF-16"));
  CHECK_THROWS_WITH(read("a,b\n"), says("no rows"));
}

TEST_CASE("any text is a table or an error", "[csv]") {
  std::mt19937 random(1);
  const std::string letters = "0112,,;.\"\n\n\r\t a#-e";
  int tables = 0;
  for (int round = 0; round < 500; ++round) {
    std::string text(1 + random() % 24, ' ');
    for (char& letter : text) letter = letters[random() % letters.size()];
    try {
      const Table table = read(text, {.drop_incomplete = true});
      REQUIRE(table.features.shape() == Sizes{std::ssize(table.row_numbers), std::ssize(table.column_numbers)});
      ++tables;
    } catch (const Error& error) {
      REQUIRE_THAT(error.what(), says("table.csv: "));
    }
  }
  CHECK(tables > 15);
}

TEST_CASE("a written table keeps its numbers' bits, and its text as text", "[csv]") {
  const Tensor numbers({3}, Reals{0.1, -1.0 / 3, 1e-300});
  const std::string text =
      to_csv({{.name = "a,\"b\"", .values = numbers},
              {.name = "@c", .values = Tensor({3}, Sizes{0, 1, 2}), .classes = {"=1+1", "-1", "x\ny"}}});
  CHECK(text == "\"a,\"\"b\"\"\",'@c\n0.1,'=1+1\n-0.3333333333333333,-1\n1e-300,\"x\ny\"\n");
  CHECK(same_bits(read(text, {.columns = {"a,\"b\""}}).features.reshaped({3}), numbers));
  CHECK_THROWS_WITH(to_csv({{.values = numbers}, {.values = numbers.rows(0, 1)}}), says("has 1 values"));
}

TEST_CASE("npz files round-trip, and NumPy's are read", "[npz]") {
  const ScratchFolder folder;
  const NamedTensors tensors{{"layer/größe", Tensor::normal(float32, {300, 1000}, 1)},
                             {"none", Tensor::zeros(int8, {0, 2})},
                             {"flag", Tensor::scalar(true)}};
  save_npz(tensors, folder.path("all.npz"));
  const NamedTensors loaded = load_npz(folder.path("all.npz"));
  REQUIRE(loaded.size() == tensors.size());
  for (const auto& [name, tensor] : tensors) CHECK(same_bits(loaded.at(name), tensor));
  save_npz({}, folder.path("empty.npz"));
  CHECK(load_npz(folder.path("empty.npz")).empty());

  // numpy.savez_compressed(x=arange(6.0).reshape(2, 3).T, y=array([1, 2], ">i4"))
  const NamedTensors numpy = load_npz(source_path("graph_tests/formats/samples/compressed.npz"));
  CHECK(same_bits(numpy.at("x"), Tensor({3, 2}, Reals{0, 3, 1, 4, 2, 5})));
  CHECK(same_bits(numpy.at("y"), Tensor({2}, std::vector{1, 2})));

  std::string bytes = folder.read("all.npz");
  CHECK_THROWS_WITH(load_npz(folder.write("cut.npz", bytes.substr(0, 5000))), says("truncated"));
  bytes[5000] ^= 1;
  CHECK_THROWS_WITH(load_npz(folder.write("bad.npz", bytes)), says("checksum"));
  CHECK_THROWS_WITH(load_npz(folder.write("text.npz", "{}")), says("it is JSON"));
}

}  // namespace dodiff::testing
