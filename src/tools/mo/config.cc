#include "tools/mo/config.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core::mo {
namespace {

using Json = nlohmann::json;

// Those of the original file that decide which boxes come out.
constexpr std::string_view kUsualSettings =
    R"({"code_type": "caffe.PriorBoxParameter.CORNER", "confidence_threshold": 0.05, "keep_top_k": 300,
        "nms_threshold": 0.5, "top_k": 6000, "variance": [0.2, 0.2, 0.2, 0.2]})";

// The file's list of transformations; empty if there is no such file.
Json read_transformations(const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return Json::array();
  const auto file = MappedFile::open(path);
  if (trimmed(file->bytes()).empty()) return Json::array();
  Json parsed = Json::parse(file->bytes(), nullptr, false);
  require(!parsed.is_discarded(),
          "{} is not JSON; repair it, or name retinanet.json where there is no such file", quote(path));
  return parsed;
}

}  // namespace

void require_retinanet_config(const std::string& path) {
  const Json usual = Json::parse(kUsualSettings);
  const Json transformations = read_transformations(path);
  bool is_for_retinanet = lowered(path.substr(path.find_last_of("/\\") + 1)) == "retinanet.json";
  for (const Json& each : transformations) {
    if (!each.contains("id") || each["id"] != "RetinaNetFilteredDetectionsReplacement") continue;
    is_for_retinanet = true;
    if (!each.contains("custom_attributes")) continue;
    const Json& settings = each["custom_attributes"];
    for (const auto& [name, value] : usual.items()) {
      if (!settings.contains(name) || settings[name] == value) continue;
      refuse(
          "{} changes {} from {}, which is not supported; Thaw keeps the settings of the model itself, so "
          "make the change there and use the usual file",
          quote(path), name, value.dump());
    }
  }
  if (!is_for_retinanet) {
    refuse(
        "of the transformation configs only retinanet.json is supported, not {}; leave it out for the "
        "model's own outputs. For the Object Detection API, `thaw convert --detections table` gives the "
        "table",
        quote(path));
  }
}

}  // namespace thaw::core::mo
