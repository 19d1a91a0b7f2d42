#pragma once

#include <string_view>

namespace thaw::core {

// A flag of tensorflow_model_server that `serve` knows and does not follow.
struct ServingFlag {
  std::string_view name;
  // Why it is refused, unless it is off or empty. Without a reason it only tunes, and is passed over.
  std::string_view refusal;
  // It is on when it stands alone, so the word after it is not its value.
  bool is_switch = false;
};

inline constexpr ServingFlag kServingFlags[] = {
    {"port"},
    {"model_config_file", "start one server for each model, with --model_name and --model_base_path"},
    {"platform_config_file", "leave it out"},
    {"ssl_config_file", "it is for gRPC; for TLS, put a proxy in front"},
    {"grpc_socket_path", "gRPC is not offered; use --rest_api_port"},
    {"rest_api_enable_cors_support", "let a proxy add the CORS headers, and see --allow-host", true},
    {"prefer_tflite_model", "TensorFlow Lite models are not read; serve the SavedModel", true},
    {"use_alts_credentials", "it is for gRPC; see --token-file", true},
    {"allow_version_labels_for_unavailable_models", "", true},
    {"batching_parameters_file"},
    {"enable_grpc_healthcheck_service", "", true},
    {"enable_model_warmup", "", true},
    {"enable_per_model_batching_parameters", "", true},
    {"enable_profiler", "", true},
    {"enable_serialization_as_tensor_content", "", true},
    {"enable_signature_method_name_check", "", true},
    {"flush_filesystem_caches", "", true},
    {"grpc_channel_arguments"},
    {"grpc_max_threads"},
    {"load_retry_interval_micros"},
    {"max_num_load_retries"},
    {"mixed_precision"},
    {"model_config_file_poll_wait_seconds"},
    {"monitoring_config_file"},
    {"num_load_threads"},
    {"num_request_iterations_for_warmup"},
    {"num_tflite_interpreters_per_pool"},
    {"num_tflite_pools"},
    {"num_unload_threads"},
    {"per_process_gpu_memory_fraction"},
    {"remove_unused_fields_from_bundle_metagraph", "", true},
    {"rest_api_num_threads"},
    {"skip_initialize_tpu", "", true},
    {"tensorflow_inter_op_parallelism"},
    {"tensorflow_session_config_file"},
    {"thread_pool_factory_config_file"},
    {"xla_cpu_compilation_enabled", "", true},
};

}  // namespace thaw::core
