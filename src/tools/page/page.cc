#include "tools/page/page.h"

#include "tools/page/data.h"

namespace thaw::core {
namespace {

constexpr std::string_view kPage =
#include "page.html.inc"
    ;
constexpr std::string_view kStyle =
#include "page.css.inc"
    ;
constexpr std::string_view kScript =
#include "layout.js.inc"
#include "scopes.js.inc"
#include "view.js.inc"
// Last, as it starts the page.
#include "page.js.inc"
    ;

}  // namespace

std::string to_html(const Inspection& inspection) {
  if (!inspection.diagram) panic("a page needs a diagram");
  return fmt::format(fmt::runtime(kPage), fmt::arg("style", kStyle), fmt::arg("script", kScript),
                     fmt::arg("data", page_data(inspection, *inspection.diagram)));
}

}  // namespace thaw::core
