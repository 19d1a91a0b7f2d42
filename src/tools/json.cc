#include "tools/json.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "api/settings.h"
#include "base/convert.h"
#include "base/text.h"
#include "codecs/text_file.h"
#include "tools/verify/sides.h"

namespace thaw::core {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& document) {
  return document.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n";
}

// JSON has no numbers for NaN and the infinities.
Json real(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

// The double with the float's shortest digits, so that 0.1 is not printed as 0.10000000149011612.
Json real(float value) {
  char digits[32];
  double shortest = value;
  std::from_chars(digits, std::to_chars(digits, std::end(digits), value).ptr, shortest);
  return real(shortest);
}

std::string in_hex(const std::string& text) {
  const std::span octets(reinterpret_cast<const uint8_t*>(text.data()), text.size());
  return fmt::format("{:02x}", fmt::join(octets, ""));
}

Json bytes(const std::string& text) { return is_utf8(text) ? Json(text) : Json{{"hex", in_hex(text)}}; }

// "file" is always text, so a path that is not has its bytes beside it.
Json of_file(const std::string& path) {
  if (is_utf8(path)) return {{"file", path}};
  return {{"file", printable(path)}, {"file_hex", in_hex(path)}};
}

Json failure(const Failure& failed) {
  Json object = of_file(failed.file);
  object["error"] = failed.message;
  return object;
}

template <typename T>
Json complex_pair(std::complex<T> value) {
  return Json::array({real(value.real()), real(value.imag())});
}

// `tensor` has one of the types that `widened` gives.
Json element(const Tensor& tensor, int64_t i) {
  switch (tensor.dtype()) {
    case DType::float32:
      return real(tensor.data<float>()[i]);
    case DType::float64:
      return real(tensor.data<double>()[i]);
    case DType::complex64:
      return complex_pair(tensor.data<Complex64>()[i]);
    case DType::complex128:
      return complex_pair(tensor.data<Complex128>()[i]);
    case DType::boolean:
      return tensor.data<bool>()[i];
    case DType::uint64:
      return tensor.data<uint64_t>()[i];
    case DType::string:
      return bytes(tensor.data<std::string>()[i]);
    default:
      return tensor.data<int64_t>()[i];
  }
}

Tensor widened(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::float16 || dtype == DType::bfloat16) return convert(tensor, DType::float32);
  return is_integer(dtype) && dtype != DType::uint64 ? convert(tensor, DType::int64) : tensor;
}

// The lists from `axis` inwards, of the elements from `next` on.
Json nested(const Tensor& tensor, int axis, int64_t& next) {
  if (axis == tensor.rank()) return element(tensor, next++);
  Json list = Json::array();
  for (int64_t i = 0; i < tensor.dim(axis); ++i) list.push_back(nested(tensor, axis + 1, next));
  return list;
}

template <typename Items, typename Describe>
Json list_of(const Items& items, const Describe& describe) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(describe(item));
  return list;
}

Json dimensions(const Shape& shape) {
  if (!shape.has_rank()) return nullptr;
  return list_of(shape, [](int64_t dim) { return dim == kUnknown ? Json() : Json(dim); });
}

Json spec(const ArraySpec& described) {
  return {{"name", described.name},
          {"dtype", to_string(described.dtype)},
          {"shape", dimensions(described.shape)}};
}

Json output(const NamedArray& named) {
  Json object = spec({named.name, named.tensor.dtype(), named.tensor.shape()});
  int64_t next = 0;
  // An empty tensor may have any number of empty rows.
  object["values"] = named.tensor.size() == 0 ? Json::array() : nested(widened(named.tensor), 0, next);
  return object;
}

Json scored_class(const ScoredClass& scored) {
  return {{"score", real(scored.score)},
          {"label", scored.label},
          {"name", scored.name.empty() ? Json() : Json(scored.name)}};
}

Json detection(const Detection& found) {
  Json object = {{"box", list_of(found.box, [](float edge) { return real(edge); })}};
  object.update(scored_class({found.label, found.score, found.name}));
  return object;
}

Json result(const Result& described) {
  Json object = described.file.empty() ? Json::object() : of_file(described.file);
  if (described.frame) object["frame"] = *described.frame;
  if (has_outputs_in_json(described)) object["outputs"] = list_of(described.outputs, output);
  if (described.detections) {
    object["detections"] = list_of(*described.detections, detection);
    if (described.detections->empty()) object["best_score"] = real(described.best_score);
  }
  if (described.classes) {
    object["classes"] = list_of(described.classes->best, scored_class);
    object["scores"] = described.classes->are_probabilities ? "probabilities" : "raw";
  }
  return object;
}

Json layer(const LayerProfile& profile, double all_seconds) {
  return {{"sources", profile.sources},
          {"op", profile.op},
          {"kernel", profile.kernel},
          {"input_shapes", list_of(profile.input_shapes, dimensions)},
          {"output_shapes", list_of(profile.output_shapes, dimensions)},
          {"calls", profile.calls},
          {"ms", 1e3 * profile.seconds},
          {"share", profile.seconds / all_seconds},
          {"gflops", profile.flops > 0 ? Json(profile.flops / profile.seconds / 1e9) : Json()},
          {"share_of_peak", profile.flops > 0 ? Json(profile.share_of_peak()) : Json()}};
}

Json with_agreement(Json object, const Agreement& agreement) {
  object["agrees"] = agreement.holds;
  object["error"] = real(agreement.error);
  object["allowed"] = real(agreement.allowed);
  object["description"] = agreement.description;
  return object;
}

Json check(const Check& done) {
  const auto output_check = [](const OutputCheck& each) {
    return each.agreement ? with_agreement(spec(each.output), *each.agreement) : spec(each.output);
  };
  Json first;
  if (done.first) {
    first = with_agreement({{"node", without_index_zero(done.first->mark)},
                            {"step", done.first->step > 0 ? Json(done.first->step) : Json()}},
                           done.first->agreement);
  }
  return {{"file", done.feed.empty() ? Json() : Json(done.feed)},
          {"agrees", done.agrees},
          {"outputs", list_of(done.outputs, output_check)},
          {"inner_tensors", done.inner_tensors},
          {"first_difference", first},
          {"notes", done.notes}};
}

}  // namespace

std::string to_json(const Verification& verification) {
  Json document = {{"agrees", verification.agrees()},
                   {"against", verification.against},
                   {"checks", list_of(verification.checks, check)}};
  if (const std::optional<Explanation>& explanation = verification.preprocessing) {
    const auto mistake = [](const Mistake& each) {
      return Json{{"kind", each.kind}, {"what", each.what}, {"fix", each.fix}};
    };
    document["preprocessing"] = {{"mistakes", list_of(explanation->mistakes, mistake)},
                                 {"notes", explanation->notes}};
  }
  document["compared"] = verification.compared;
  document["not_compared"] = verification.not_compared;
  return dump(document);
}

std::string to_json(const Conversion& conversion) {
  const std::string precision = setting(conversion.settings, "precision");
  const std::optional<double> error = measured_error(conversion.settings);
  return dump({{"file", conversion.differences.empty() ? Json(conversion.output) : Json()},
               {"bytes", conversion.bytes},
               {"checked", conversion.is_checked},
               {"check", conversion.check},
               {"recorded", conversion.is_recorded},
               {"precision", precision.empty() ? "fp32" : precision},
               {"precision_note", setting(conversion.settings, "precision_note")},
               {"error", error ? Json(*error) : Json()},
               {"differences", conversion.differences}});
}

std::string to_json(const Result& one) { return dump(result(one)); }

std::string findings_to_json(const Result& one) {
  Json object = result(one);
  object.erase("outputs");
  return dump(object);
}

std::string to_json(const Failure& one) { return dump(failure(one)); }

std::string to_json(const Results& results) {
  if (!results.is_of_pictures) return to_json(results.results.at(0));
  Json document = {{"results", list_of(results.results, result)}};
  if (!results.failures.empty()) document["errors"] = list_of(results.failures, failure);
  return dump(document);
}

std::string to_json(const Inspection& inspection) {
  const ImportReport& report = inspection.report;
  const Signature& signature = inspection.signature;
  const auto input = [](const ArraySpec& described) {
    Json object = spec(described);
    object["optional"] = described.has_fallback();
    return object;
  };
  const auto typed_if_known = [&](const ArraySpec& described) {
    Json object = spec(described);
    if (!report.unsupported.empty()) object["dtype"] = object["shape"] = nullptr;
    return object;
  };
  const auto unsupported = [](const Unsupported& entry) {
    return Json{{"op", entry.op}, {"reason", entry.reason}, {"nodes", entry.nodes}};
  };
  Json document({{"model", inspection.path},
                 {"format", report.format},
                 {"bytes", report.file_bytes},
                 {"signatures", report.signatures},
                 {"signature", signature.name.empty() ? Json() : Json(signature.name)},
                 {"inputs", list_of(signature.inputs, input)},
                 {"outputs", list_of(signature.outputs, typed_if_known)},
                 {"stateful", inspection.is_stateful},
                 {"detector", inspection.detector.empty() ? Json() : Json(inspection.detector)},
                 {"recipe", inspection.recipe.empty() ? Json() : Json(inspection.recipe)},
                 {"operations", inspection.operation_count()},
                 {"op_counts", report.op_counts},
                 {"repairs", report.repairs},
                 {"unsupported", list_of(report.unsupported, unsupported)}});
  if (const std::optional<PlacementReport>& placement = inspection.placement) {
    document["placement"] = list_of(placement->steps, [](const PlacementReport::Step& step) {
      return Json{{"name", step.name},
                  {"op", step.op},
                  {"device", step.reason.empty() ? "cuda" : "cpu"},
                  {"reason", step.reason.empty() ? Json() : Json(step.reason)}};
    });
    document["copies"] = list_of(placement->copies, [](const PlacementReport::Copy& copy) {
      return Json{{"name", copy.name}, {"type", copy.type}};
    });
  }
  if (const std::optional<Diagram>& diagram = inspection.diagram) {
    document["layers"] = list_of(diagram->layers(), [&](const Diagram::Saved* each) {
      return Json{{"name", each->name},
                  {"op", each->op},
                  {"outputs", each->outputs},
                  {"weights", each->weights},
                  {"runs_as", diagram->runs_as(*each)}};
    });
    const double all_seconds = total_seconds(diagram->profile);
    if (!diagram->profile.empty()) {
      document["profile"] =
          list_of(diagram->profile, [&](const LayerProfile& each) { return layer(each, all_seconds); });
    }
  }
  return dump(document);
}

std::string to_json(const Benchmark& benchmark) {
  Json document = {{"inputs", list_of(benchmark.inputs, spec)},
                   {"device", benchmark.device},
                   {"instruction_set", benchmark.instruction_set},
                   {"threads", benchmark.threads},
                   {"streams", benchmark.streams},
                   {"load_ms", 1e3 * benchmark.load},
                   {"first_run_ms", 1e3 * benchmark.first_run},
                   {"latency_ms",
                    {{"min", 1e3 * benchmark.percentile(0)},
                     {"p50", 1e3 * benchmark.percentile(50)},
                     {"p90", 1e3 * benchmark.percentile(90)},
                     {"p99", 1e3 * benchmark.percentile(99)},
                     {"max", 1e3 * benchmark.percentile(100)},
                     {"mean", 1e3 * benchmark.mean()}}},
                   {"runs", benchmark.latencies.size()},
                   {"runs_per_second", benchmark.runs_per_second},
                   {"peak_memory_bytes", benchmark.peak_bytes}};
  if (benchmark.profile) {
    const double all_seconds = total_seconds(*benchmark.profile);
    document["layers"] =
        list_of(*benchmark.profile, [&](const LayerProfile& each) { return layer(each, all_seconds); });
    if (!benchmark.profile->empty()) document["peak_gflops"] = benchmark.profile->front().peak / 1e9;
  }
  return dump(document);
}

}  // namespace thaw::core
