// Chooses the kernel of a convolution that is needed only at some pixels. It is the dense kernel with the
// same weights, less the tiles that it can leave out, so it costs no more when all are needed.
#include "cpu/fused_operands.h"
#include "cpu/kernels/conv.h"
#include "cpu/kernels/winograd.h"
#include "cpu/window_geometry.h"
#include "ops/candidates.h"

namespace thaw::core::cpu {
namespace {

class ConvOnDemand {
 public:
  ConvOnDemand(const Attrs& attrs, const Geometry& geometry, int tile, Workshop& workshop)
      : g_(geometry),
        tile_(tile),
        demand_(Demand::of(attrs)),
        activation_(fused_activation(attrs)),
        workshop_(&workshop) {}

  std::string_view name() const {
    return tile_ == 0 ? "direct" : tile_ == 2 ? "winograd 2x2" : "winograd 4x4";
  }

  void operator()(KernelCall& k) {
    Tensor& map = k.output();
    const std::vector<uint8_t> wanted = demand_.wanted_pixels(k[Demand::kRowsOperand], map.shape());
    if (std::ranges::find(wanted, 1) != wanted.end()) {
      // Not before, as many pictures have no candidate on the coarse levels.
      if (!filter_) pack(k[1], k[2]);
      const float* input = k[0].data<float>();
      const Epilogue epilogue{.bias = k[3].data<float>(), .activation = activation_};
      if (tile_ == 0) {
        direct_conv(g_, input, filter_->front(), epilogue, map.data<float>(), workshop_->scratch);
      } else {
        winograd_conv(g_, tile_, input, filter_->front(), epilogue, map.data<float>(), wanted);
      }
    }
    clear_unwanted_pixels(wanted, map);
  }

 private:
  void pack(const Tensor& weights, const Tensor& scale) {
    filter_ = workshop_->weights.get(weights, scale, name(), tile_ == 0 ? Ints{g_.groups} : Ints{}, [&] {
      return Packed{tile_ == 0 ? pack_conv_filter(g_, weights.data<float>(), scale.data<float>())
                               : pack_winograd_filter(g_, tile_, weights.data<float>(), scale.data<float>())};
    });
  }

  Geometry g_;
  int tile_;  // 0 for the direct convolution
  Demand demand_;
  Activation activation_;
  Workshop* workshop_;
  std::shared_ptr<const Packed> filter_;
};

}  // namespace

Kernel choose_conv_on_demand(const KernelSite& site, Workshop& workshop) {
  const Geometry g = conv_geometry(site.node.attrs(), site[0].shape(), site[1].shape());
  const int tile = choose_winograd_tile(g);
  if (tile == 0 && !suits_direct_conv(g)) return {};
  const ConvOnDemand kernel(site.node.attrs(), g, tile, workshop);
  return {kernel.name(), kernel};
}

}  // namespace thaw::core::cpu
