#include <array>
#include <limits>

#include "base/size_symbols.hpp"
#include "dodiff/control_flow.hpp"
#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/normalization.hpp"
#include "dodiff/ops/shape.hpp"
#include "dodiff/ops/special.hpp"
#include "ops/nn/loss_rules.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/size.hpp"

// The forward algorithm, as a scan over time. It carries the log-probabilities of having read u labels and standing on
// the blank after them, [labels + 1, batch], and of standing on label u itself, [labels, batch].
namespace dodiff {
namespace ops {
namespace {

constexpr std::array<const char*, 2> kOptionalLengths{"logit_lengths", "label_lengths"};
constexpr double kNever = -std::numeric_limits<double>::infinity();

// int64[batch].
Variable lengths_along(const Variable& x, const Variable& given, const char* what) {
  const Variable most = Size(x, 1).scalar(x.graph());
  if (!given.defined()) return broadcast_to(most, Size(x, 0));
  expect_integers(message("the {} lengths", what), given);
  expect_shape(message("the {} lengths", what), given, {x.shape()[0]});
  return ensured_up_to(given, most, message("a {} length is negative, or more than there are {}s", what, what));
}

// bool[count, batch].
Variable is_before_end(const Size& count, const Variable& lengths) {
  return expand_dims(arange(lengths.graph(), count), 1) < lengths;
}

// int64[labels, batch], with the blank in the padding.
Variable checked_labels(const Variable& given, const Variable& lengths, const Variable& classes,
                        const Variable& blank) {
  const Variable present = is_before_end(Size(given, 1), lengths);
  const Variable labels = where(present, transpose(cast(given, int64)), blank);
  return ensured(ensured_up_to(labels, classes - 1, "a label is not one of the classes"),
                 not_equal(present, equal(labels, blank)), "a label is the blank");
}

Variable decompose_ctc(const BuildContext& op) {
  const OptionalInputs given(op, op.inputs().size(), kOptionalLengths);
  const Variable& logits = op.input(0);
  expect_rank("the logits", logits, 3, 3);
  expect_integers("the labels", op.input(1));
  expect_shape("the labels", op.input(1), {logits.shape()[0], Dim::unknown()});
  const Size batch(logits, 0);
  const Size classes(logits, 2);
  const Size count(op.input(1), 1);
  const auto asked = op.attribute<std::int64_t>("blank");
  if (can_check(classes.is_known()) && (asked < -classes.number() || asked >= classes.number())) {
    fail("the blank {} is not one of the classes of {}", asked, logits);
  }
  const Variable blank = (asked < 0 ? classes + asked : Size(asked)).scalar(op.graph());
  const Variable label_lengths = lengths_along(op.input(1), given.of(op, "label_lengths"), "label");
  const Variable labels = checked_labels(op.input(1), label_lengths, classes.scalar(op.graph()), blank);

  // Past its length a sample reads a certain blank, which changes nothing.
  const Variable running =
      expand_dims(is_before_end(Size(logits, 1), lengths_along(logits, given.of(op, "logit_lengths"), "logit")), 1);
  const Variable blanks = broadcast_to(blank, integers_of({1, batch}));
  const Variable read = transpose(apply_op("gather", {log_softmax(logits), transpose(concatenate({blanks, labels}))},
                                           {{"axis", 2}, {"batch_axes", 1}}),
                                  {1, 2, 0});
  const Variable of_blanks = where(running, sliced(read, 1, 0, 1), 0);
  const Variable of_labels = where(running, sliced(read, 1, 1, count + 1), kNever);

  // A label that repeats the one before it can be reached only through a blank.
  const Variable repeats = equal(labels, sliced(concatenate({blanks, labels}), 0, 0, count));
  const Variable nothing = filled(logits, {1, batch}, kNever);
  const auto having_read = [&](const Variables& state) {
    return logaddexp(state[0], concatenate({nothing, state[1]}));
  };
  const ScanBody step = [&](const Variables& state, const Variables& slices) -> ScanResult {
    const Variable either = having_read(state);
    const Variable entering = where(repeats, sliced(state[0], 0, 0, count), sliced(either, 0, 0, count));
    return {.carries = {either + slices[0], logaddexp(state[1], entering) + slices[1]}};
  };
  const Variable unread = filled(logits, {count, batch}, kNever);
  const Variables last =
      scan(step, {concatenate({filled(logits, {1, batch}, 0), unread}), unread}, {of_blanks, of_labels}).carries;
  const Variable likelihoods = squeeze(gather_elements(having_read(last), expand_dims(label_lengths, 0)), 0);
  const double impossible = op.attribute<bool>("zero_infinity") ? 0 : -kNever;
  return reduce_terms(op, where(equal(likelihoods, kNever), impossible, -likelihoods));
}

}  // namespace

void add_ctc_ops(OpDefs& all) {
  add_composite(
      all,
      {"ctc_loss",
       "The negative log-likelihood of labels over all their alignments with logits [batch, time, classes], "
       "given any of logit_lengths and label_lengths that `given` names.",
       "",
       "",
       {"SDLoss.ctcLoss"}},
      {.inputs = {2, 4},
       .attributes = {{"given", ""}, {"blank", 0}, kReduction.declared(Reduction::mean), {"zero_infinity", false}},
       .takes = Takes::reals},
      decompose_ctc);
}

}  // namespace ops

Variable ctc_loss(const Input& logits, const Input& labels, const CtcOptions& options) {
  return ops::add_with_optional("ctc_loss", {logits, labels}, ops::kOptionalLengths,
                                {options.logit_lengths, options.label_lengths},
                                {{"blank", options.blank},
                                 ops::kReduction.set(options.reduction),
                                 {"zero_infinity", options.zero_infinity}})
      .front();
}

}  // namespace dodiff
