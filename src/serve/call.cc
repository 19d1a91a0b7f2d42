#include "serve/call.h"

#include <charconv>
#include <cmath>

#include "base/text.h"
#include "codecs/message.h"
#include "codecs/npy.h"
#include "codecs/picture.h"
#include "codecs/text_file.h"
#include "serve/json_calls.h"
#include "tools/json.h"

namespace thaw::core::serve {
namespace {

constexpr size_t kMagicBytes = 8;

// A misspelt option would otherwise give another answer than was asked for.
void require_known_options(const Route& route, const Strings& known) {
  for (const auto& [name, value] : route.query) {
    if (!name.empty() && std::ranges::count(known, name) == 0)
      fail("with this body, the query has no option {}; it takes {}", quote(name), join(known));
  }
}

NamedArrays read_arrays(std::string body, size_t most_bytes) {
  if (is_npy(body)) {
    const auto owner = std::make_shared<const std::string>(std::move(body));
    return {{"", decode_npy(*owner, owner)}};
  }
  return decode_npz(body, most_bytes);
}

Response arrays_response(const NamedArrays& outputs, size_t most_bytes) {
  size_t bytes = 0;
  for (const auto& [name, tensor] : outputs) {
    require(!loses_trailing_nuls(tensor),
            "an .npz would drop the NULs that end the strings of {}; ask for JSON, with the header 'Accept: "
            "application/json'",
            quote(name));
    bytes += tensor.byte_size();
  }
  require(bytes <= most_bytes, "the answer would be more than {} bytes; send less at once", most_bytes);
  return {200, encode_npz(outputs), "application/x-npz"};
}

Call decode_arrays(const Version& version, const Route& route, Request request) {
  require_known_options(route, {"signature_name"});
  const Signature& signature = version.signature(route.parameter("signature_name"));
  const NamedArrays arrays = read_arrays(std::move(request.body), version.options().body_bytes);
  std::vector<Tensor> feeds(signature.inputs.size());
  const bool has_choice = std::ranges::count(signature.inputs, false, &ArraySpec::has_fallback) > 1;
  for (const auto& [name, tensor] : arrays) {
    const bool is_unnamed =
        arrays.size() == 1 && !signature.find_input(name) && (name.empty() || !has_choice);
    signature.add_feed(feeds, is_unnamed ? signature.only_input() : signature.input_index(name), tensor);
  }
  const bool wants_json = lowered(request.header("accept").value_or("")).starts_with("application/json");
  const size_t most_bytes = version.options().buffer_bytes();
  return {&version, &signature, std::move(feeds), [=](const NamedArrays& outputs, float /*best_score*/) {
            return wants_json ? column_response(outputs, most_bytes) : arrays_response(outputs, most_bytes);
          }};
}

std::optional<float> chosen_threshold(const Route& route, const Options& options) {
  const std::string text = route.parameter("threshold");
  if (text.empty()) return options.threshold;
  float value = NAN;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), value).ptr;
  require(end == text.data() + text.size() && !std::isnan(value), "threshold takes a number, not {}",
          quote(text));
  return value;
}

Call decode_picture(const Version& version, const Route& route, std::string body) {
  require_known_options(route, {"signature_name", "threshold", "orientation"});
  const Engine& engine = version.engine();
  const Signature& named = version.signature(route.parameter("signature_name"));
  const Signature& signature = &named == &engine.signature() ? engine.picture_signature() : named;
  const Detector* detector = engine.detector(signature);
  const PictureInput input(signature, detector, detector ? detector->input : signature.only_input(),
                           version.picture_options());
  std::string orientation = lowered(route.parameter("orientation"));
  if (orientation.empty()) orientation = version.picture_options().orientation;
  check_orientation(orientation);
  const std::optional<float> threshold = chosen_threshold(route, version.options());

  const Picture picture(std::move(body), orientation);
  std::vector<Tensor> feeds(signature.inputs.size());
  feeds[input.index()] = input.feed(picture);
  std::optional<PicturePlacement> placement;
  if (detector && detector->gives_boxes()) placement = input.place(picture);
  const auto respond = [=, &version](const NamedArrays& outputs, float best) {
    Result result;
    if (placement) {
      result.best_score = std::max(best, best_score(*detector, outputs));
      result.detections =
          read_detections(*detector, outputs, *placement, threshold.value_or(kDefaultThreshold));
      version.class_names().name(*result.detections, *detector);
    } else {
      result.classes = classify(outputs, threshold.value_or(-INFINITY));
      if (!result.classes) return column_response(outputs, version.options().buffer_bytes());
      version.class_names().name(*result.classes);
    }
    return Response{200, findings_to_json(result)};
  };
  return {&version, &signature, std::move(feeds), respond};
}

}  // namespace

Call decode_call(const Version& version, const Route& route, Request request) {
  decompress(request, version.options().body_bytes);
  const std::string_view body = request.body;
  const bool predicts = route.api == Api::predict;
  if (predicts && (is_npz(body) || is_npy(body))) return decode_arrays(version, route, std::move(request));
  if (predicts && picture_format(body) != PictureFormat::unknown)
    return decode_picture(version, route, std::move(request.body));
  // A form starts with its boundary.
  require(
      !predicts || (is_text(body.substr(0, kMagicBytes)) && !body.starts_with("--")),
      "the body is not JSON in UTF-8, .npz, .npy, JPEG or PNG; post the file's bytes as they are, as with "
      "curl --data-binary @FILE");
  require(route.parameter("signature_name").empty(),
          "with a JSON body, 'signature_name' goes in the body and not in the query");
  return predicts ? decode_predict(version, body) : decode_examples(version, route.api, body);
}

}  // namespace thaw::core::serve
