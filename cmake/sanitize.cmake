# The build under AddressSanitizer and UBSan, with libFuzzer's coverage counters, for `make sanitize` and `make fuzz`.
# It needs Clang, and is included after every target is defined.

function(thaw_list_targets folder result)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    thaw_list_targets(${child} nested)
    list(APPEND targets ${nested})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

set(sanitizers -fsanitize=address,undefined -fno-sanitize=vptr)
thaw_list_targets(${PROJECT_SOURCE_DIR} targets)
foreach(target ${targets})
  get_target_property(type ${target} TYPE)
  if(NOT type MATCHES "STATIC_LIBRARY|EXECUTABLE")
    continue()
  endif()
  target_compile_definitions(${target} PRIVATE THAW_SANITIZE _GLIBCXX_ASSERTIONS)
  target_compile_options(${target} PRIVATE -O1 -gline-tables-only -fno-omit-frame-pointer ${sanitizers}
                         -fno-sanitize-recover=all -fsanitize-address-use-after-return=never)
  target_link_options(${target} PRIVATE ${sanitizers})

  # Optimising code that has the checks in it is slow, and the fuzzers spend little time in these.
  if(target MATCHES "_(api|cli|cpu|device|export|keras|precision|reader|serve|tensorflow|tools|vision|writer)$")
    target_compile_options(${target} PRIVATE -O0)
  endif()

  # Counters would only slow the kernels down. Comparisons are worth tracing where bytes are parsed.
  if(NOT target MATCHES "_kernels$|_device$|_proto$|_writer$|_export$|_cli$|_mutator$|_fuzzer$")
    target_compile_options(${target} PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
  endif()
  if(target MATCHES "_(codecs|formats|keras|onnx_reader|openvino_reader|plan|serve|tensorflow)$")
    target_compile_options(${target} PRIVATE -fsanitize-coverage=trace-cmp)
  endif()

  # Much of the time would go on the same headers.
  if(target MATCHES "_(api|cpu|export|keras|lower|ops|plan|precision|reader|rewrite|serve|tensorflow|tools|vision|writer)$")
    target_precompile_headers(${target} PRIVATE <algorithm> <cmath> <complex> <filesystem> <functional> <map> <memory>
                              <optional> <span> <unordered_map> <variant> <fmt/format.h> <fmt/ranges.h>)
  endif()
  if(target MATCHES "_(onnx_reader|onnx_writer|tensorflow)$")
    target_precompile_headers(${target} PRIVATE <google/protobuf/map_field_inl.h> <google/protobuf/message.h>)
  endif()
endforeach()

# Eigen's decompositions and CLI11 take minutes to optimise with the checks in them.
set_source_files_properties(src/ops/linalg.cc src/cli/arguments.cc TARGET_DIRECTORY thaw_ops thaw_cli
                            PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
