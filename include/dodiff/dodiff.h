#ifndef DODIFF_DODIFF_H
#define DODIFF_DODIFF_H

// NOLINTBEGIN(modernize-*): this is C
#include <stdint.h>

#include "dodiff/compiler.h"

/// @file
/// @ingroup c_api
/// The C API, in C99 (see docs/guides/c-api.md). Later versions only add to it.
///
/// - **Ownership.** Each handle that a call gives you is yours, and you release it once with dodiff_release(). A call
///   never takes a handle from you, and keeps alive what it needs. So you may release handles in any order, on any
///   thread. A handle is a number, not an address.
/// - **Errors.** A call returns DODIFF_OK or the kind of error, and dodiff_error_message() then names the cause. After
///   an error, each result is NULL or 0, so do not store a result over a handle that you still have to release. A
///   handle that is NULL, released or of another type is an error.
/// - **Arguments.** Text and paths are UTF-8, and end in a zero byte. An array may be NULL if its count is 0. Options
///   may be NULL for the defaults. The name of a new variable may be NULL for a generated one.
/// - **Threads.** Any number of threads may run one function. Only one thread at a time may use a graph and its
///   variables, or change a list, options or updates.

#ifdef __cplusplus
extern "C" {
#endif

/// An array of values, which is dense and row-major.
typedef struct dodiff_tensor dodiff_tensor;
/// A computation graph.
typedef struct dodiff_graph dodiff_graph;
/// One value in a graph.
typedef struct dodiff_variable dodiff_variable;
/// A branch or a loop body, as the attribute of an op.
typedef struct dodiff_subgraph dodiff_subgraph;
/// A string.
typedef struct dodiff_text dodiff_text;
/// A list of variables or of strings.
typedef struct dodiff_list dodiff_list;
/// Values by name: the attributes of an op, or the settings of a call.
typedef struct dodiff_options dodiff_options;
/// An optimiser and its settings. Its state is in the graph.
typedef struct dodiff_optimizer dodiff_optimizer;
/// The assignments that a function makes at the end of each call.
typedef struct dodiff_updates dodiff_updates;
/// A compiled part of a graph.
typedef struct dodiff_function dodiff_function;

struct DLManagedTensor;
struct DLManagedTensorVersioned;

/// One of dodiff_statuses. Treat any value other than DODIFF_OK as an error.
typedef int32_t dodiff_status;
/// The values of dodiff_status.
enum dodiff_statuses {
  DODIFF_OK = 0,                ///< The call succeeded.
  DODIFF_INVALID_ARGUMENT = 1,  ///< A handle, type, shape, name or setting is wrong.
  DODIFF_OUT_OF_RANGE = 2,      ///< An index is outside its axis or list.
  DODIFF_UNSUPPORTED = 3,       ///< A model or a tensor uses a feature that dodiff lacks.
  DODIFF_NOT_YET_KNOWN = 4,     ///< A value is known only at run time.
  DODIFF_NUMERICAL = 5,         ///< The values have no valid result, as with a singular matrix.
  DODIFF_FILE = 6,              ///< A file cannot be read or written, or its contents are invalid.
  DODIFF_OUT_OF_MEMORY = 7,     ///< There is not enough memory.
  DODIFF_CALLBACK_FAILED = 8,   ///< Your dodiff_body returned an error.
  DODIFF_OTHER_ERROR = 9        ///< Anything else, such as a custom op's own exception.
};

/// One of dodiff_dtypes.
typedef int32_t dodiff_dtype;
/// The element types.
enum dodiff_dtypes {
  DODIFF_BOOL = 1,  ///< One byte, which must be 0 or 1.
  DODIFF_INT8 = 2,
  DODIFF_INT16 = 3,
  DODIFF_INT32 = 4,
  DODIFF_INT64 = 5,
  DODIFF_UINT8 = 6,
  DODIFF_UINT16 = 7,
  DODIFF_UINT32 = 8,
  DODIFF_UINT64 = 9,
  DODIFF_FLOAT16 = 10,
  DODIFF_BFLOAT16 = 11,
  DODIFF_FLOAT32 = 12,
  DODIFF_FLOAT64 = 13
};

/// The roles of variables.
enum dodiff_variable_kinds {
  DODIFF_ANY_KIND = 0,     ///< Selects every variable in dodiff_graph_variables().
  DODIFF_PLACEHOLDER = 1,  ///< An input that you feed on each run.
  DODIFF_PARAMETER = 2,    ///< A stored value that is trained.
  DODIFF_STATE = 3,        ///< A stored value that is updated but not trained.
  DODIFF_CONSTANT = 4,     ///< A stored value that is neither trained nor updated.
  DODIFF_RESULT = 5        ///< A value that an op computes.
};

/// The kinds of an op's attributes. Each has the `dodiff_options_set_` function of the same name.
enum dodiff_attribute_kinds {
  DODIFF_ATTRIBUTE_INTEGER = 1,
  DODIFF_ATTRIBUTE_REAL = 2,
  DODIFF_ATTRIBUTE_FLAG = 3,
  DODIFF_ATTRIBUTE_DTYPE = 4,
  DODIFF_ATTRIBUTE_TEXT = 5,
  DODIFF_ATTRIBUTE_INTEGERS = 6,
  DODIFF_ATTRIBUTE_REALS = 7,
  DODIFF_ATTRIBUTE_FLAGS = 8,
  DODIFF_ATTRIBUTE_DTYPES = 9,
  DODIFF_ATTRIBUTE_SUBGRAPH = 10,
  DODIFF_ATTRIBUTE_VARIABLE = 11,
  DODIFF_ATTRIBUTE_SIZES = 12
};

/// Flags for a tensor that shares your memory. Combine them with `|`.
enum dodiff_tensor_flags {
  DODIFF_READ_ONLY = 1,  ///< dodiff refuses to write to the memory, or to hand it on as writable.
  DODIFF_ALLOW_COPY = 2  ///< Memory that is misaligned or not row-major is copied, not refused. The copy is read-only.
};

/// The reasons why dodiff_fit() returns.
enum dodiff_endings {
  DODIFF_COMPLETED = 1,      ///< All epochs ran.
  DODIFF_CONVERGED = 2,      ///< L-BFGS reached a minimum.
  DODIFF_STOPPED_EARLY = 3,  ///< The loss stopped improving.
  DODIFF_INTERRUPTED = 4,    ///< SIGINT or SIGTERM arrived, and a checkpoint was saved.
  DODIFF_STALLED = 5         ///< L-BFGS found no lower point.
};

/// Other numbers.
enum dodiff_constants {
  DODIFF_UNKNOWN = -1,    ///< A size or a rank that is known only at run time, or a count that has no limit.
  DODIFF_API_VERSION = 1  ///< The version of this header. It grows when a release adds to it.
};

/// @name Versions, errors and handles
/// @{

/// Returns the library's version, such as "0.1.0".
DODIFF_API const char* dodiff_version(void);
/// Returns the DODIFF_API_VERSION that the library was built with.
DODIFF_API int32_t dodiff_api_version(void);
/// Returns the message of this thread's last error, or "". It is valid until this thread's next error.
DODIFF_API const char* dodiff_error_message(void);
/// Releases a handle of any type. It does nothing for NULL.
DODIFF_API dodiff_status dodiff_release(void* handle);
/// Returns the number of handles that have not been released, so that a binding can test for leaks.
DODIFF_API int64_t dodiff_handle_count(void);

/// Gives the characters, which end in a zero byte and are valid until you release `text`. `length` may be NULL.
DODIFF_API dodiff_status dodiff_text_data(dodiff_text* text, const char** data, int64_t* length);
/// Gives the number of items.
DODIFF_API dodiff_status dodiff_list_size(dodiff_list* list, int64_t* size);
/// Gives one item of a list of variables.
DODIFF_API dodiff_status dodiff_list_variable(dodiff_list* list, int64_t index, dodiff_variable** variable);
/// Gives one item of a list of strings.
DODIFF_API dodiff_status dodiff_list_text(dodiff_list* list, int64_t index, dodiff_text** text);
/// Adds a variable to the end of a list of variables. A dodiff_body returns its results in this way.
DODIFF_API dodiff_status dodiff_list_append(dodiff_list* list, dodiff_variable* variable);

/// @}
/// @name Options
/// Each `set` function stores a copy of the value, and replaces any earlier one. The call that reads the options checks
/// their names and kinds. An integer counts as a real, and a single value as a list of one. An integer does not count
/// as a boolean or an element type.
/// @{

/// Creates an empty set of options.
DODIFF_API dodiff_status dodiff_options_create(dodiff_options** options);
/// Sets an integer.
DODIFF_API dodiff_status dodiff_options_set_integer(dodiff_options* options, const char* name, int64_t value);
/// Sets a real.
DODIFF_API dodiff_status dodiff_options_set_real(dodiff_options* options, const char* name, double value);
/// Sets a boolean, which is true unless `value` is 0.
DODIFF_API dodiff_status dodiff_options_set_flag(dodiff_options* options, const char* name, int32_t value);
/// Sets an element type.
DODIFF_API dodiff_status dodiff_options_set_dtype(dodiff_options* options, const char* name, dodiff_dtype value);
/// Sets a string.
DODIFF_API dodiff_status dodiff_options_set_text(dodiff_options* options, const char* name, const char* value);
/// Sets a list of integers.
DODIFF_API dodiff_status dodiff_options_set_integers(dodiff_options* options, const char* name, const int64_t* values,
                                                     int64_t count);
/// Sets a list of reals.
DODIFF_API dodiff_status dodiff_options_set_reals(dodiff_options* options, const char* name, const double* values,
                                                  int64_t count);
/// Sets a list of booleans.
DODIFF_API dodiff_status dodiff_options_set_flags(dodiff_options* options, const char* name, const int32_t* values,
                                                  int64_t count);
/// Sets a list of element types.
DODIFF_API dodiff_status dodiff_options_set_dtypes(dodiff_options* options, const char* name,
                                                   const dodiff_dtype* values, int64_t count);
/// Sets a subgraph.
DODIFF_API dodiff_status dodiff_options_set_subgraph(dodiff_options* options, const char* name, dodiff_subgraph* value);
/// Sets a variable. An op takes one in place of an integer or a list of integers.
DODIFF_API dodiff_status dodiff_options_set_variable(dodiff_options* options, const char* name, dodiff_variable* value);
/// Sets a list of integers and named sizes. Item i is `size_names[i]`, or `sizes[i]` if that name is NULL. `sizes` may
/// be NULL if every item has a name.
DODIFF_API dodiff_status dodiff_options_set_sizes(dodiff_options* options, const char* name, const int64_t* sizes,
                                                  const char* const* size_names, int64_t count);

/// @}
/// @name Tensors
/// A `byte_count` must equal the size of the elements. dodiff writes to a tensor only in dodiff_function_run_into().
/// @{

/// Called once, on any thread, when dodiff no longer needs your memory. For an empty tensor or a copy, that is before
/// the call that takes the memory returns.
typedef void (*dodiff_deleter)(void* context);

/// Creates a tensor with a copy of `data`. If `data` is NULL and `byte_count` is 0, the tensor is filled with zeros.
DODIFF_API dodiff_status dodiff_tensor_create(dodiff_dtype dtype, const int64_t* sizes, int64_t rank, const void* data,
                                              int64_t byte_count, dodiff_tensor** tensor);
/// Creates a tensor that shares your memory. The memory must stay valid until `deleter(context)` is called. `deleter`
/// may be NULL, and is not called if this call fails. `flags` are dodiff_tensor_flags.
DODIFF_API dodiff_status dodiff_tensor_wrap(dodiff_dtype dtype, const int64_t* sizes, int64_t rank, void* data,
                                            int64_t byte_count, int32_t flags, dodiff_deleter deleter, void* context,
                                            dodiff_tensor** tensor);
/// Gives a view of the rows from `begin` up to but not including `end`, along the first axis.
DODIFF_API dodiff_status dodiff_tensor_rows(dodiff_tensor* tensor, int64_t begin, int64_t end, dodiff_tensor** rows);
/// Gives the element type.
DODIFF_API dodiff_status dodiff_tensor_dtype(dodiff_tensor* tensor, dodiff_dtype* dtype);
/// Gives the sizes, which are valid until you release `tensor`, and their number.
DODIFF_API dodiff_status dodiff_tensor_shape(dodiff_tensor* tensor, const int64_t** sizes, int64_t* rank);
/// Gives the elements, which are valid until you release `tensor`. `byte_count` may be NULL.
DODIFF_API dodiff_status dodiff_tensor_data(dodiff_tensor* tensor, const void** data, int64_t* byte_count);
/// Gives the elements for writing. It fails for a read-only tensor.
DODIFF_API dodiff_status dodiff_tensor_mutable_data(dodiff_tensor* tensor, void** data, int64_t* byte_count);
/// Copies the elements into `buffer`, converted to `dtype`. After an error, the buffer is unchanged.
DODIFF_API dodiff_status dodiff_tensor_read(dodiff_tensor* tensor, dodiff_dtype dtype, void* buffer,
                                            int64_t byte_count);

/// Creates a tensor that shares the memory of a DLPack 1.x tensor, and is read-only if that is. If the call succeeds,
/// dodiff calls the deleter when it is done. If it fails, `source` is still yours. `flags` are dodiff_tensor_flags.
DODIFF_API dodiff_status dodiff_tensor_from_dlpack_versioned(struct DLManagedTensorVersioned* source, int32_t flags,
                                                             dodiff_tensor** tensor);
/// Gives a DLPack 1.0 tensor that shares the elements, and keeps them alive until you call its deleter.
DODIFF_API dodiff_status dodiff_tensor_to_dlpack_versioned(dodiff_tensor* tensor,
                                                           struct DLManagedTensorVersioned** shared);
/// Works like dodiff_tensor_from_dlpack_versioned(), for the older form.
DODIFF_API dodiff_status dodiff_tensor_from_dlpack(struct DLManagedTensor* source, int32_t flags,
                                                   dodiff_tensor** tensor);
/// Works like dodiff_tensor_to_dlpack_versioned(), for the older form. That form cannot mark a tensor as read-only, so
/// the call fails for one.
DODIFF_API dodiff_status dodiff_tensor_to_dlpack(dodiff_tensor* tensor, struct DLManagedTensor** shared);

/// @}
/// @name Graphs and files
/// @{

/// Creates an empty graph.
DODIFF_API dodiff_status dodiff_graph_create(dodiff_graph** graph);
/// Reads a graph file, an ONNX model or a frozen TensorFlow graph. The options are "lift_batch" and "map_weights".
DODIFF_API dodiff_status dodiff_graph_load(const char* path, dodiff_options* options, dodiff_graph** graph);
/// Reads a model, and makes the named tensors its outputs. Of an ONNX or TensorFlow model, it reads only what they
/// need.
DODIFF_API dodiff_status dodiff_graph_load_part(const char* path, const char* const* outputs, int64_t output_count,
                                                dodiff_options* options, dodiff_graph** graph);
/// Writes a graph file, or an ONNX model if `path` ends in ".onnx". The save is atomic.
DODIFF_API dodiff_status dodiff_graph_save(dodiff_graph* graph, const char* path);
/// Reads a graph from the text of a graph file.
DODIFF_API dodiff_status dodiff_graph_from_json(const char* json, dodiff_graph** graph);
/// Gives the text of a graph file, with all values inline.
DODIFF_API dodiff_status dodiff_graph_to_json(dodiff_graph* graph, dodiff_text** json);
/// Writes the weights to a safetensors file.
DODIFF_API dodiff_status dodiff_graph_save_weights(dodiff_graph* graph, const char* path);
/// Sets the weights from a safetensors file. The options are "allow_missing" and "allow_unexpected".
DODIFF_API dodiff_status dodiff_graph_load_weights(dodiff_graph* graph, const char* path, dodiff_options* options);
/// Creates a graph that computes `outputs` from `inputs`, with its own copy of the parameters and state.
DODIFF_API dodiff_status dodiff_graph_extract(dodiff_variable* const* inputs, int64_t input_count,
                                              dodiff_variable* const* outputs, int64_t output_count,
                                              dodiff_graph** graph);

/// Gives the variable with this full name.
DODIFF_API dodiff_status dodiff_graph_find(dodiff_graph* graph, const char* name, dodiff_variable** variable);
/// Lists the variables of one of dodiff_variable_kinds, in the order in which they were added. A model's inputs are its
/// placeholders.
DODIFF_API dodiff_status dodiff_graph_variables(dodiff_graph* graph, int32_t kind, dodiff_list** variables);
/// Lists the weights whose names match a pattern, such as "layers.1" or "*_proj". It fails if there are none.
DODIFF_API dodiff_status dodiff_graph_find_weights(dodiff_graph* graph, const char* pattern, dodiff_list** weights);
/// Lists the outputs. Unless they were set, these are the outputs of the compiled functions, or else the results that
/// no op reads.
DODIFF_API dodiff_status dodiff_graph_outputs(dodiff_graph* graph, dodiff_list** outputs);
/// Sets the variables that saved files have as their outputs.
DODIFF_API dodiff_status dodiff_graph_set_outputs(dodiff_graph* graph, dodiff_variable* const* outputs, int64_t count);
/// Lists the keys of the metadata, which holds such things as a trained model's class names.
DODIFF_API dodiff_status dodiff_graph_metadata_keys(dodiff_graph* graph, dodiff_list** keys);
/// Lists the strings that the metadata has under `key`. The list is empty if there is no such key.
DODIFF_API dodiff_status dodiff_graph_metadata(dodiff_graph* graph, const char* key, dodiff_list** values);
/// Restarts the graph's random numbers from this seed.
DODIFF_API dodiff_status dodiff_graph_set_seed(dodiff_graph* graph, uint64_t seed);
/// Lets the layers of a model that was exported in training mode choose their mode in the default way.
DODIFF_API dodiff_status dodiff_graph_reset_modes(dodiff_graph* graph);

/// @}
/// @name Building a graph
/// @{

/// Adds an input. Axis i has the named size `size_names[i]`, such as "batch". If that name or the whole array is NULL,
/// it has the size `sizes[i]`. A size or the rank may be DODIFF_UNKNOWN. `sizes` may be NULL if every axis has a name.
DODIFF_API dodiff_status dodiff_placeholder(dodiff_graph* graph, const char* name, dodiff_dtype dtype,
                                            const int64_t* sizes, const char* const* size_names, int64_t rank,
                                            dodiff_variable** variable);
/// Adds a trainable variable that starts with a copy of `value`.
DODIFF_API dodiff_status dodiff_parameter(dodiff_graph* graph, const char* name, dodiff_tensor* value,
                                          dodiff_variable** variable);
/// Adds a variable that can be set and updated but is not trained. It starts with a copy of `value`.
DODIFF_API dodiff_status dodiff_state(dodiff_graph* graph, const char* name, dodiff_tensor* value,
                                      dodiff_variable** variable);
/// Adds a constant that holds a copy of `value`.
DODIFF_API dodiff_status dodiff_constant(dodiff_graph* graph, const char* name, dodiff_tensor* value,
                                         dodiff_variable** variable);
/// Makes a number for any graph. As the input of an op, it takes the element type of the other inputs.
DODIFF_API dodiff_status dodiff_literal(double number, dodiff_variable** variable);
/// Adds any registered op, and gives its first output.
DODIFF_API dodiff_status dodiff_apply_op(dodiff_graph* graph, const char* op, dodiff_variable* const* inputs,
                                         int64_t input_count, dodiff_options* attributes, dodiff_variable** output);
/// Adds any registered op, and lists all its outputs.
DODIFF_API dodiff_status dodiff_add_node(dodiff_graph* graph, const char* op, dodiff_variable* const* inputs,
                                         int64_t input_count, dodiff_options* attributes, dodiff_list** outputs);
/// Adds a layer, such as "dense" or "lstm", with its parameters in the scope `name`, and lists its results. Only a
/// layer without parameters may have a NULL name.
DODIFF_API dodiff_status dodiff_add_layer(const char* kind, const char* name, dodiff_variable* const* inputs,
                                          int64_t input_count, dodiff_options* settings, dodiff_list** outputs);
/// Gives the first input and the attribute "stream" for one random op, so that it draws new numbers on each run.
DODIFF_API dodiff_status dodiff_random_source(dodiff_graph* graph, dodiff_variable** key, int64_t* stream);

/// Builds a branch or a loop body. It reads `arguments`, adds ops to the graph, appends to `results`, and returns
/// DODIFF_OK. It runs only while the graph is built, but may run more than once. The two lists are lent: dodiff
/// releases them when it returns.
typedef dodiff_status (*dodiff_body)(void* context, dodiff_list* arguments, dodiff_list* results);

/// Adds a branch, and lists the results of the body that `predicate` chooses. The bodies have no arguments.
DODIFF_API dodiff_status dodiff_cond(dodiff_variable* predicate, dodiff_body then_body, dodiff_body else_body,
                                     void* context, dodiff_list** results);
/// Adds the loop `while (condition(carries)) carries = body(carries)`, and lists the final carries. The options are
/// "max_iterations", "checkpoint" and "segment".
DODIFF_API dodiff_status dodiff_while_loop(dodiff_body condition, dodiff_body body, void* context,
                                           dodiff_variable* const* initial, int64_t carry_count,
                                           dodiff_options* options, dodiff_list** results);
/// Adds a loop over the first axis of `sequences`. The body gets the carries, a slice of each sequence and the index.
/// It returns the next carries, and then any outputs. The results are the final carries, and then the stacked outputs.
/// The options are "length", "reverse", "checkpoint" and "segment".
DODIFF_API dodiff_status dodiff_scan(dodiff_body body, void* context, dodiff_variable* const* initial,
                                     int64_t carry_count, dodiff_variable* const* sequences, int64_t sequence_count,
                                     dodiff_options* options, dodiff_list** results);
/// Builds a subgraph for an op's attribute. Its arguments have the types of the variables in `like`. `captures` lists
/// the outer variables that the body reads, which are the subgraph's inputs after its arguments.
DODIFF_API dodiff_status dodiff_subgraph_trace(dodiff_graph* graph, dodiff_body body, void* context,
                                               dodiff_variable* const* like, int64_t argument_count,
                                               dodiff_subgraph** subgraph, dodiff_list** captures);

/// @}
/// @name The registry
/// @{

/// Lists the names of all ops, sorted. docs/reference/ops.md describes the built-in ones.
DODIFF_API dodiff_status dodiff_op_names(dodiff_list** names);
/// Gives one sentence that says what the op computes.
DODIFF_API dodiff_status dodiff_op_summary(const char* op, dodiff_text** summary);
/// Gives the numbers of inputs and outputs that the op allows. A maximum may be DODIFF_UNKNOWN.
DODIFF_API dodiff_status dodiff_op_arity(const char* op, int64_t* least_inputs, int64_t* most_inputs,
                                         int64_t* least_outputs, int64_t* most_outputs);
/// Lists the names of the op's attributes.
DODIFF_API dodiff_status dodiff_op_attribute_names(const char* op, dodiff_list** names);
/// Gives one of dodiff_attribute_kinds, and the default value as text. That is NULL for a required attribute.
DODIFF_API dodiff_status dodiff_op_attribute(const char* op, const char* name, int32_t* kind,
                                             dodiff_text** default_value);
/// Lists the kinds of layers, sorted.
DODIFF_API dodiff_status dodiff_layer_kinds(dodiff_list** kinds);
/// Lists the names of the optimisers, sorted.
DODIFF_API dodiff_status dodiff_optimizer_names(dodiff_list** names);

/// @}
/// @name Variables
/// @{

/// Gives the full name.
DODIFF_API dodiff_status dodiff_variable_name(dodiff_variable* variable, dodiff_text** name);
/// Sets the full name, which must be unused.
DODIFF_API dodiff_status dodiff_variable_rename(dodiff_variable* variable, const char* name);
/// Gives one of dodiff_variable_kinds.
DODIFF_API dodiff_status dodiff_variable_kind(dodiff_variable* variable, int32_t* kind);
/// Gives the element type.
DODIFF_API dodiff_status dodiff_variable_dtype(dodiff_variable* variable, dodiff_dtype* dtype);
/// Gives the number of axes, or DODIFF_UNKNOWN.
DODIFF_API dodiff_status dodiff_variable_rank(dodiff_variable* variable, int64_t* rank);
/// Gives the size of an axis, or DODIFF_UNKNOWN if it is not a number. A negative axis counts from the end. `text` may
/// be NULL. It receives the size as in "3", "batch", "2*batch" or "?".
DODIFF_API dodiff_status dodiff_variable_size(dodiff_variable* variable, int64_t axis, int64_t* size,
                                              dodiff_text** text);
/// Gives the op that computes a result, and lists that op's inputs.
DODIFF_API dodiff_status dodiff_variable_node(dodiff_variable* variable, dodiff_text** op, dodiff_list** inputs);
/// Gives a copy of the value of a parameter, state variable or constant.
DODIFF_API dodiff_status dodiff_variable_value(dodiff_variable* variable, dodiff_tensor** value);
/// Copies `value` into a parameter or state variable. Compiled functions use it from their next call.
DODIFF_API dodiff_status dodiff_variable_set_value(dodiff_variable* variable, dodiff_tensor* value);
/// Sets a parameter or state variable that has one element, such as a learning rate.
DODIFF_API dodiff_status dodiff_variable_set_number(dodiff_variable* variable, double number);
/// Turns a parameter or state variable into a constant, so that it is not trained.
DODIFF_API dodiff_status dodiff_variable_freeze(dodiff_variable* variable);
/// Turns a constant into a parameter. The weights of an imported model are parameters already.
DODIFF_API dodiff_status dodiff_variable_thaw(dodiff_variable* variable);
/// Makes the ops that read `variable` read `replacement` instead, except those that compute `replacement`.
DODIFF_API dodiff_status dodiff_variable_replace_uses(dodiff_variable* variable, dodiff_variable* replacement);

/// @}
/// @name Derivatives
/// A derivative is an ordinary variable, so you can run, save and differentiate it again.
/// @{

/// Gives the gradient of `y` for each of `xs`. If `cotangent` is NULL, it differentiates the sum of `y`.
DODIFF_API dodiff_status dodiff_grad(dodiff_variable* y, dodiff_variable* const* xs, int64_t x_count,
                                     dodiff_variable* cotangent, dodiff_variable** gradients);
/// Gives a vector-Jacobian product for each of `xs` (reverse mode). Each of `ys` has a cotangent.
DODIFF_API dodiff_status dodiff_vjp(dodiff_variable* const* ys, int64_t y_count, dodiff_variable* const* xs,
                                    int64_t x_count, dodiff_variable* const* cotangents, dodiff_variable** products);
/// Gives a Jacobian-vector product for each of `ys` (forward mode). Each of `xs` has a tangent.
DODIFF_API dodiff_status dodiff_jvp(dodiff_variable* const* ys, int64_t y_count, dodiff_variable* const* xs,
                                    int64_t x_count, dodiff_variable* const* tangents, dodiff_variable** products);
/// Gives the Jacobian, which has the axes of `y` followed by those of `x`.
DODIFF_API dodiff_status dodiff_jacobian(dodiff_variable* y, dodiff_variable* x, dodiff_variable** jacobian);
/// Gives the Hessian of the sum of `y`, which has the axes of `x` twice.
DODIFF_API dodiff_status dodiff_hessian(dodiff_variable* y, dodiff_variable* x, dodiff_variable** hessian);

/// @}
/// @name Compiling and running
/// @{

/// Compiles a function that computes `outputs` from `inputs`, and then applies `updates`, which may be NULL. With an
/// optimiser's updates, it runs in training mode. The options are "threads", "precision", "optimize", "check_finite",
/// "flush_subnormals" and "cache_bytes".
DODIFF_API dodiff_status dodiff_compile(dodiff_variable* const* inputs, int64_t input_count,
                                        dodiff_variable* const* outputs, int64_t output_count, dodiff_updates* updates,
                                        dodiff_options* options, dodiff_function** function);
/// Runs the function, and gives a new tensor for each output. A call that fails updates nothing.
DODIFF_API dodiff_status dodiff_function_run(dodiff_function* function, dodiff_tensor* const* inputs,
                                             int64_t input_count, dodiff_tensor** outputs, int64_t output_count);
/// Runs the function, and writes into your tensors. They must have the results' types and shapes, and must not overlap
/// the inputs or each other. After an error, their elements are unspecified.
DODIFF_API dodiff_status dodiff_function_run_into(dodiff_function* function, dodiff_tensor* const* inputs,
                                                  int64_t input_count, dodiff_tensor* const* outputs,
                                                  int64_t output_count);
/// Gives the same computation as each of `variables`, with dropout and batch norm fixed in training mode.
DODIFF_API dodiff_status dodiff_training_mode(dodiff_variable* const* variables, int64_t count,
                                              dodiff_variable** fixed);
/// Gives the same computation as each of `variables`, fixed in inference mode even inside a training step.
DODIFF_API dodiff_status dodiff_inference_mode(dodiff_variable* const* variables, int64_t count,
                                               dodiff_variable** fixed);

/// @}
/// @name Training
/// Where a call has a loss and no parameters, it trains every parameter that the loss depends on.
/// @{

/// Creates an optimiser, such as "adam" or "lbfgs". The settings are the members of its C++ type, such as "lr". To
/// change the learning rate later, set "lr" to a state variable.
DODIFF_API dodiff_status dodiff_optimizer_create(const char* name, dodiff_options* settings,
                                                 dodiff_optimizer** optimizer);
/// Creates an empty list of updates, for dodiff_compile().
DODIFF_API dodiff_status dodiff_updates_create(dodiff_updates** updates);
/// Adds the assignment of `value` to a parameter or state variable.
DODIFF_API dodiff_status dodiff_updates_add(dodiff_updates* updates, dodiff_variable* target, dodiff_variable* value);
/// Adds one step of the optimiser on `loss`. It fails for "lbfgs", whose steps are not part of a graph.
DODIFF_API dodiff_status dodiff_updates_minimize(dodiff_updates* updates, dodiff_optimizer* optimizer,
                                                 dodiff_variable* loss, dodiff_variable* const* parameters,
                                                 int64_t parameter_count);
/// Adds one step of the optimiser, given one gradient for each parameter.
DODIFF_API dodiff_status dodiff_updates_apply(dodiff_updates* updates, dodiff_optimizer* optimizer,
                                              dodiff_variable* const* parameters, dodiff_variable* const* gradients,
                                              int64_t parameter_count);
/// Minimises `loss` with "lbfgs", and stores the solution in the parameters. Each of `inputs` has one tensor in `data`.
/// The options are those of dodiff_compile(). Each of the three results may be NULL.
DODIFF_API dodiff_status dodiff_lbfgs_minimize(dodiff_optimizer* optimizer, dodiff_variable* loss,
                                               dodiff_variable* const* parameters, int64_t parameter_count,
                                               dodiff_variable* const* inputs, dodiff_tensor* const* data,
                                               int64_t input_count, dodiff_options* options, double* final_loss,
                                               int64_t* iterations, int32_t* converged);
/// Trains with any optimiser on the rows of `data`, which has one tensor for each of `inputs`. So does `validation`,
/// unless it is NULL. `losses` is a float64 `[epochs, 2]` of the training and the validation loss, and `ending` is one
/// of dodiff_endings. Either may be NULL. Without `validation`, the validation loss is NaN.
///
/// The options are "epochs", "batch", "shuffle", "seed", "progress", "patience", "min_delta", "restore_best",
/// "checkpoint_folder", "resume" and those of dodiff_compile().
DODIFF_API dodiff_status dodiff_fit(dodiff_optimizer* optimizer, dodiff_variable* loss,
                                    dodiff_variable* const* parameters, int64_t parameter_count,
                                    dodiff_variable* const* inputs, dodiff_tensor* const* data,
                                    dodiff_tensor* const* validation, int64_t input_count, dodiff_options* options,
                                    dodiff_tensor** losses, int32_t* ending);

/// @}

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)

#endif
