// Tables that could be misread without an error.
#include <algorithm>
#include <cmath>
#include <random>

#include "base/message.hpp"
#include "dodiff/data.hpp"
#include "support/catch.hpp"
#include "support/scratch.hpp"

namespace dodiff::testing {
namespace {

using Reals = std::vector<double>;
using Names = std::vector<std::string>;

Table table_of(const std::string& text, CsvSelection selection = {}) {
  const ScratchFolder folder;
  selection.dtype = float64;
  return load_csv(folder.write("table.csv", text), selection);
}

Table with_labels(const Names& labels, const Names& known = {}) {
  std::string text = "x\ty\n";
  for (const std::string& label : labels) text += "1\t" + label + "\n";
  return table_of(text, {.labels = {"y"}, .as_classes = true, .classes = known});
}

Sizes indices_of(const Table& table) { return table.labels.to_vector<std::int64_t>(); }

}  // namespace

TEST_CASE("labels that spell one number differently are different classes", "[csv]") {
  CHECK(with_labels({"1.10", "1.1", "1.2"}).classes == Names{"1.1", "1.10", "1.2"});
  CHECK(with_labels({"7", "007", "10", "07"}).classes == Names{"007", "07", "7", "10"});
  CHECK(with_labels({"12E3", "12000"}).classes.size() == 2);
  CHECK(with_labels({"9007199254740993", "9007199254740992"}).classes == Names{"9007199254740992", "9007199254740993"});
  CHECK(with_labels({"1,000", "1000"}).classes.size() == 2);
  CHECK(with_labels({"a", "b", "c", "01", "1"}).classes == Names{"01", "1", "a", "b", "c"});
}

TEST_CASE("the ways in which programs print one number are one class", "[csv]") {
  CHECK(with_labels({"1", "1.0", "+1", "1.00", "1.", "1.000000000000000000e+00"}).classes == Names{"1"});
  CHECK(with_labels({"-0.0", "0", ".0", ".5", "0.5", "-.5"}).classes == Names{"-0.5", "0", "0.5"});
  CHECK(with_labels({"1,5", "2,0", "2"}).classes == Names{"1.5", "2"});
}

TEST_CASE("an accent is one class however it is encoded", "[csv]") {
  CHECK(with_labels({"e\u0301", "\u00e9"}).classes == Names{"\u00e9"});
  CHECK(indices_of(with_labels({"\u00e9"}, {"a", "e\u0301"})) == Sizes{1});
}

TEST_CASE("a known class is matched by its spelling, and a doubt is named", "[csv]") {
  CHECK(indices_of(with_labels({"1.10", "1.1", "7.0", "007"}, {"007", "1.1", "7", "1.10"})) == Sizes{3, 1, 2, 0});
  CHECK_THROWS_WITH(with_labels({"2.1", "1.10"}, {"1.1", "2.1"}),
                    says(R"(row 3, column 2 ("y"): "1.10" may be the known class "1.1")"));
  CHECK_THROWS_WITH(with_labels({"007", "7"}, {"7", "8"}), says("may be the known class"));
  CHECK_THROWS_WITH(with_labels({"9007199254740993"}, {"9007199254740992"}), says("is none of"));
  // One format explains the zeros.
  CHECK(indices_of(with_labels({"02", "10"}, {"10", "2"})) == Sizes{1, 0});
  CHECK(indices_of(with_labels({"0.50", "12.25"}, {"0.5", "12.25"})) == Sizes{0, 1});
  CHECK(indices_of(with_labels({"True", "false"}, {"0", "1"})) == Sizes{1, 0});
}

TEST_CASE("a truth value is one class in any case", "[csv]") {
  const Table table = table_of("a,y\n5,TRUE\n3,false\n9,True\n4,FALSE\n", {.labels = {"y"}});
  CHECK(table.classes == std::vector<std::string>{"FALSE", "TRUE"});
  CHECK(table.labels.to_vector<std::int64_t>() == Sizes{1, 0, 1, 0});
}

TEST_CASE("a row of totals or means is refused", "[csv]") {
  const std::string head = "name,a,b\n";
  const std::string rows = "p,5.1,30\nq,4.9,12\nr,6.3,7\ns,5.5,21\n";
  const auto read = [](const std::string& text, bool drop = false) {
    return table_of(text, {.labels = {"b"}, .ignore = {"name"}, .drop_incomplete = drop});
  };
  for (const std::string last : {"Total,21.8,70", ",21.8,70", "x,22,70", "Grand total:,5.45,70"}) {
    CAPTURE(last);
    CHECK_THROWS_WITH(read(std::string(head).append(rows).append(last)),
                      says("row 6 holds the totals of the rows above it"));
  }
  CHECK_THROWS_WITH(read(head + rows + ",21.8,70\nSource: a survey,,\n", true), says("row 6 holds the totals"));
  CHECK_THROWS_WITH(read(head + "World,21.8,70\n" + rows), says("row 2 holds the totals of the rows below it"));
  CHECK_THROWS_WITH(read(head + rows + "Average,5.45,17.5"), says("row 6 holds the means"));
  CHECK_THROWS_WITH(read(head + "p,1,2\nq,2,4\nTOTAL,3,6"), says("holds the totals"));
  CHECK_THROWS_WITH(table_of("a;b\n1,25;-3,5\n2,5;1,25\n1.000,75;8,75\n0,5;-9\n1.005;-2,5\n"),
                    says("holds the totals"));
  CHECK_THROWS_WITH(table_of("a,b,y\n1,2,3\n2,1,5\n3,3,7\n4,5,1\n10,11,16\n"), says("holds the totals"));
  CHECK(read(head + rows + "Total,21.8,", true).dropped == 1);
  CHECK(read(head + rows + "Total,4.1,9").row_numbers.size() == 5);
}

TEST_CASE("rows that only happen to be sums are data", "[csv]") {
  for (const std::string text : {"1,2\n2,4\n3,6\n", "1,10\n2,20\n3,30\n6,60\n", "0,0\n0,0\n0,0\n0,0\n0,0\n",
                                 "1,0\n0,1\n0,0\n0,0\n1,1\n", "1e9,1\n0.001,2\n0.002,3\n0.003,4\n1e9,5\n"}) {
    CAPTURE(text);
    CHECK_NOTHROW(table_of(text));
  }
  std::string powers;
  for (int power = 0; power < 40; ++power) powers += message("{},{}\n", std::ldexp(1, power), std::ldexp(1, -power));
  CHECK_NOTHROW(table_of(powers));

  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    const int range = round % 3 == 0 ? 2 : round % 3 == 1 ? 10 : 100;
    const int least = round % 2 == 0 ? 0 : -range / 2;
    const auto draw = [&] { return least + static_cast<int>(random() % range); };
    std::string text = "a,b\n";
    for (int row = 0; row < 3 + round % 11; ++row) text += message("{},{}\n", draw(), draw());
    CAPTURE(text);
    REQUIRE_NOTHROW(table_of(text));
  }
}

TEST_CASE("a column that is not read as numbers decides no decimal mark", "[csv]") {
  const std::string version = "a;version\n1,234;1.5\n2,345;2.1\n";
  CHECK_THROWS_WITH(table_of(version, {.columns = {"a"}}), says("decimals or thousands"));
  CHECK_THROWS_WITH(table_of(version, {.labels = {"version"}, .as_classes = true}), says("decimals or thousands"));
  CHECK(table_of("a,pair\n1.234,\"1,2\"\n2.345,\"3,4\"\n", {.ignore = {"pair"}}).features.to_vector<double>() ==
        Reals{1.234, 2.345});
  CHECK(table_of("a;b\n1,234;0,5\n").features.to_vector<double>() == Reals{1.234, 0.5});
}

TEST_CASE("rows of empty cells are reported, and can be written back", "[csv]") {
  const Table table = table_of("Title,\n,\na,b\n,\n1,2\n\n , \n3,4\n,\n");
  CHECK(table.row_numbers == Sizes{5, 8});
  CHECK(table.empty_rows == Sizes{4, 7});
  CHECK(table_of(",\n1,2\n").empty_rows == Sizes{1});
  CHECK(table_of("a\n1\n\n2\n\"\"\n3\n\n").empty_rows == Sizes{3, 5});

  const CsvColumn column{.name = "a", .values = Tensor({2}, Sizes{1, 2})};
  CHECK(to_csv({column, column}, {0, 2}) == "a,a\n,\n1,1\n,\n2,2\n");
  CHECK(to_csv({column}, {2}) == "a\n1\n2\n\"\"\n");
  CHECK_THROWS_WITH(to_csv({column}, {1, 0}), says("must rise"));
}

TEST_CASE("True and False are 1 and 0", "[csv]") {
  const std::string text = "a,b,c\nTrue,FALSE,0.5\nfalse,1,1.5\nTRUE,true,2.5\n";
  CHECK(table_of(text).features.to_vector<double>() == Reals{1, 0, 0.5, 0, 1, 1.5, 1, 1, 2.5});
  CHECK(table_of(text, {.labels = {"a", "b"}}).labels.to_vector<double>() == Reals{1, 0, 0, 1, 1, 1});
  CHECK(table_of("y,x\nTrue,1\nFalse,2\n", {.labels = {"y"}}).classes == Names{"False", "True"});
  CHECK(table_of(text, {.labels = {"a"}, .booleans_as_numbers = true}).labels.to_vector<double>() == Reals{1, 0, 1});
  CHECK(table_of("True,False\nFalse,False\n").row_numbers == Sizes{1, 2});
  CHECK(table_of("true,guess\n1,2\n3,4\n").columns == Names{"true", "guess"});
  CHECK_THROWS_WITH(table_of("a,b\n2.5,1\nTrue,2\n3.5,3\n4.5,9\n"), says("\"True\" is not a number"));
}

TEST_CASE("names match in any case and composition, and labels keep theirs", "[csv]") {
  const Table table =
      table_of("ΜΆΖΑ,Größe,Cafe\u0301,Вес\n1,2,3,4\n", {.labels = {"вес", "GRÖSSE"}, .columns = {"café", "μάζα"}});
  CHECK(table.column_numbers == Sizes{3, 1});
  CHECK(table.label_columns == Names{"Вес", "Größe"});
  CHECK(table.label_column_numbers == Sizes{4, 2});
}

TEST_CASE("a table may be gzipped", "[csv]") {
  const ScratchFolder folder;
  const Tensor values = Tensor::normal(float32, {100'000, 1}, 1);
  save_csv({{.name = "a", .values = values}}, folder.path("a.CSV.GZ"));
  const std::string packed = folder.read("a.CSV.GZ");
  CHECK(packed.starts_with("\x1f\x8b"));
  CHECK((load_csv(folder.path("a.CSV.GZ")).features.to_vector<float>() == values.to_vector<float>()));
  CHECK_THROWS_WITH(load_csv(folder.write("cut.csv.gz", packed.substr(0, packed.size() - 3))), says("truncated"));
}

// At this size, quadratic work would take many minutes.
TEST_CASE("tens of thousands of columns are chosen by name", "[csv]") {
  Names names;
  for (int column = 0; column < 30'000; ++column) names.push_back(message("c{}", column));
  const std::string ones = join(Names(names.size(), "1"), ",");
  const std::string text = join(names, ",") + "\n" + ones + "\n" + ones + "\n";
  std::ranges::reverse(names);
  for (std::string& name : names) name[0] = 'C';
  CHECK(table_of(text, {.columns = names}).column_numbers.front() == 30'000);
  names.pop_back();
  CHECK(table_of(text, {.ignore = names}).columns == Names{"c0"});
  CHECK(table_of(text, {.labels = names}).labels.shape() == Sizes{2, 29'999});
}

}  // namespace dodiff::testing
