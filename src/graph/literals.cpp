#include "graph/literals.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "base/message.hpp"
#include "dodiff/eval.hpp"
#include "dodiff/ops/creation.hpp"

namespace dodiff {
namespace {

// Up to this many numbers among a node's inputs may each take another type, as the index and the update of a scatter
// do. More of them, which only a list has, take the same one.
constexpr std::size_t kMostNumbersTypedApart = 3;

std::vector<DType> types_to_try(GraphData& graph, const Variables& inputs) {
  std::vector<DType> types;
  const auto add = [&](DType dtype) {
    if (std::ranges::find(types, dtype) == types.end()) types.push_back(dtype);
  };
  for (const bool floating : {true, false}) {
    for (const Variable& input : inputs) {
      if (!is_number(input) && is_floating(input.dtype()) == floating) add(input.dtype());
    }
  }
  if (types.empty()) add(floating_type_near(graph, {}));
  // Several numbers beside a condition alone are choices, as in where(x > 0, 1, 0), and not truth values.
  if (types == std::vector{boolean} && std::ranges::count_if(inputs, is_number) > 1) {
    types = {floating_type_near(graph, inputs)};
  }
  add(int64);
  add(boolean);
  return types;
}

// Watches for the first graph that a lambda uses, and takes back what the lambda then adds to it.
class GraphWatch {
 public:
  GraphWatch() : outer_(std::exchange(current, this)) {}
  GraphWatch(const GraphWatch&) = delete;
  GraphWatch& operator=(const GraphWatch&) = delete;
  ~GraphWatch() {
    current = outer_;
    if (graph_) Access::data(*graph_).outermost().next_stream = stream_;
  }

  void see(GraphData& graph) {
    if (graph_) return;
    if (outer_ != nullptr) outer_->see(graph);
    stream_ = graph.outermost().next_stream;
    graph_ = Access::graph(graph);
    added_.emplace(graph);
  }
  const std::optional<Graph>& graph() const { return graph_; }

  static thread_local inline GraphWatch* current = nullptr;

 private:
  GraphWatch* outer_;
  std::optional<Graph> graph_;
  std::optional<Transaction> added_;
  std::int64_t stream_ = 0;
};

}  // namespace

bool has_literals(const Variables& variables) { return std::ranges::any_of(variables, &Variable::is_literal); }

bool has_numbers(const Variables& variables) { return std::ranges::any_of(variables, is_number); }

const Variable* first_in_graph(const Variables& variables) {
  const auto found = std::ranges::find_if_not(variables, is_number);
  return found == variables.end() ? nullptr : &*found;
}

GraphData& graph_among(const Variables& variables, const Variables& others) {
  const Variable* found = first_in_graph(variables);
  if (found == nullptr) found = first_in_graph(others);
  return Access::graph_of(found != nullptr ? *found : variables.empty() ? Variable() : variables.front());
}

std::optional<DType> floating_type_behind(const Variables& variables) {
  for (const Variable& variable : variables) {
    if (!is_number(variable) && is_floating(variable.dtype())) return variable.dtype();
  }
  for (const Variable& variable : variables) {
    if (is_number(variable)) continue;
    const GraphData& graph = Access::graph_of(variable);
    // Following first inputs leads from a condition to the values that it compares.
    for (const NodeData* node = graph.producer(variable.id()); node != nullptr && !node->inputs.empty();
         node = graph.producer(node->inputs.front())) {
      if (const DType dtype = graph.type(node->inputs.front()).dtype; is_floating(dtype)) return dtype;
    }
  }
  return std::nullopt;
}

DType floating_type_near(GraphData& graph, const Variables& variables) {
  if (const std::optional<DType> dtype = floating_type_behind(variables)) return *dtype;
  const GraphData& outermost = graph.outermost();
  for (Id id = 0; id < outermost.variables.size(); ++id) {
    if (!outermost.variables[id].erased && is_floating(outermost.type(id).dtype)) return outermost.type(id).dtype;
  }
  return float64;
}

Variable constant_of(GraphData& graph, const TensorType& type, Scalar number) {
  if (!can_take(type.dtype, number)) fail("{} cannot hold the literal {}", type.dtype, number_text(number));
  if (type.shape != Shape()) return full(Access::graph(graph), type.dtype, type.shape, number);
  return add_constant(graph.innermost(), Tensor::full(type.dtype, {}, number));
}

Variable filled_like(const Variable& variable, const Variable& like) {
  const std::optional<Scalar> number = number_in(variable);
  if (!number) return variable;
  if (!can_take(like.dtype(), *number)) fail("{} cannot hold the literal {}", like, variable);
  return like.shape() == Shape() ? constant_of(Access::graph_of(like), like.type(), *number) : full_like(like, *number);
}

Variables with_constants(GraphData& graph, Variables variables, const Variables& others) {
  if (!has_literals(variables)) return variables;
  Variables near = variables;
  near.insert(near.end(), others.begin(), others.end());
  const TensorType type{.dtype = floating_type_near(graph, near)};
  for (Variable& variable : variables) {
    if (variable.is_literal()) variable = constant_of(graph, type, *number_in(variable));
  }
  return variables;
}

Variable as_literal(std::string_view function, const Variable& computed) {
  if (computed.shape() != Shape()) {
    fail("{}: literals alone have no graph for a result of shape {}; make one of them a constant with Graph::constant",
         function, computed.shape());
  }
  const Tensor value = eval(computed, {}, {.threads = 1});
  return is_floating(value.dtype()) ? Variable(value.item<double>()) : Variable(value.item<std::int64_t>());
}

Variables add_node_with_numbers(const Graph& graph, std::string_view op, const Variables& inputs,
                                const Attributes& attributes) {
  GraphData& data = Access::data(graph);
  const std::vector<DType> types = types_to_try(data, inputs);
  const auto count = static_cast<std::size_t>(std::ranges::count_if(inputs, &Variable::is_literal));
  const bool apart = count <= kMostNumbersTypedApart;
  std::size_t choices = types.size();
  for (std::size_t i = 1; apart && i < count; ++i) choices *= types.size();

  std::exception_ptr first_error;
  for (std::size_t choice = 0; choice < choices; ++choice) {
    try {
      Transaction transaction(data);
      Variables typed = inputs;
      std::size_t digits = choice;
      for (Variable& input : typed) {
        if (!input.is_literal()) continue;
        input = constant_of(data, {.dtype = types[digits % types.size()]}, *number_in(input));
        if (apart) digits /= types.size();
      }
      Variables results = add_node(graph, op, typed, attributes);
      transaction.commit();
      return results;
    } catch (const Error&) {
      if (!first_error) first_error = std::current_exception();
    }
  }
  std::rethrow_exception(first_error);
}

Variable apply_op_to_numbers(std::string_view op, const Variables& inputs, const Attributes& attributes,
                             SourceLocation where) {
  const Variable* anchor = first_in_graph(inputs);
  for (const auto& [name, attribute] : attributes) {
    if (anchor == nullptr && attribute.kind() == AttributeKind::variable) anchor = &attribute.as<Variable>();
  }
  if (anchor != nullptr) return add_node(anchor->graph(), op, inputs, attributes, where).front();
  Variables literals;
  literals.reserve(inputs.size());
  for (const Variable& input : inputs) literals.emplace_back(*number_in(input));
  try {
    return as_literal(op, add_node_with_numbers(Graph(), op, literals, attributes).front());
  } catch (const Error&) {
    // An op that takes no scalars is missing a tensor, and was not meant to read a 0.
    if (!std::ranges::all_of(inputs, &Variable::defined))
      fail("{}: a Variable is used that was never given a value", op);
    throw;
  }
}

std::optional<Graph> graph_used_by(const std::function<Variables()>& lambda) {
  GraphWatch watch;
  try {
    const Variables results = lambda();
    if (const Variable* result = first_in_graph(results)) watch.see(Access::graph_of(*result));
  } catch (const Error&) {
    if (!watch.graph()) throw;
  }
  return watch.graph();
}

void note_use(GraphData& graph) {
  if (GraphWatch::current != nullptr) GraphWatch::current->see(graph);
}

}  // namespace dodiff
