// Convolutions, pooling, resizing and the selection of boxes.
#include <cmath>
#include <limits>

#include "formats/export/ops.h"
#include "formats/openvino/writer/translation.h"
#include "ops/window.h"

namespace thaw::core::openvino {
namespace {

Attrs window_attrs(const Step& s) {
  const Window window = Window::of(s.attrs);
  Attrs attrs{{"strides", window.strides},
              {"pads_begin", window.pads_before},
              {"pads_end", window.pads_after},
              {"auto_pad", word(window.is_same ? "same_upper" : "explicit")}};
  if (!s.node.is(exporting::planar_pool)) attrs.set("dilations", window.dilations);
  return attrs;
}

Ref convolved(const Step& s, Kind whole, Kind grouped, const Attrs& attrs) {
  if (!is_float(s[0].dtype)) refuse("OpenVINO convolves only floats");
  if (!s[1].shape.is_static()) refuse("OpenVINO must know the filter's size; give --shape");
  const int64_t groups = s.attrs.integer("groups");
  const Ref filter =
      groups == 1 ? s[1] : s.reshape(s[1], Shape{groups, s[1].shape[0] / groups} + s[1].shape.slice(1));
  Ref sums = s.finish(groups == 1 ? whole : grouped, {s[0], filter}, attrs);
  if (s.operands.size() < 3) return sums;
  Shape planes(Ints(sums.shape.rank(), 1));
  planes.set(1, s[2].shape[0]);
  return s.map("Add", {sums, s.reshape(s[2], planes)});
}

Ref translate_conv(const Step& s) { return convolved(s, "Convolution", "GroupConvolution", window_attrs(s)); }

Ref translate_conv_transpose(const Step& s) {
  Attrs attrs = window_attrs(s);
  attrs.set("output_padding", s.attrs.ints("output_padding"));
  return convolved(s, "ConvolutionBackpropData", "GroupConvolutionBackpropData", attrs);
}

Ref translate_pool(const Step& s) {
  Attrs attrs = window_attrs(s);
  attrs.set("kernel", s.attrs.ints("size"));
  attrs.set("rounding_type", word("floor"));
  if (s.attrs.text("function") == "max") return s.finish("MaxPool", {s[0]}, attrs);
  attrs.set("exclude-pad", true);
  return s.finish("AvgPool", {s[0]}, attrs);
}

// OpenVINO drops the fraction of a bias, so that is factored out.
Ref translate_lrn(const Step& s) {
  const int64_t size = 2 * s.attrs.integer("radius") + 1;
  const double bias = s.attrs.real("bias"), beta = s.attrs.real("beta");
  const double factor = bias == std::floor(bias) ? 1 : bias;
  if (factor < 0) refuse("its bias is negative");
  Ref scaled = s.finish("LRN", {s[0], ints({1})},
                        {{"size", size},
                         {"alpha", s.attrs.real("alpha") * static_cast<double>(size) / factor},
                         {"beta", beta},
                         {"bias", bias / factor}});
  return factor == 1 ? scaled : s.map("Multiply", {scaled, number(std::pow(factor, -beta), scaled.dtype)});
}

Ref translate_resize(const Step& s) {
  return s.finish({"Interpolate", 11}, {s[0], s.vector(1), ints({2, 3})},
                  {{"mode", word(s.attrs.text("method") == "nearest" ? "nearest" : "linear_onnx")},
                   {"shape_calculation_mode", word("sizes")},
                   {"coordinate_transformation_mode", s.attrs.text("coordinates")},
                   {"nearest_mode", word("floor")},
                   {"antialias", false},
                   {"pads_begin", Ints(4)},
                   {"pads_end", Ints(4)},
                   {"cube_coeff", -0.75}});
}

// OpenVINO drops a box whose overlap reaches the threshold, and TensorFlow only one that passes it.
Ref just_above(const Step& s, const Ref& threshold) {
  using Limits = std::numeric_limits<float>;
  if (threshold.constant) {
    return Tensor::scalar(std::max(std::nextafter(threshold.constant.item<float>(), 2.0F), Limits::min()));
  }
  const Ref raised = s.map("Multiply", {threshold, Tensor::scalar(1 + Limits::epsilon())});
  return s.map("Maximum", {raised, Tensor::scalar(Limits::min())});
}

Ref translate_select_boxes(const Step& s) {
  const Attrs attrs{
      {"box_encoding", word("corner")}, {"sort_result_descending", false}, {"output_type", DType::int64}};
  const Refs kept = s.out.add({"NonMaxSuppression", 9},
                              {s.assure(s[0], s[0].shape.slice(0, 2) + Shape{4}), s[1], s.scalar(2),
                               just_above(s, s.scalar(3)), s.scalar(4)},
                              attrs, {s.result(), {DType::float32, {kUnknown, 3}}, {DType::int64, {1}}});
  // Some devices fill the rest of a table of fixed size with -1.
  return s.finish({"Slice", 8}, {kept[0], ints({0}), kept[2], ints({1}), ints({0})});
}

constexpr Translation kTranslations[] = {
    {&exporting::planar_conv, one<translate_conv>},
    {&exporting::planar_conv_transpose, one<translate_conv_transpose>},
    {&exporting::planar_pool, one<translate_pool>},
    {&exporting::planar_lrn, one<translate_lrn>},
    {&exporting::planar_resize, one<translate_resize>},
    {&exporting::select_boxes, one<translate_select_boxes>},
};

}  // namespace

std::span<const Translation> network_translations() { return kTranslations; }

}  // namespace thaw::core::openvino
