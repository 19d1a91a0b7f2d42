// What the runtime-only library has in place of the exporters.

#include "formats/export.h"

namespace thaw::core {

bool is_export_name(const std::string& /*path*/) { return false; }

// NOLINTNEXTLINE(performance-unnecessary-value-param): the exporters take the entry apart
StagedFiles export_model(Entry /*entry*/, State& /*state*/, const std::string& /*path*/,
                         const ExportOptions& /*options*/) {
  refuse("Thaw's runtime-only library writes nothing but plans");
}

Notes read_notes(const std::string& /*path*/) { return {}; }

}  // namespace thaw::core
