// A user's program in C. It prints the derivative of sin(x) at 0.
#include <dodiff/dodiff.h>
#include <stdio.h>
#include <stdlib.h>

static void check(dodiff_status status) {
  if (status == DODIFF_OK) return;
  fprintf(stderr, "%s\n", dodiff_error_message());
  exit(1);
}

int main(void) {
  dodiff_graph* graph;
  dodiff_variable* x;
  dodiff_variable* y;
  dodiff_variable* slope;
  dodiff_function* function;
  dodiff_tensor* input;
  dodiff_tensor* output;
  double value = 0;

  check(dodiff_graph_create(&graph));
  check(dodiff_placeholder(graph, "x", DODIFF_FLOAT64, NULL, NULL, 0, &x));
  check(dodiff_apply_op(graph, "sin", &x, 1, NULL, &y));
  check(dodiff_grad(y, &x, 1, NULL, &slope));
  check(dodiff_compile(&x, 1, &slope, 1, NULL, NULL, &function));
  check(dodiff_tensor_create(DODIFF_FLOAT64, NULL, 0, &value, sizeof value, &input));
  check(dodiff_function_run(function, &input, 1, &output, 1));
  check(dodiff_tensor_read(output, DODIFF_FLOAT64, &value, sizeof value));
  printf("%g\n", value);

  void* handles[] = {graph, x, y, slope, function, input, output};
  for (size_t i = 0; i < sizeof handles / sizeof handles[0]; ++i) dodiff_release(handles[i]);
  return value == 1 ? 0 : 1;
}
