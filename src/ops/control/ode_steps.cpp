#include "ops/control/ode_steps.hpp"

#include <algorithm>
#include <limits>

#include "dodiff/ops/arithmetic.hpp"
#include "dodiff/ops/creation.hpp"
#include "dodiff/ops/logic.hpp"
#include "dodiff/ops/math.hpp"
#include "dodiff/ops/shape.hpp"
#include "graph/inference.hpp"
#include "ops/control/solver_support.hpp"
#include "ops/support/arguments.hpp"
#include "ops/support/shape_rules.hpp"

// An adaptive solve as an op. Steps that suit a solution may be far too long for its derivatives: at an equilibrium
// the error is zero for any step. So a derivative chooses its steps again, while the states carry a tangent in a fixed
// direction whose error counts too. It then differentiates a loop that takes those steps. That is an `ode_steps_bp`
// node, and differentiating it adds a tangent to every state once more.
namespace dodiff::ops {
namespace {

// The inputs are the first size, the largest size, the limit, the states, the parameters and any inputs of `body`.
constexpr std::size_t kFirstState = 3;
// `step` takes a position and a size first. `body` takes the sizes of the steps, and 1 or NaN for success or failure.
constexpr std::size_t kLeadingArguments = 2;

struct OdeLayout {
  explicit OdeLayout(const OpContext& op) : step(op.attribute<Subgraph>("step")), states(output_count(step) / 2) {
    if (states == 0 || output_count(step) != 2 * states || input_count(step) < kLeadingArguments + states) {
      fail("the step must take a position, a size and the states, and give the next states and their errors");
    }
  }
  std::size_t first_parameter() const { return kFirstState + states; }
  std::size_t end() const { return kFirstState + input_count(step) - kLeadingArguments; }

  Subgraph step;
  std::size_t states;
};

// The parts of a node that choose its steps.
struct OdeNode {
  static OdeNode of(const BuildContext& op) {
    const OdeLayout layout(op);
    OdeNode node{.stepper = {.step = layout.step,
                             .first_size = op.input(0),
                             .largest_size = op.input(1),
                             .limit = op.input(2),
                             .states = range_of(op.inputs(), kFirstState, layout.states),
                             .parameters = range_of(op.inputs(), layout.first_parameter(),
                                                    layout.end() - layout.first_parameter()),
                             .solved = count_attribute(op, "solved", layout.states),
                             .tolerances = {.relative = op.attribute<double>("relative_tolerance"),
                                            .absolute = op.attribute<double>("absolute_tolerance")}},
                 .options = {.check = op.attribute<bool>("check"),
                             .control_derivatives = op.attribute<bool>("control_derivatives")},
                 .batch_axes = op.attribute<Sizes>("batch_axes")};
    node.batch_axes.resize(node.stepper.parameters.size());
    return node;
  }

  // Replaces the step. The function takes the arguments of Stepper::step, and its captures become more parameters.
  void trace_step(const GraphFunction& function) {
    const Variables arguments =
        chained(chained({stepper.first_size, stepper.first_size}, stepper.states), stepper.parameters);
    const Closure closure = trace_subgraph(stepper.limit.graph(), types_of(arguments), function);
    stepper.step = closure.subgraph;
    stepper.parameters = chained(stepper.parameters, closure.captures);
    batch_axes.resize(stepper.parameters.size());
  }

  Variables operands() const {
    return chained(chained({stepper.first_size, stepper.largest_size, stepper.limit}, stepper.states),
                   stepper.parameters);
  }
  Attributes attributes() const {
    return {{"step", stepper.step},
            {"solved", stepper.solved},
            {"batch_axes", batch_axes},
            {"relative_tolerance", stepper.tolerances.relative},
            {"absolute_tolerance", stepper.tolerances.absolute},
            {"check", options.check},
            {"control_derivatives", options.control_derivatives}};
  }

  Variables add() const { return add_node(stepper.limit.graph(), "ode_steps", operands(), attributes()); }
  // Adds an `ode_steps_bp` node. `body` takes the leading arguments, and captures the rest.
  Variables add(const GraphFunction& body) const {
    const Graph graph = stepper.limit.graph();
    const Closure closure = trace_subgraph(graph, body_types(stepper.first_size.type()), body);
    return add_node(graph, "ode_steps_bp", chained(operands(), closure.captures),
                    with(attributes(), {{"body", closure.subgraph}}));
  }

  static TensorTypes body_types(const TensorType& size) {
    return {{.dtype = size.dtype, .shape = chained(unknown_dims(1), size.shape.dims())}, size};
  }

  Stepper stepper;
  OdeStepsOptions options;
  // For each parameter, how many of its leading axes vmap has added.
  Sizes batch_axes;
};

// Checks the inputs and the attributes that choose the steps.
OdeLayout infer_stepper(const InferContext& op, std::size_t other_inputs) {
  OdeLayout layout(op);
  require_input_count(op, layout.end() + other_inputs);
  count_attribute(op, "solved", layout.states);
  not_negative(op, "relative_tolerance");
  not_negative(op, "absolute_tolerance");
  if (!literal(op.attribute("batch_axes"))) fail("attribute \"batch_axes\" must hold plain integers");
  require_floating(op, 0);
  require_same_dtype(op, 0, 1);
  require_dtype(op, 2, int64);
  require_shape(op, 1, op.shape(0));
  require_shape(op, 2, op.shape(0));
  std::vector<Facts> arguments(kLeadingArguments, {.type = op.type(0)});
  for (std::size_t i = kFirstState; i < layout.end(); ++i) {
    arguments.push_back(i < layout.first_parameter() ? Facts{.type = op.type(i)} : op.facts(i));
  }
  const TensorTypes results = types_of(infer_subgraph(layout.step, arguments));
  for (std::size_t i = 0; i < results.size(); ++i) {
    const std::size_t state = kFirstState + (i % layout.states);
    require_floating(op, state);
    if (provably_different(results[i], op.type(state))) {
      fail("the step gives {} for the state {}", results[i], op.describe(state));
    }
  }
  return layout;
}

TensorTypes infer_ode_steps(const InferContext& op) {
  const OdeLayout layout = infer_stepper(op, 0);
  return chained(types_of(input_facts(op, kFirstState, layout.states)), {op.type(0), op.type(2), op.type(2)});
}

TensorTypes infer_ode_steps_bp(const InferContext& op) {
  const auto& body = op.attribute<Subgraph>("body");
  if (input_count(body) < kLeadingArguments) fail("the body must take the sizes of the steps and the outcome");
  const std::size_t captures = input_count(body) - kLeadingArguments;
  const OdeLayout layout = infer_stepper(op, captures);
  const TensorTypes leading = OdeNode::body_types(op.type(0));
  const std::vector<Facts> arguments{{.type = leading[0]}, {.type = leading[1]}};
  return types_of(infer_subgraph(body, chained(arguments, input_facts(op, layout.end(), captures))));
}

// 1 where the solve has succeeded. Elsewhere it is NaN, or an error.
Variable ode_outcome(const OdeNode& node, Variable status, std::string_view subject) {
  if (node.options.check) {
    status = checked_status(
        status, subject,
        {{SolverStatus::iteration_limit,
          "needs more steps than max_steps; the equation may be stiff, or the tolerances too tight"},
         {SolverStatus::not_finite, "meets a NaN or an infinity, however short the step is"},
         {SolverStatus::stalled, "needs a step too short to advance the time; the solution may grow without bound"}});
  }
  return where(has_succeeded(status), ones_like(node.stepper.first_size), std::numeric_limits<double>::quiet_NaN());
}

// A product keeps a zero cotangent at zero, so a failed sample that is masked out adds nothing to a gradient.
Variables times_outcome(Variables states, const Variable& outcome) {
  for (Variable& state : states) state *= for_each_sample(cast(outcome, state.dtype()), state);
  return states;
}

Variables decompose_ode_steps(const BuildContext& op) {
  const OdeNode node = OdeNode::of(op);
  const StepsTaken taken = take_steps(node.stepper);
  return chained(times_outcome(taken.states, ode_outcome(node, taken.status, "the ODE solver")),
                 {taken.next_size, taken.attempts, taken.status});
}

// Adds the nodes of an `ode_steps_bp` node's body.
Variables run_ode_body(const BuildContext& op, const Variables& leading) {
  return op.attribute<Subgraph>("body")(op.graph(), chained(leading, rest_of(op.inputs(), OdeLayout(op).end())));
}

Variables decompose_ode_steps_bp(const BuildContext& op) {
  const OdeNode node = OdeNode::of(op);
  return with_step_sizes(node.stepper, [&](const Variable& sizes, const Variable& status) {
    return run_ode_body(op, {sizes, ode_outcome(node, status, "the derivative of an ODE's solution")});
  });
}

// The tangents of `ys`. A gradient is linear in the cotangents, so its own gradient is the forward derivative.
Variables tangents_of(const DiffContext& op, const Variables& ys, const Variables& xs, Variables tangents) {
  Variables cotangents = ys;
  for (Variable& cotangent : cotangents) cotangent = zeros_like(cotangent);
  const Gradients gradients = op.backpropagate(ys, xs, cotangents);
  for (std::size_t i = 0; i < xs.size(); ++i) {
    if (!gradients[i].defined()) tangents[i] = {};
  }
  Variables results = op.backpropagate(gradients, cotangents, tangents);
  for (std::size_t i = 0; i < ys.size(); ++i) {
    if (!results[i].defined()) results[i] = cotangents[i];
  }
  return results;
}

// The node with a tangent for each state, and for each parameter that wants a gradient.
OdeNode with_probes(const DiffContext& op) {
  OdeNode plain = OdeNode::of(op);
  const std::size_t states = plain.stepper.states.size();
  const std::size_t parameters = plain.stepper.parameters.size();
  OdeNode node = plain;
  Mask varies(parameters);
  bool is_needed = false;
  for (std::size_t i = 0; i < states + parameters; ++i) {
    const Variable& x = op.input(kFirstState + i);
    if (!op.wants(kFirstState + i)) {
      if (i < states) node.stepper.states.push_back(zeros_like(x));
      continue;
    }
    is_needed = true;
    const std::int64_t batch_axes = i < states ? plain.stepper.first_size.rank() : plain.batch_axes[i - states];
    const auto seed = static_cast<std::int64_t>(i + (31 * states));
    const Variable direction = probe_direction(x, seed, batch_axes) * maximum(abs(stop_gradient(x)), 1);
    (i < states ? node.stepper.states : node.stepper.parameters).push_back(direction);
    if (i >= states) varies[i - states] = true;
  }
  if (!is_needed || !plain.options.control_derivatives) return plain;

  node.trace_step([&](const Variables& arguments) {
    const Variables current = range_of(arguments, kLeadingArguments, states);
    const Variables constants = range_of(arguments, kLeadingArguments + (2 * states), parameters);
    const Variables tangents = chained(range_of(arguments, kLeadingArguments + states, states),
                                       rest_of(arguments, kLeadingArguments + (2 * states) + parameters));
    const Variables results =
        plain.stepper.step(op.graph(), chained(range_of(arguments, 0, kLeadingArguments + states), constants));
    const Variables changes = tangents_of(op, results, chained(current, chosen(constants, varies)), tangents);
    return chained(chained(range_of(results, 0, states), range_of(changes, 0, states)),
                   chained(rest_of(results, states), rest_of(changes, states)));
  });
  return node;
}

// The gradients of the inputs from `first` on, where `function` gives the node's first results from the body's leading
// arguments.
Gradients differentiate_on_steps(const DiffContext& op, std::size_t first, std::size_t results,
                                 const GraphFunction& function) {
  Mask wanted(op.inputs().size());
  for (std::size_t i = first; i < wanted.size(); ++i) wanted[i] = op.wants(i);
  Mask seeded(results);
  Variables cotangents;
  for (std::size_t i = 0; i < results; ++i) {
    seeded[i] = op.has_gradient(i);
    if (seeded[i]) cotangents.push_back(op.gradient(i));
  }
  if (count_of(wanted) == 0 || cotangents.empty()) return {};
  const Variables gradients = with_probes(op).add([&](const Variables& leading) {
    return backpropagate_all(op, chosen(function(leading), seeded), chosen(op.inputs(), wanted), cotangents);
  });
  return spread(gradients, wanted);
}

Gradients differentiate_ode_steps(const DiffContext& op) {
  const Stepper stepper = OdeNode::of(op).stepper;
  return differentiate_on_steps(op, kFirstState, stepper.states.size(), [&](const Variables& leading) {
    return times_outcome(replay_steps(stepper, leading[0]), leading[1]);
  });
}

Gradients differentiate_ode_steps_bp(const DiffContext& op) {
  return differentiate_on_steps(op, OdeLayout(op).end(), output_count(op.attribute<Subgraph>("body")),
                                [&](const Variables& leading) { return run_ode_body(op, leading); });
}

// The node in which each sample chooses its own steps.
OdeNode with_batch_axis(const BatchContext& op) {
  const OdeLayout layout(op);
  OdeNode node = OdeNode::of(op);
  node.stepper.first_size = op.batched_input(0);
  node.stepper.largest_size = op.batched_input(1);
  node.stepper.limit = op.batched_input(2);
  for (std::size_t i = 0; i < layout.states; ++i) node.stepper.states[i] = op.batched_input(kFirstState + i);
  Mask batched(kLeadingArguments + layout.states, true);
  for (std::size_t i = layout.first_parameter(); i < layout.end(); ++i) {
    batched.push_back(op.batched(i));
    std::int64_t& axes = node.batch_axes[i - layout.first_parameter()];
    if (op.batched(i)) axes = behind_batch(axes);
  }
  node.trace_step([&](const Variables& arguments) {
    return map_over_batch(op, function_of(op.graph(), layout.step), as_batched(arguments, batched),
                          Mask(2 * layout.states, true));
  });
  return node;
}

std::vector<Batched> batch_ode_steps(const BatchContext& op) {
  const Variables results = with_batch_axis(op).add();
  return {results.begin(), results.end()};
}

// If only the body's inputs are batched, as the cotangents of a Jacobian are, all samples share the steps.
std::vector<Batched> batch_ode_steps_bp(const BatchContext& op) {
  const auto& body = op.attribute<Subgraph>("body");
  const std::size_t first = OdeLayout(op).end();
  const bool steps_differ = count_of(range_of(batched_inputs(op), 0, first)) > 0;
  const Mask arguments = chained(Mask(kLeadingArguments, steps_differ), rest_of(batched_inputs(op), first));
  const Mask results = batched_results(body, arguments);
  const auto mapped = [&](Variables leading) {
    if (steps_differ) leading[0] = move_axis(leading[0], 1, 0);
    return map_over_batch(op, function_of(op.graph(), body),
                          as_batched(chained(leading, rest_of(op.inputs(), first)), arguments), results);
  };
  return as_batched((steps_differ ? with_batch_axis(op) : OdeNode::of(op)).add(mapped), results);
}

}  // namespace

StepsTaken ode_steps(const StepFunction& step, const Stepper& stepper, const OdeStepsOptions& options) {
  OdeNode node{.stepper = stepper, .options = options, .batch_axes = {}};
  const std::size_t states = stepper.states.size();
  node.stepper.solved = states;
  node.trace_step([&](const Variables& arguments) {
    return step(arguments[0], arguments[1], range_of(arguments, kLeadingArguments, states));
  });
  const Variables results = node.add();
  return {.states = range_of(results, 0, states),
          .next_size = stop_gradient(results[states]),
          .attempts = results[states + 1],
          .status = results[states + 2]};
}

void add_ode_ops(OpDefs& all) {
  const std::vector<AttributeDef> attributes{{"step", AttributeKind::subgraph},
                                             {"solved", AttributeKind::integer},
                                             {"batch_axes", Sizes{}},
                                             {"relative_tolerance", AttributeKind::real},
                                             {"absolute_tolerance", AttributeKind::real},
                                             {"check", true},
                                             {"control_derivatives", true}};
  all.push_back({
      .name = "ode_steps",
      .summary = "Takes states from position 0 to 1 by `step`, in sizes that keep its error estimates within the "
                 "tolerances. The inputs are the first size, the largest, the most attempts, the states and the step's "
                 "other inputs. It gives the states, the next size, the number of attempts and a status.",
      .inputs = {kFirstState + 1, Arity::kAny},
      .outputs = {4, Arity::kAny},
      .attributes = attributes,
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_ode_steps,
      .doDiff = differentiate_ode_steps,
      .batch = batch_ode_steps,
      .decompose = decompose_ode_steps,
  });
  all.push_back({
      .name = "ode_steps_bp",
      .summary = "Chooses steps as ode_steps does, where the states after the first `solved` are tangents. Then it "
                 "runs `body` on their sizes, on 1 or NaN for success or failure, and on the remaining inputs.",
      .inputs = {kFirstState + 1, Arity::kAny},
      .outputs = {1, Arity::kAny},
      .attributes = chained(attributes, {{"body", AttributeKind::subgraph}}),
      .traits = Trait::any_dtype | Trait::costly,
      .infer = infer_ode_steps_bp,
      .doDiff = differentiate_ode_steps_bp,
      .batch = batch_ode_steps_bp,
      .decompose = decompose_ode_steps_bp,
  });
}

}  // namespace dodiff::ops
