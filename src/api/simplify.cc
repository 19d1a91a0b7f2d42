#include "api/simplify.h"

#include "base/denormals.h"
#include "rewrite/rules.h"

namespace thaw::core {

void simplify(Graph& graph) {
  const FlushDenormals flush;  // folding must give what a run would
  rewrite(graph, portable_rules());
}

}  // namespace thaw::core
