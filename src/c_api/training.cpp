#include "c_api/call.hpp"
#include "dodiff/fit.hpp"

using namespace dodiff;
using namespace dodiff::c_api;

namespace {

template <class Kind>
Kind optimizer_as(dodiff_optimizer* optimizer) {
  const std::shared_ptr<AnyOptimizer> any = get(optimizer, "optimizer");
  if (const Kind* found = std::get_if<Kind>(any.get())) return *found;
  throw Error(std::is_same_v<Kind, LBFGS> ? "the optimiser is not lbfgs"
                                          : "lbfgs has no updates; use dodiff_lbfgs_minimize or dodiff_fit");
}

template <class Make>
dodiff_status append_updates(const char* function, dodiff_updates* updates, const Make& make) noexcept {
  return guarded(function, [&] {
    const std::shared_ptr<Updates> all = get(updates, "updates");
    const Updates added = make();
    all->insert(all->end(), added.begin(), added.end());
  });
}

FitOptions fit_options_of(dodiff_options* options) {
  FitOptions result;
  std::int64_t seed = 0;
  result.compile = compile_options_of(options, {{"epochs", result.epochs},
                                                {"batch", result.batch},
                                                {"shuffle", result.shuffle},
                                                {"seed", seed},
                                                {"progress", result.progress},
                                                {"patience", result.early_stopping.patience},
                                                {"min_delta", result.early_stopping.min_delta},
                                                {"restore_best", result.early_stopping.restore_best},
                                                {"checkpoint_folder", result.checkpoints.folder},
                                                {"resume", result.checkpoints.resume}});
  result.seed = static_cast<std::uint64_t>(seed);
  return result;
}

Tensor losses_of(const History& history) {
  Tensor losses = Tensor::empty(float64, {std::ssize(history.epochs), 2});
  auto* next = losses.data<double>();
  for (const Epoch& epoch : history.epochs) {
    *next++ = epoch.loss;
    *next++ = epoch.validation_loss;
  }
  return losses;
}

// No listener is set, so none stops a run.
constexpr Codes<Ending, DODIFF_STALLED> kEndings{
    "an ending", {Ending::completed, Ending::converged, Ending::stopped_early, Ending::interrupted, Ending::stalled}};

}  // namespace

dodiff_status dodiff_optimizer_create(const char* name, dodiff_options* settings, dodiff_optimizer** optimizer) {
  return give(__func__, optimizer, [&] { return optimizer_named(text_of(name, "name"), attributes_of(settings)); });
}

dodiff_status dodiff_updates_create(dodiff_updates** updates) {
  return give(__func__, updates, [] { return Updates(); });
}

dodiff_status dodiff_updates_add(dodiff_updates* updates, dodiff_variable* target, dodiff_variable* value) {
  return append_updates(__func__, updates,
                        [&] { return Updates{{.target = get(target, "target"), .value = get(value, "value")}}; });
}

dodiff_status dodiff_updates_minimize(dodiff_updates* updates, dodiff_optimizer* optimizer, dodiff_variable* loss,
                                      dodiff_variable* const* parameters, int64_t parameter_count) {
  return append_updates(__func__, updates, [&] {
    return optimizer_as<Optimizer>(optimizer).minimize(get(loss, "loss"),
                                                       variables_of(parameters, parameter_count, "parameters"));
  });
}

dodiff_status dodiff_updates_apply(dodiff_updates* updates, dodiff_optimizer* optimizer,
                                   dodiff_variable* const* parameters, dodiff_variable* const* gradients,
                                   int64_t parameter_count) {
  return append_updates(__func__, updates, [&] {
    return optimizer_as<Optimizer>(optimizer).apply(variables_of(parameters, parameter_count, "parameters"),
                                                    variables_of(gradients, parameter_count, "gradients"));
  });
}

dodiff_status dodiff_lbfgs_minimize(dodiff_optimizer* optimizer, dodiff_variable* loss,
                                    dodiff_variable* const* parameters, int64_t parameter_count,
                                    dodiff_variable* const* inputs, dodiff_tensor* const* data, int64_t input_count,
                                    dodiff_options* options, double* final_loss, int64_t* iterations,
                                    int32_t* converged) {
  Out loss_out(final_loss, Need::optional);
  Out iterations_out(iterations, Need::optional);
  Out converged_out(converged, Need::optional);
  const auto work = [&] {
    const Variables fed = variables_of(inputs, input_count, "inputs");
    const std::vector<Tensor> values = tensors_of(data, input_count, "data");
    Feeds feeds(fed.size());
    for (std::size_t i = 0; i < fed.size(); ++i) feeds[i] = {.variable = fed[i], .value = values[i]};
    const auto search = optimizer_as<LBFGS>(optimizer);
    const LBFGSResult result =
        search.minimize(Objective(get(loss, "loss"), feeds, variables_of(parameters, parameter_count, "parameters"),
                                  compile_options_of(options)));
    loss_out.put(result.loss);
    iterations_out.put(result.iterations);
    converged_out.put(result.converged);
  };
  return guarded(__func__, work, loss_out, iterations_out, converged_out);
}

dodiff_status dodiff_fit(dodiff_optimizer* optimizer, dodiff_variable* loss, dodiff_variable* const* parameters,
                         int64_t parameter_count, dodiff_variable* const* inputs, dodiff_tensor* const* data,
                         dodiff_tensor* const* validation, int64_t input_count, dodiff_options* options,
                         dodiff_tensor** losses, int32_t* ending) {
  Out losses_out(losses, Need::optional);
  Out ending_out(ending, Need::optional);
  const auto work = [&] {
    FitOptions run = fit_options_of(options);
    run.optimizer = *get(optimizer, "optimizer");
    run.parameters = variables_of(parameters, parameter_count, "parameters");
    if (validation != nullptr) run.validation = tensors_of(validation, input_count, "validation");
    const Task task{.inputs = variables_of(inputs, input_count, "inputs"), .loss = get(loss, "loss")};
    const History history = fit(task, tensors_of(data, input_count, "data"), run);
    losses_out.put(losses_of(history));
    ending_out.put(kEndings.code(history.ending));
  };
  return guarded(__func__, work, losses_out, ending_out);
}
