// What the runtime-only library has in place of the importers.

#include "formats/import.h"

#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "formats/freeze.h"

namespace thaw::core {

Imported import_model(const std::string& path, const ImportOptions& /*options*/) {
  std::error_code absent;
  if (!std::filesystem::is_directory(path, absent)) MappedFile::open(path);  // says why it cannot be read
  refuse(
      "{}: this is not a plan, and Thaw's runtime-only library reads nothing else; convert it first, with "
      "`thaw convert MODEL -o MODEL.thaw`",
      printable(path));
}

Strings write_frozen_graph(const std::string& /*path*/, const ImportOptions& /*options*/, RunModule /*run*/,
                           AtomicFile& /*file*/) {
  refuse("Thaw's runtime-only library writes only plans");
}

}  // namespace thaw::core
