#include "dodiff/ops/einsum.hpp"

#include <algorithm>
#include <limits>
#include <map>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/indexing.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/matmul.hpp"
#include "dodiff/ops/reductions.hpp"
#include "dodiff/ops/shape.hpp"
#include "ops/support/axes.hpp"
#include "ops/support/composite.hpp"
#include "ops/support/size.hpp"

namespace dodiff::ops {
namespace {

// One for each axis: a letter, or for an axis of the ellipsis its negative place from the ellipsis' end.
using Labels = Sizes;

struct Term {
  Variable value;
  Labels labels;

  int axis_of(std::int64_t label) const { return static_cast<int>(std::ranges::find(labels, label) - labels.begin()); }
  Dim size_of(std::int64_t label) const { return value.shape()[axis_of(label)]; }
};

bool has(const Labels& labels, std::int64_t label) { return std::ranges::count(labels, label) > 0; }

Labels among(Labels labels, const Labels& others, bool wanted = true) {
  std::erase_if(labels, [&](std::int64_t label) { return has(others, label) != wanted; });
  return labels;
}

Labels without(const Labels& labels, const Labels& others) { return among(labels, others, false); }

Labels operator+(Labels first, const Labels& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// The term with its axes in that order, and one of size 1 for each label that it lacks.
Variable arranged(const Term& term, const Labels& order) {
  Sizes axes;
  Sizes missing;
  for (const std::int64_t label : order) {
    if (has(term.labels, label)) {
      axes.push_back(term.axis_of(label));
    } else {
      missing.push_back(std::ssize(axes) + std::ssize(missing));
    }
  }
  const Variable moved = std::ranges::is_sorted(axes) ? term.value : transpose(term.value, axes);
  return missing.empty() ? moved : expand_dims(moved, missing);
}

// Takes the diagonal wherever a label is repeated.
void take_diagonals(Term& term) {
  for (int axis = static_cast<int>(term.labels.size()) - 1; axis > 0; --axis) {
    const int first = term.axis_of(term.labels[axis]);
    if (first == axis) continue;
    if (provably_different(term.value.shape()[first], term.value.shape()[axis])) {
      fail("axes {} and {} of {} have one label, but differ in size", first, axis, term.value);
    }
    const Variable positions = expand_dims(positions_along(term.value, first), iota(first));
    term.value = squeeze(gather_elements(term.value, positions, axis), axis);
    term.labels.erase(term.labels.begin() + axis);
  }
}

void sum_unneeded(Term& term, const Labels& needed) {
  Sizes axes;
  for (const std::int64_t label : without(term.labels, needed)) axes.push_back(term.axis_of(label));
  if (!axes.empty()) term = {sum(term.value, axes), among(term.labels, needed)};
}

// Broadcasts the term's axis against the other's, since matmul does not broadcast those that it sums over.
void widen_term(Term& term, const Term& other, std::int64_t label) {
  const Dim size = term.size_of(label);
  if (provably_equal(size, other.size_of(label)) || provably_different(size, 1)) return;
  const int axis = term.axis_of(label);
  const Variable own = size_along(term.value, axis);
  const Variable others = size_along(other.value, other.axis_of(label));
  const Variable wide = size == 1 ? others : where(equal(own, 1), others, own);
  term.value = broadcast_to(
      term.value, concatenate({sizes_between(term.value, 0, axis), wide, sizes_between(term.value, axis + 1)}));
}

// The term as [batch..., rows, columns].
Variable as_matrices(const Term& term, const Labels& batch, const Labels& rows, const Labels& columns) {
  const auto first = static_cast<int>(batch.size());
  const auto middle = static_cast<int>(batch.size() + rows.size());
  const Variable ordered = arranged(term, batch + rows + columns);
  return merge_axes(merge_axes(ordered, middle, ordered.rank()), first, middle);
}

// Multiplies two terms, and sums over the labels that both have and that are not needed.
Term contracted(Term a, Term b, const Labels& needed) {
  const Labels batch = among(among(a.labels, b.labels), needed);
  const Labels summed = without(among(a.labels, b.labels), needed);
  const Labels left = without(a.labels, b.labels);
  const Labels right = without(b.labels, a.labels);
  const Labels kept = batch + left + right;
  if (summed.empty() || (left.empty() && right.empty())) {
    const Labels all = a.labels + right;
    Term product{arranged(a, all) * arranged(b, all), all};
    sum_unneeded(product, kept);
    return product;
  }
  for (const std::int64_t label : summed) {
    widen_term(a, b, label);
    widen_term(b, a, label);
  }
  const Variable product = matmul(as_matrices(a, batch, left, summed), as_matrices(b, batch, summed, right));
  SizeList sizes = axis_sizes(product, 0, -2);
  for (const std::int64_t label : left) sizes.emplace_back(a.value, a.axis_of(label));
  for (const std::int64_t label : right) sizes.emplace_back(b.value, b.axis_of(label));
  return {reshaped(product, sizes), kept};
}

// The labels of the result and of every term but two.
Labels needed_beyond(const std::vector<Term>& terms, std::size_t first, std::size_t second, Labels needed) {
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (i != first && i != second) needed = needed + without(terms[i].labels, needed);
  }
  return needed;
}

// The size of each label, where a symbolic one is guessed. Throws if two axes of one label cannot be broadcast.
std::map<std::int64_t, double> estimated_sizes(const std::vector<Term>& terms) {
  constexpr double kGuess = 64;
  std::map<std::int64_t, double> sizes;
  std::map<std::int64_t, const Term*> witnesses;
  for (const Term& term : terms) {
    for (const std::int64_t label : term.labels) {
      const Dim size = term.size_of(label);
      sizes[label] = std::max(sizes[label], size.is_static() ? static_cast<double>(size.size()) : kGuess);
      if (!size.is_static() || size == 1) continue;
      const Term& witness = *witnesses.try_emplace(label, &term).first->second;
      if (witness.size_of(label) == size) continue;
      fail("{} has the size {} in {}, but {} in {}",
           label < 0 ? "an axis of \"...\"" : message("'{}'", std::string(1, static_cast<char>(label))),
           witness.size_of(label), witness.value, size, term.value);
    }
  }
  return sizes;
}

Variable sum_of_products(std::vector<Term> terms, const Labels& result) {
  for (Term& term : terms) take_diagonals(term);
  const std::map<std::int64_t, double> sizes = estimated_sizes(terms);
  const auto elements = [&](const Labels& labels) {
    double count = 1;
    for (const std::int64_t label : labels) count *= sizes.at(label);
    return count;
  };
  for (std::size_t i = 0; i < terms.size(); ++i) sum_unneeded(terms[i], needed_beyond(terms, i, i, result));
  while (terms.size() > 1) {
    // Storing an element takes about as long as this many multiplications.
    constexpr double kCostOfStoring = 16;
    double least = std::numeric_limits<double>::infinity();
    std::pair<std::size_t, std::size_t> best{0, 1};
    for (std::size_t first = 0; first < terms.size(); ++first) {
      for (std::size_t second = first + 1; second < terms.size(); ++second) {
        const Labels all = terms[first].labels + without(terms[second].labels, terms[first].labels);
        const double cost =
            elements(all) + kCostOfStoring * elements(among(all, needed_beyond(terms, first, second, result)));
        if (cost < least) best = {first, second};
        least = std::min(least, cost);
      }
    }
    const auto [first, second] = best;
    terms[first] = contracted(terms[first], terms[second], needed_beyond(terms, first, second, result));
    terms.erase(terms.begin() + static_cast<std::ptrdiff_t>(second));
  }
  return identity(arranged(terms.front(), result));
}

// The labels of one operand or of the result, with `hidden` axes for its ellipsis.
Labels parse_labels(std::string_view text, std::int64_t hidden) {
  Labels labels;
  const std::size_t dots = text.find("...");
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char letter = text[i];
    if (i == dots) {
      for (std::int64_t place = -hidden; place < 0; ++place) labels.push_back(place);
      i += 2;
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z')) {
      labels.push_back(letter);
    } else {
      fail(R"("{}" in the equation may hold only letters and one "...")", text);
    }
  }
  return labels;
}

Variable decompose_einsum(const BuildContext& op) {
  std::string equation = op.attribute<std::string>("equation");
  std::erase_if(equation, [](char letter) { return letter == ' ' || letter == '\t' || letter == '\n'; });
  const std::size_t arrow = equation.find("->");
  std::string_view rest = std::string_view(equation).substr(0, arrow);
  if (const std::int64_t count = std::ranges::count(rest, ',') + 1; count != std::ssize(op.inputs())) {
    fail("\"{}\" has {} operands, but {} are given", equation, count, op.inputs().size());
  }
  std::vector<Term> terms;
  Labels all;
  std::int64_t most_hidden = 0;
  for (const Variable& operand : op.inputs()) {
    const std::string_view text = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(rest.size(), text.size() + 1));
    const std::int64_t named = std::ssize(parse_labels(text, 0));
    const Labels labels = parse_labels(text, operand.rank() - named);
    if (std::ssize(labels) != operand.rank())
      fail("\"{}\" does not fit the {} axes of {}", text, operand.rank(), operand);
    most_hidden = std::max(most_hidden, operand.rank() - named);
    terms.push_back({operand, labels});
    all = all + labels;
  }
  Labels result = parse_labels(arrow == std::string::npos ? "..." : equation.substr(arrow + 2), most_hidden);
  for (std::int64_t letter = 'A'; arrow == std::string::npos && letter <= 'z'; ++letter) {
    if (std::ranges::count(all, letter) == 1) result.push_back(letter);
  }
  for (const std::int64_t label : result) {
    if (!has(all, label) || std::ranges::count(result, label) > 1) {
      fail("'{}' in the result of \"{}\" must occur once there, and in some operand",
           std::string(1, static_cast<char>(label)), equation);
    }
  }
  return sum_of_products(std::move(terms), result);
}

Variable decompose_tensordot(const BuildContext& op) {
  Term a{op.input(0), iota(op.input(0).rank())};
  Term b{op.input(1), iota(op.input(1).rank())};
  const Sizes axes_a = normalize_axes(op.attribute<Sizes>("axes_a"), a.value.rank());
  const Sizes axes_b = normalize_axes(op.attribute<Sizes>("axes_b"), b.value.rank());
  if (axes_a.size() != axes_b.size()) fail("the axes {} and {} must be equally many", axes_a, axes_b);
  for (std::int64_t& label : b.labels) label += kMaxRank;
  for (std::size_t i = 0; i < axes_a.size(); ++i) {
    if (provably_different(a.value.shape()[axes_a[i]], b.value.shape()[axes_b[i]])) {
      fail("axis {} of {} and axis {} of {} differ in size", axes_a[i], a.value, axes_b[i], b.value);
    }
    b.labels[axes_b[i]] = axes_a[i];
  }
  const Labels result = without(a.labels + b.labels, axes_a);
  return arranged(contracted(a, b, result), result);
}

}  // namespace

void add_einsum_ops(OpDefs& all) {
  add_composite(
      all, {"einsum", "Sums of products over the axes that `equation` labels, as in NumPy.", "Einsum", "Einsum"},
      {.inputs = {1, Arity::kAny}, .attributes = {{"equation", AttributeKind::text}}, .takes = Takes::numbers},
      decompose_einsum);
  add_composite(all,
                {"tensordot",
                 "Sums the products over `axes_a` of a and `axes_b` of b; the other axes follow each other.",
                 "",
                 "",
                 {"SDBaseOps.tensorMmul"}},
                {.inputs = 2,
                 .attributes = {{"axes_a", AttributeKind::integers}, {"axes_b", AttributeKind::integers}},
                 .takes = Takes::numbers},
                decompose_tensordot);
}

}  // namespace dodiff::ops

namespace dodiff {

Variable einsum(std::string_view equation, const Variables& operands, SourceLocation where) {
  if (operands.empty()) fail("einsum: there is no operand");
  return apply_op("einsum", operands, {{"equation", std::string(equation)}}, where);
}

Variable tensordot(const Input& a, const Input& b, const Integers& axes_a, const Integers& axes_b) {
  return apply_op("tensordot", {a, b}, {{"axes_a", axes_a}, {"axes_b", axes_b}});
}

Variable tensordot(const Input& a, const Input& b, Integer count) {
  if (count < 0 || count > kMaxRank) fail("tensordot: cannot sum over {} axes", count);
  Sizes last = iota(count);
  for (std::int64_t& axis : last) axis -= count;
  return tensordot(a, b, last, iota(count));
}

}  // namespace dodiff
