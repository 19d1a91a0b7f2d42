#include "vision/names.h"

#include "base/file.h"
#include "base/text.h"
#include "codecs/text_file.h"

namespace thaw::core {
namespace {

bool is_background(std::string_view name) {
  const std::string lower = lowered(name);
  return lower.find("background") != lower.npos || lower == "???" || lower == "unlabeled";
}

}  // namespace

ClassNames::ClassNames(const std::string& path, std::string stored)
    : path_(path.empty() ? "the plan's labels" : path), file_(std::move(stored)) {
  if (path.empty() && file_.empty()) return;
  if (!path.empty()) file_ = MappedFile::open(path)->bytes();
  labels_ = with_context([&] { return printable(path_); }, [&] { return parse_labels(file_); });
}

Labels ClassNames::fitted_to(int64_t classes) const {
  if (!labels_ || classes == kUnknown) return labels_.value_or(Labels());
  return with_context([&] { return printable(path_); }, [&] { return labels_->fitted_to(classes); });
}

void ClassNames::name(Classification& classes) const {
  Labels fitted = fitted_to(classes.class_count);
  for (ScoredClass& scored : classes.best) scored.name = fitted.names[scored.label];
}

void ClassNames::name(std::vector<Detection>& detections, const Detector& detector) const {
  if (!labels_) return;
  Labels fitted = fitted_to(detector.class_count);
  // Most lists leave the background out.
  const bool starts_at_one =
      detector.has_background_class && !fitted.is_numbered && !is_background(fitted.names.begin()->second);
  for (Detection& detection : detections) detection.name = fitted.names[detection.label - starts_at_one];
}

}  // namespace thaw::core
