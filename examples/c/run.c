/* Runs a model that takes float32 pictures on a grey one, and prints the first element of each output. */

#include <stdio.h>
#include <stdlib.h>
#include <thaw/thaw_c.h>

enum { SIDE = 64, ELEMENTS = SIDE * SIDE * 3 };

static void check(thaw_status status) {
  if (status == THAW_OK) return;
  fprintf(stderr, "%s\n", thaw_last_error());
  exit(status);
}

int main(int count, char** words) {
  if (count != 2) {
    fprintf(stderr, "usage: %s MODEL\n", words[0]);
    return 2;
  }
  const char* options[] = {"threads=2", NULL};
  thaw_model* model;
  check(thaw_model_load(words[1], options, &model));

  const thaw_spec *inputs, *outputs;
  size_t input_count, output_count;
  check(thaw_model_inputs(model, NULL, &inputs, &input_count));
  check(thaw_model_outputs(model, NULL, &outputs, &output_count));

  static float pixels[ELEMENTS];
  for (int i = 0; i < ELEMENTS; ++i) pixels[i] = 0.5F;
  const int64_t dims[] = {1, SIDE, SIDE, 3};
  const thaw_tensor picture = {THAW_FLOAT32, 4, dims, pixels};

  thaw_call* call;
  check(thaw_call_new(model, NULL, &call));
  if (input_count > 0) check(thaw_call_feed(call, inputs[0].name, &picture));
  check(thaw_call_run(call));

  for (size_t i = 0; i < output_count; ++i) {
    thaw_tensor output;
    check(thaw_call_output(call, outputs[i].name, &output));
    int64_t size = 1;
    for (int axis = 0; axis < output.rank; ++axis) size *= output.dims[axis];
    if (output.dtype == THAW_FLOAT32 && size > 0)
      printf("%s %g\n", outputs[i].name, *(const float*)output.data);
  }
  thaw_call_free(call);
  thaw_model_free(model);
}
