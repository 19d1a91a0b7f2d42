/* Thaw's C API, in C99. Its ABI only ever grows.
 *
 *   thaw_model* model;
 *   thaw_call* call;
 *   const char* options[] = {"threads=2", NULL};
 *   const int64_t dims[] = {1, 224, 224, 3};
 *   thaw_tensor input = {THAW_FLOAT32, 4, dims, pixels}, scores;
 *   if (thaw_model_load("model.thaw", options, &model) || thaw_call_new(model, NULL, &call) ||
 *       thaw_call_feed(call, "input", &input) || thaw_call_run(call) ||
 *       thaw_call_output(call, "scores", &scores))
 *     puts(thaw_last_error());
 */

#ifndef THAW_THAW_C_H
#define THAW_THAW_C_H

/* NOLINTBEGIN: the checks are for C++. */
#include <stddef.h>
#include <stdint.h>

#define THAW_C_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

/* A later release may add statuses and types. */
typedef int32_t thaw_status;
enum {
  THAW_OK = 0,
  THAW_BAD_INPUT = 2,   /* the file, an option, a feed or an argument is wrong */
  THAW_UNSUPPORTED = 3, /* the model needs something that Thaw does not implement */
  THAW_INTERNAL = 4,    /* a fault of Thaw's or of the machine, such as a lack of memory */
  THAW_CANCELLED = 5,
  THAW_TIMED_OUT = 6
};

typedef int32_t thaw_dtype;
enum {
  THAW_FLOAT32 = 0,
  THAW_FLOAT64 = 1,
  THAW_FLOAT16 = 2,
  THAW_BFLOAT16 = 3,
  THAW_INT8 = 4,
  THAW_INT16 = 5,
  THAW_INT32 = 6,
  THAW_INT64 = 7,
  THAW_UINT8 = 8,
  THAW_UINT16 = 9,
  THAW_UINT32 = 10,
  THAW_UINT64 = 11,
  THAW_BOOL = 12,      /* a byte, 0 or 1 */
  THAW_COMPLEX64 = 13, /* the real part, then the imaginary one */
  THAW_COMPLEX128 = 14,
  THAW_STRING = 15 /* a thaw_string */
};

/* Any bytes. Those that Thaw gives are followed by a NUL. */
typedef struct thaw_string {
  const char* data;
  size_t size;
} thaw_string;

/* A dense row-major array, which owns nothing. */
typedef struct thaw_tensor {
  thaw_dtype dtype;
  int32_t rank;
  const int64_t* dims;
  const void* data;
} thaw_tensor;

/* An input or an output. An open dimension is -1, and so is an unknown rank. */
typedef struct thaw_spec {
  const char* name;
  thaw_dtype dtype;
  int32_t rank;
  const int64_t* dims;
} thaw_spec;

/* Any number of threads may use a model at once. A session is a copy of its variables, and a call holds the
 * feeds and outputs of one caller. Each keeps alive what it was made from, so free them in any order.
 * A function that fails to make one gives NULL, and freeing NULL does nothing. */
typedef struct thaw_model thaw_model;
typedef struct thaw_session thaw_session;
typedef struct thaw_call thaw_call;

/* Such as "1.2.3". */
THAW_C_API const char* thaw_version(void);
/* The message of this thread's latest failure, valid until its next. */
THAW_C_API const char* thaw_last_error(void);

/* `options` is NULL, or a list that ends in NULL of the command's options without their dashes:
 * "threads=2", "outputs=boxes,scores", "shape=image=1,-1,-1,3", "set=is_training=false". */
THAW_C_API thaw_status thaw_model_load(const char* path, const char* const* options, thaw_model** model);
/* From the bytes of a model that is one file, such as a plan or a GraphDef. They are copied. */
THAW_C_API thaw_status thaw_model_load_bytes(const void* bytes, size_t size, const char* const* options,
                                             thaw_model** model);
/* Writes a plan (.thaw), ONNX (.onnx), OpenVINO IR (.xml) or a frozen graph (.pb). */
THAW_C_API thaw_status thaw_model_save(const thaw_model* model, const char* path);
/* Gives the model's own variables their saved values again. */
THAW_C_API thaw_status thaw_model_reset(const thaw_model* model);
THAW_C_API void thaw_model_free(thaw_model* model);

/* These lists are valid until the model is freed. The default signature is the first, and NULL names it. */
THAW_C_API thaw_status thaw_model_signatures(const thaw_model* model, const char* const** names,
                                             size_t* count);
THAW_C_API thaw_status thaw_model_inputs(const thaw_model* model, const char* signature,
                                         const thaw_spec** specs, size_t* count);
THAW_C_API thaw_status thaw_model_outputs(const thaw_model* model, const char* signature,
                                          const thaw_spec** specs, size_t* count);

THAW_C_API thaw_status thaw_session_new(const thaw_model* model, thaw_session** session);
THAW_C_API thaw_status thaw_session_reset(thaw_session* session);
THAW_C_API void thaw_session_free(thaw_session* session);

/* A call on the model's own variables, or on a session's. It may be run many times, and keeps what it is
 * given until that is replaced. */
THAW_C_API thaw_status thaw_call_new(const thaw_model* model, const char* signature, thaw_call** call);
THAW_C_API thaw_status thaw_call_new_in_session(thaw_session* session, const char* signature,
                                                thaw_call** call);
/* Each run reads the elements in place. The dimensions, and strings, are copied now. */
THAW_C_API thaw_status thaw_call_feed(thaw_call* call, const char* name, const thaw_tensor* tensor);
/* Each run writes that output to `tensor->data`, which must have exactly its type and shape. Not for
 * strings. */
THAW_C_API thaw_status thaw_call_output_into(thaw_call* call, const char* name, const thaw_tensor* tensor);
/* For each run. INFINITY, the default, is no limit. */
THAW_C_API thaw_status thaw_call_set_timeout(thaw_call* call, double seconds);
THAW_C_API thaw_status thaw_call_run(thaw_call* call);
/* Stops the call's present run and all its later ones. Unlike the others, any thread may call it at any
 * time. */
THAW_C_API void thaw_call_cancel(thaw_call* call);
/* An output of the latest run, valid until the call is run again or freed. */
THAW_C_API thaw_status thaw_call_output(const thaw_call* call, const char* name, thaw_tensor* tensor);
THAW_C_API void thaw_call_free(thaw_call* call);

#ifdef __cplusplus
}
#endif
/* NOLINTEND */

#endif
