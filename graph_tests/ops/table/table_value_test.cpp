#include <algorithm>

#include "base/message.hpp"
#include "base/sizes.hpp"
#include "ops/table/op_trial.hpp"
#include "ops/table/row_node.hpp"
#include "support/catch.hpp"
#include "support/close.hpp"
#include "support/instruction_sets.hpp"

// The checks of the op table that run node by node.
namespace dodiff::testing {
namespace {

bool has_reals(const Row& row) { return std::ranges::count(row.inputs, float64, &Tensor::dtype) > 0; }

// The row with its inputs rounded to `dtype`, and still held in float64.
Row rounded(Row row, DType dtype) {
  for (Tensor& input : row.inputs) {
    if (input.dtype() == float64) input = input.cast(dtype).cast(float64);
  }
  return row;
}

// Rounds each float64 result that the op computed in `dtype`.
Tensors narrowed(Tensors expected, const Tensors& actual, DType dtype) {
  for (std::size_t index = 0; index < std::min(expected.size(), actual.size()); ++index) {
    if (expected[index].dtype() == float64 && actual[index].dtype() == dtype) {
      expected[index] = expected[index].cast(dtype);
    }
  }
  return expected;
}

// What was inferred holds, and the results are those of the plain trial. A gradient may be refused as not yet known
// only if `may_refuse`.
void check_like_plain(const Row& row, const TrialOptions& options, bool may_refuse) {
  Trial trial(row, options);
  Trial plain(row);
  try {
    trial.with_gradients();
    plain.with_gradients();
  } catch (const NotYetKnown&) {
    if (!may_refuse) throw;
  }
  const Tensors actual = trial.evaluate();
  CHECK(close(actual, plain.evaluate()));
  for (std::size_t index = 0; index < actual.size(); ++index) {
    INFO("output " << index << " was inferred as " << to_string(trial.outputs[index].type()));
    CHECK(trial.outputs[index].dtype() == actual[index].dtype());
    CHECK_FALSE(provably_different(trial.outputs[index].shape(), actual[index].shape()));
  }
}

std::vector<Sizes> some_permutations(int rank) {
  Sizes to_last = iota(rank);
  Sizes reversed = iota(rank);
  if (rank > 1) std::rotate(to_last.begin() + 1, to_last.begin() + 2, to_last.end());
  std::ranges::reverse(reversed);
  Sizes rolled = iota(rank);
  std::ranges::rotate(rolled, rolled.begin() + 1);
  return {to_last, inverse_permutation(to_last), reversed, rolled};
}

Tensors transposed(Tensors tensors, const Sizes& axes) {
  for (Tensor& tensor : tensors) tensor = run_op("transpose", {tensor}, {{"axes", axes}}).front();
  return tensors;
}

}  // namespace

TEST_CASE("ops give their reference's values", "[table][values]") {
  for_each_row([](const Row& row) {
    if (!row.reference) {
      INFO("only a random op may have no reference");
      CHECK(op_named(row.op).has(Trait::random));
      return;
    }
    const Tensors expected = row.reference(row.inputs);
    CHECK(close(Trial(row).evaluate(), expected));
    if (!row.build) CHECK(close(run_op(row.op, row.inputs, row.attributes), expected));
  });
}

TEST_CASE("ops give the same values in narrower types", "[table][values]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : {float32, float16}) {
      if (!has_reals(row) || !fits(row, dtype)) continue;
      INFO(to_string(dtype));
      // float64 has been held to the reference, which may not accept the rounded inputs.
      const int order = dtype == float32 ? 1 : 0;
      const Tensors actual = Trial(row, {.dtype = dtype}).with_gradients(order).evaluate();
      const Tensors expected = Trial(rounded(row, dtype)).with_gradients(order).evaluate();
      CHECK(close(actual, narrowed(expected, actual, dtype), dtype));
    }
  });
}

TEST_CASE("ops have gradients in half precision", "[table][half]") {
  for_each_row([](const Row& row) {
    if (order_of(row) == 0 || !has_reals(row) || !is_small(row) || !fits(row, float16)) return;
    Trial half(row, {.dtype = float16});
    Trial single(row, {.dtype = float32});
    const Trial::Derivatives actual = half.differentiate();
    const Trial::Derivatives expected = single.differentiate();
    single.values = converted(half.values, float16, float32);
    // A rule may read its op's result, which was rounded.
    CHECK(close(eval(actual.gradients, half.feeds()),
                converted(eval(expected.gradients, single.feeds()), float32, float16), 0.02));
  });
}

TEST_CASE("ops give the same values on each instruction set", "[table][instruction sets]") {
  for_each_row([](const Row& row) {
    for (const DType dtype : {float64, float32}) {
      if (!fits(row, dtype)) continue;
      Tensors expected;
      for_each_instruction_set([&] {
        const Tensors actual = Trial(row, {.dtype = dtype}).with_gradients().evaluate();
        if (expected.empty()) expected = actual;
        CHECK(close(actual, expected, dtype));
      });
    }
  });
}

TEST_CASE("ops give the same bits on any number of threads", "[table][threads]") {
  for_each_row([](const Row& row) {
    // A new graph each time, since a graph remembers results.
    const auto on = [&](int threads) { return Trial(row, {.dtype = float32}).with_gradients().evaluate(threads); };
    CHECK(same_bits(on(2), on(1)));
  });
}

TEST_CASE("kernels agree with their decompositions", "[table][decompositions]") {
  for_each_row([](const Row& row) {
    const OpDef& op = op_named(row.op);
    if (!op.decompose || row.build) return;
    const std::vector<Attribute> attributes = declared_attributes(row);
    Trial decomposed(row, {.apply = [&](Trial& trial, const Variables& arguments) {
                       return op.decompose(BuildContext(OpContext(op, attributes), trial.graph, arguments));
                     }});
    CHECK(close(decomposed.with_gradients().evaluate(), Trial(row).with_gradients().evaluate()));
  });
}

TEST_CASE("ops accept symbolic shapes", "[table][symbolic]") {
  const auto with_shapes = [](const std::function<Shape(const Trial&, const Sizes&)>& shape) -> TrialOptions {
    return {
        .argument = [=](Trial& trial, const Tensor& value) { return trial.feed(value, shape(trial, value.shape())); }};
  };
  const TrialOptions shared_names = with_shapes([](const Trial&, const Sizes& sizes) {
    Dims dims;
    for (const std::int64_t size : sizes) dims.emplace_back(message("n{}", size));
    return dims;
  });
  const TrialOptions own_names = with_shapes([](const Trial& trial, const Sizes& sizes) {
    Dims dims;
    for (const std::int64_t axis : iota(std::ssize(sizes)))
      dims.emplace_back(message("n{}_{}", trial.inputs.size(), axis));
    return dims;
  });
  const TrialOptions unknown_sizes =
      with_shapes([](const Trial&, const Sizes& sizes) { return Dims(sizes.size(), Dim::unknown()); });
  const TrialOptions unknown_ranks = with_shapes([](const Trial&, const Sizes&) { return Shape::unknown_rank(); });

  for_each_row([&](const Row& row) {
    for (const auto& [name, options] : {std::pair{"equal sizes share a name", &shared_names},
                                        {"each size has its own name", &own_names},
                                        {"sizes are unknown", &unknown_sizes},
                                        {"ranks are unknown", &unknown_ranks}}) {
      if (options == &unknown_ranks && row.build) continue;
      INFO(name);
      CHECK_NOTHROW(check_like_plain(row, *options, options == &unknown_ranks && row.family != "shape"));
    }
  });
}

TEST_CASE("ops accept integer attributes from variables", "[table][symbolic]") {
  for_each_row([](const Row& row) {
    for (const AttributeDef& declared : op_named(row.op).attributes) {
      const bool is_list = declared.kind == AttributeKind::integers;
      if (row.build || !row.attributes.contains(declared.name)) continue;
      if (!is_list && declared.kind != AttributeKind::integer) continue;
      INFO("attribute " << declared.name);
      const Attribute& given = row.attributes.at(declared.name);
      const Sizes list = given.kind() == AttributeKind::integers ? given.as<Sizes>() : Sizes{given.as<std::int64_t>()};
      const Tensor value(is_list ? Sizes{std::ssize(list)} : Sizes{}, list);
      const auto apply = [&](Trial& trial, const Variables& arguments) {
        Attributes attributes = row.attributes;
        attributes.at(declared.name) = trial.feed(value);
        return add_node(trial.graph, row.op, arguments, attributes);
      };
      CHECK_NOTHROW(check_like_plain(row, {.apply = apply}, row.family != "shape"));
    }
  });
}

TEST_CASE("ops write into the caller's tensors, and in place where they allow it", "[table][in place]") {
  for_each_row([](const Row& row) {
    if (row.build) return;
    const Tensors expected = run_op(row.op, row.inputs, row.attributes);
    Tensors outputs;
    for (const Tensor& output : expected) outputs.push_back(Tensor::full(output.dtype(), output.shape(), 77));
    run_op_into(row.op, row.inputs, outputs, row.attributes);
    CHECK(same_bits(outputs, expected));

    if (!op_named(row.op).has(Trait::in_place)) return;
    Tensors inputs = row.inputs;
    for (std::size_t index = 0; index < std::min(inputs.size(), outputs.size()); ++index) {
      if (inputs[index].type() == outputs[index].type()) outputs[index] = inputs[index] = inputs[index].clone();
    }
    run_op_into(row.op, inputs, outputs, row.attributes);
    CHECK(same_bits(outputs, expected));
  });
}

TEST_CASE("permute rules agree with real transposes", "[table][permute]") {
  for_each_row([](const Row& row) {
    const OpDef& op = op_named(row.op);
    if (!op.permute || row.build || row.inputs.empty()) return;
    const Tensors outputs = run_op(row.op, row.inputs, row.attributes);
    const int rank = row.inputs.front().rank();
    const auto has_rank = [rank](const Tensor& tensor) { return tensor.rank() == rank; };
    if (rank < 2 || !std::ranges::all_of(row.inputs, has_rank) || !std::ranges::all_of(outputs, has_rank)) return;

    const RowNode node(row);
    for (const Sizes& axes : some_permutations(rank)) {
      const std::optional<Attributes> changed = op.permute(node.context(), axes);
      if (!changed) continue;
      INFO("axes " << Text(axes).value);
      CHECK(close(run_op(row.op, transposed(row.inputs, axes), *changed), transposed(outputs, axes)));
    }
  });
}

}  // namespace dodiff::testing
