// Dense layers.
#include "formats/keras/families.h"
#include "ops/matmul.h"

namespace thaw::core::keras {
namespace {

Val dense(Layer& l) {
  const int64_t units = l.config["units output_dim"].integer();
  const Val kernel = l.weight("kernel", {l[0].shape()[-1], units});
  return l.activate(l.add_bias(matmul(l.floats(), kernel), units));
}

constexpr LayerRule kRules[] = {
    {"Dense", [](Layer& l) { return dense(l); }, kKeepsMask},
};

}  // namespace

LayerRules core_layers() { return kRules; }

}  // namespace thaw::core::keras
