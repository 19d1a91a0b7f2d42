/* The TensorFlow op ThawEngine, which runs a model with Thaw.
 *
 * TensorFlow and Thaw each have a protobuf of their own under the same symbols, so this links only
 * TensorFlow, and finds Thaw's functions with dlsym. Converted models hold the op, so its definition only
 * ever grows. */

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ops.h declares these only for C++. */
typedef struct TF_DimensionHandle TF_DimensionHandle;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeHandle TF_ShapeHandle;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;

#include "tensorflow/c/kernels.h"
#include "tensorflow/c/ops.h"
/* For its inline functions: TensorFlow 2.17 does not export those of tf_tstring.h. */
#include "tensorflow/core/platform/ctstring.h"
#include "thaw_c.h"

#define THAW_FUNCTIONS(X) \
  X(last_error)           \
  X(model_load_bytes)     \
  X(model_inputs)         \
  X(model_outputs)        \
  X(model_free)           \
  X(call_new)             \
  X(call_feed)            \
  X(call_run)             \
  X(call_output)          \
  X(call_free)
#define DECLARE(name) __typeof__(&thaw_##name) name;
#define FIND(name) \
  if (!(thaw.name = (__typeof__(thaw.name))dlsym(library, "thaw_" #name))) return dlerror();

static struct {
  THAW_FUNCTIONS(DECLARE)
} thaw;

/* Gives NULL, or what went wrong. */
const char* thaw_engine_op_connect(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
  THAW_FUNCTIONS(FIND)
  return NULL;
}

static const TF_DataType kTypes[] = {
    [THAW_FLOAT32] = TF_FLOAT,     [THAW_FLOAT64] = TF_DOUBLE,      [THAW_FLOAT16] = TF_HALF,
    [THAW_BFLOAT16] = TF_BFLOAT16, [THAW_INT8] = TF_INT8,           [THAW_INT16] = TF_INT16,
    [THAW_INT32] = TF_INT32,       [THAW_INT64] = TF_INT64,         [THAW_UINT8] = TF_UINT8,
    [THAW_UINT16] = TF_UINT16,     [THAW_UINT32] = TF_UINT32,       [THAW_UINT64] = TF_UINT64,
    [THAW_BOOL] = TF_BOOL,         [THAW_COMPLEX64] = TF_COMPLEX64, [THAW_COMPLEX128] = TF_COMPLEX128,
    [THAW_STRING] = TF_STRING};

typedef struct {
  thaw_model* model;
  const thaw_spec* inputs;
  const thaw_spec* outputs;
  size_t input_count;
  size_t output_count;
} Engine;

/* Each function with a status returns whether it succeeded. */
static bool is_ok(const TF_Status* status) { return TF_GetCode(status) == TF_OK; }

static bool require(bool condition, TF_Code code, const char* message, TF_Status* status) {
  if (!condition) TF_SetStatus(status, code, message);
  return condition;
}

static bool check(thaw_status result, TF_Status* status) {
  if (result == THAW_OK) return true;
  const TF_Code code = result == THAW_BAD_INPUT     ? TF_INVALID_ARGUMENT
                       : result == THAW_UNSUPPORTED ? TF_UNIMPLEMENTED
                                                    : TF_INTERNAL;
  return require(false, code, thaw.last_error(), status);
}

static bool is_allocated(const void* memory, TF_Status* status) {
  return require(memory != NULL, TF_RESOURCE_EXHAUSTED, "out of memory", status);
}

static bool has_type(thaw_dtype dtype, TF_DataType expected, TF_Status* status) {
  const bool is_same = (size_t)dtype < sizeof kTypes / sizeof *kTypes && kTypes[dtype] == expected;
  return require(is_same, TF_INVALID_ARGUMENT, "the node's types are not those of its model", status);
}

/* Ends in a NUL. The caller frees it. */
static char* read_attribute(TF_OpKernelConstruction* context, const char* name, int32_t* size,
                            TF_Status* status) {
  int32_t list_size;
  if (is_ok(status)) TF_OpKernelConstruction_GetAttrSize(context, name, &list_size, size, status);
  if (!is_ok(status)) return NULL;
  char* bytes = calloc((size_t)*size + 1, 1);
  if (is_allocated(bytes, status)) TF_OpKernelConstruction_GetAttrString(context, name, bytes, *size, status);
  return bytes;
}

static bool load(TF_OpKernelConstruction* context, Engine* engine, TF_Status* status) {
  int32_t size;
  char* precision = read_attribute(context, "precision", &size, status);
  char* model = read_attribute(context, "model", &size, status);
  char option[32];
  snprintf(option, sizeof option, "precision=%s", precision ? precision : "");
  const char* options[] = {option, NULL};
  const bool is_loaded =
      is_ok(status) &&
      require(thaw.call_free != NULL, TF_FAILED_PRECONDITION, "import thaw.compat.tensorrt first", status) &&
      check(thaw.model_load_bytes(model, size, options, &engine->model), status) &&
      check(thaw.model_inputs(engine->model, NULL, &engine->inputs, &engine->input_count), status) &&
      check(thaw.model_outputs(engine->model, NULL, &engine->outputs, &engine->output_count), status);
  free(model);
  free(precision);
  return is_loaded;
}

static void* create(TF_OpKernelConstruction* context) {
  TF_Status* status = TF_NewStatus();
  Engine* engine = calloc(1, sizeof(Engine));
  if (!is_allocated(engine, status) || !load(context, engine, status))
    TF_OpKernelConstruction_Failure(context, status);
  TF_DeleteStatus(status);
  return engine;
}

static void destroy(void* kernel) {
  Engine* engine = kernel;
  if (engine && engine->model) thaw.model_free(engine->model);
  free(engine);
}

/* Thaw reads numbers in place, and they outlive the handle `input`, as the context owns them. */
static bool feed(thaw_call* call, const thaw_spec* spec, const TF_Tensor* input, TF_Status* status) {
  if (!has_type(spec->dtype, TF_TensorType(input), status)) return false;
  int64_t dims[256]; /* more than TensorFlow allows */
  thaw_tensor tensor = {spec->dtype, TF_NumDims(input), dims, TF_TensorData(input)};
  for (int axis = 0; axis < tensor.rank; ++axis) dims[axis] = TF_Dim(input, axis);
  thaw_string* strings = NULL;
  if (spec->dtype == THAW_STRING) {
    const TF_TString* elements = tensor.data;
    const int64_t count = TF_TensorElementCount(input);
    tensor.data = strings = calloc(count + 1, sizeof(thaw_string));
    if (!is_allocated(strings, status)) return false;
    for (int64_t i = 0; i < count; ++i)
      strings[i] = (thaw_string){TF_TString_GetDataPointer(elements + i), TF_TString_GetSize(elements + i)};
  }
  const bool is_fed = check(thaw.call_feed(call, spec->name, &tensor), status);
  free(strings);
  return is_fed;
}

static bool fetch(const thaw_call* call, const thaw_spec* spec, TF_OpKernelContext* context, int index,
                  TF_Status* status) {
  const TF_DataType type = TF_ExpectedOutputDataType(context, index);
  thaw_tensor tensor;
  if (!check(thaw.call_output(call, spec->name, &tensor), status) || !has_type(tensor.dtype, type, status))
    return false;
  size_t count = 1;
  for (int axis = 0; axis < tensor.rank; ++axis) count *= tensor.dims[axis];
  const size_t bytes = count * (type == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(type));
  TF_Tensor* output = TF_AllocateOutput(context, index, type, tensor.dims, tensor.rank, bytes, status);
  if (!is_ok(status)) return false;
  if (type == TF_STRING) {
    const thaw_string* strings = tensor.data;
    TF_TString* elements = TF_TensorData(output);
    for (size_t i = 0; i < count; ++i) TF_TString_Copy(elements + i, strings[i].data, strings[i].size);
  } else if (bytes > 0) {
    memcpy(TF_TensorData(output), tensor.data, bytes);
  }
  TF_DeleteTensor(output);
  return true;
}

static bool run(const Engine* engine, thaw_call* call, TF_OpKernelContext* context, TF_Status* status) {
  const bool fits = (size_t)TF_NumInputs(context) == engine->input_count &&
                    (size_t)TF_NumOutputs(context) == engine->output_count;
  if (!require(fits, TF_INVALID_ARGUMENT, "the node's inputs and outputs are not its model's", status))
    return false;
  for (int i = 0; i < TF_NumInputs(context); ++i) {
    TF_Tensor* input = NULL;
    TF_GetInput(context, i, &input, status);
    const bool is_fed = is_ok(status) && feed(call, engine->inputs + i, input, status);
    TF_DeleteTensor(input);
    if (!is_fed) return false;
  }
  if (!check(thaw.call_run(call), status)) return false;
  for (int i = 0; i < TF_NumOutputs(context); ++i) {
    if (!fetch(call, engine->outputs + i, context, i, status)) return false;
  }
  return true;
}

/* TensorFlow calls this from many threads at once, so each run has a call of its own. */
static void compute(void* kernel, TF_OpKernelContext* context) {
  const Engine* engine = kernel;
  TF_Status* status = TF_NewStatus();
  thaw_call* call = NULL;
  if (!check(thaw.call_new(engine->model, NULL, &call), status) || !run(engine, call, context, status))
    TF_OpKernelContext_Failure(context, status);
  thaw.call_free(call);
  TF_DeleteStatus(status);
}

/* The node's _output_shapes say what is known. */
static void infer_shapes(TF_ShapeInferenceContext* context, TF_Status* status) {
  TF_ShapeInferenceContextSetUnknownShape(context, status);
}

__attribute__((constructor)) static void register_op(void) {
  TF_Status* status = TF_NewStatus();
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder("ThawEngine");
  TF_OpDefinitionBuilderAddInput(op, "inputs: Tin");
  TF_OpDefinitionBuilderAddOutput(op, "outputs: Tout");
  TF_OpDefinitionBuilderAddAttr(op, "Tin: list(type) >= 0");
  TF_OpDefinitionBuilderAddAttr(op, "Tout: list(type) >= 1");
  TF_OpDefinitionBuilderAddAttr(op, "model: string");
  TF_OpDefinitionBuilderAddAttr(op, "precision: string = 'fp32'");
  TF_OpDefinitionBuilderSetShapeInferenceFunction(op, infer_shapes);
  TF_RegisterOpDefinition(op, status);
  if (is_ok(status)) {
    TF_RegisterKernelBuilder("ThawEngine", TF_NewKernelBuilder("ThawEngine", "CPU", create, compute, destroy),
                             status);
  }
  if (!is_ok(status)) fprintf(stderr, "thaw: ThawEngine cannot be registered: %s\n", TF_Message(status));
  TF_DeleteStatus(status);
}
