// Fine-tunes an ONNX model from C. The model tells which quadrant a point is in, and the new points come from a sensor
// that is turned by 45 degrees.
//   fine-tune-onnx MODEL.onnx OUT.onnx
#include <dodiff/dodiff.h>
#include <stdio.h>
#include <stdlib.h>

enum { kPoints = 1024, kTraining = 768, kBatch = 32 };

static float points[kPoints][2];
static int64_t quadrants[kPoints];

static void check(dodiff_status status) {
  if (status == DODIFF_OK) return;
  fprintf(stderr, "%s\n", dodiff_error_message());
  exit(1);
}

static void measure_points(void) {
  for (int i = 0; i < kPoints; ++i) {
    const float x = (float)(i * 389 % 1021) / 510 - 1;
    const float y = (float)(i * 577 % 1019) / 509 - 1;
    points[i][0] = 0.7071F * (x - y);
    points[i][1] = 0.7071F * (x + y);
    quadrants[i] = (x > 0 ? 2 : 0) + (y > 0 ? 1 : 0);
  }
}

// Runs the function on `count` points and their quadrants, which it shares with dodiff. It has one scalar output.
static double run(dodiff_function* function, int first, int64_t count) {
  const int64_t sizes[] = {count, 2};
  dodiff_tensor* inputs[2];
  dodiff_tensor* output;
  double result;
  check(dodiff_tensor_wrap(DODIFF_FLOAT32, sizes, 2, points[first], 8 * count, 0, NULL, NULL, &inputs[0]));
  check(dodiff_tensor_wrap(DODIFF_INT64, sizes, 1, &quadrants[first], 8 * count, 0, NULL, NULL, &inputs[1]));
  check(dodiff_function_run(function, inputs, 2, &output, 1));
  check(dodiff_tensor_read(output, DODIFF_FLOAT64, &result, sizeof result));
  dodiff_release(inputs[0]);
  dodiff_release(inputs[1]);
  dodiff_release(output);
  return result;
}

static dodiff_function* compile_step(dodiff_graph* graph, dodiff_variable** inputs, dodiff_variable* logits) {
  dodiff_variable* loss;
  dodiff_options* settings;
  dodiff_optimizer* adam;
  dodiff_updates* updates;
  dodiff_function* step;
  check(dodiff_apply_op(graph, "cross_entropy", (dodiff_variable*[]){logits, inputs[1]}, 2, NULL, &loss));
  check(dodiff_options_create(&settings));
  check(dodiff_options_set_real(settings, "lr", 0.01));
  check(dodiff_optimizer_create("adam", settings, &adam));
  check(dodiff_updates_create(&updates));
  check(dodiff_updates_minimize(updates, adam, loss, NULL, 0));
  check(dodiff_compile(inputs, 2, &loss, 1, updates, NULL, &step));
  dodiff_release(loss);
  dodiff_release(settings);
  dodiff_release(adam);
  dodiff_release(updates);
  return step;
}

static dodiff_function* compile_count_of_hits(dodiff_graph* graph, dodiff_variable** inputs, dodiff_variable* logits) {
  dodiff_variable* guesses;
  dodiff_variable* hits;
  dodiff_variable* count;
  dodiff_function* function;
  check(dodiff_apply_op(graph, "argmax", &logits, 1, NULL, &guesses));
  check(dodiff_apply_op(graph, "equal", (dodiff_variable*[]){guesses, inputs[1]}, 2, NULL, &hits));
  check(dodiff_apply_op(graph, "count_nonzero", &hits, 1, NULL, &count));
  check(dodiff_compile(inputs, 2, &count, 1, NULL, NULL, &function));
  dodiff_release(guesses);
  dodiff_release(hits);
  dodiff_release(count);
  return function;
}

int main(int argc, char** argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: fine-tune-onnx MODEL.onnx OUT.onnx\n");
    return 2;
  }
  measure_points();

  dodiff_graph* graph;
  dodiff_variable* inputs[2];
  dodiff_variable* logits;
  check(dodiff_graph_load(argv[1], NULL, &graph));
  check(dodiff_graph_find(graph, "x", &inputs[0]));
  check(dodiff_graph_find(graph, "logits", &logits));
  check(dodiff_placeholder(graph, "labels", DODIFF_INT64, (int64_t[]){0}, (const char*[]){"batch"}, 1, &inputs[1]));
  dodiff_function* step = compile_step(graph, inputs, logits);
  dodiff_function* hits = compile_count_of_hits(graph, inputs, logits);

  const int held_out = kPoints - kTraining;
  const double before = run(hits, kTraining, held_out) / held_out;
  for (int epoch = 0; epoch < 10; ++epoch) {
    for (int first = 0; first < kTraining; first += kBatch) run(step, first, kBatch);
  }
  const double after = run(hits, kTraining, held_out) / held_out;
  printf("accuracy: %.3f before, %.3f after\n", before, after);
  check(dodiff_graph_save(graph, argv[2]));

  void* handles[] = {graph, inputs[0], inputs[1], logits, step, hits};
  for (size_t i = 0; i < sizeof handles / sizeof handles[0]; ++i) dodiff_release(handles[i]);
  return before < 0.7 && after > 0.9 && dodiff_handle_count() == 0 ? 0 : 1;
}
