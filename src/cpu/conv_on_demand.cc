// Chooses the kernel of a convolution that is needed only at some pixels. It is the dense kernel with the
// same weights, less the tiles that it can leave out, so it costs no more when all are needed.
#include "cpu/dense_conv.h"
#include "cpu/fused_operands.h"
#include "cpu/window_geometry.h"
#include "ops/candidates.h"

namespace thaw::core::cpu {
namespace {

class ConvOnDemand {
 public:
  ConvOnDemand(const Attrs& attrs, const DenseConv& conv, Workshop& workshop)
      : conv_(conv), demand_(Demand::of(attrs)), activation_(fused_activation(attrs)), workshop_(&workshop) {}

  void operator()(KernelCall& k) {
    Tensor& map = k.output();
    const std::vector<uint8_t> wanted = demand_.wanted_pixels(k[Demand::kRowsOperand], map.shape());
    if (std::ranges::find(wanted, 1) != wanted.end()) {
      // Not before, as many pictures have no candidate on the coarse levels.
      if (!filter_) pack(k[1], k[2]);
      const Epilogue epilogue{.bias = k[3].data<float>(), .activation = activation_};
      conv_.run(k[0].data<float>(), *filter_, epilogue, map.data<float>(), workshop_->scratch, wanted);
    }
    clear_unwanted_pixels(wanted, map);
  }

 private:
  void pack(const Tensor& weights, const Tensor& scale) {
    filter_ = workshop_->weights.get(weights, scale, conv_.name(), conv_.layout(),
                                     [&] { return conv_.pack(weights.data<float>(), scale.data<float>()); });
  }

  DenseConv conv_;
  Demand demand_;
  Activation activation_;
  Workshop* workshop_;
  std::shared_ptr<const Packed> filter_;
};

}  // namespace

Kernel choose_conv_on_demand(const KernelSite& site, Workshop& workshop) {
  const DenseConv conv(conv_geometry(site.node.attrs(), site[0].shape(), site[1].shape()));
  if (!conv.is_possible()) return {};
  return {conv.name(), ConvOnDemand(site.node.attrs(), conv, workshop)};
}

}  // namespace thaw::core::cpu
