// Convolutions, pooling, resizing and the selection of boxes.
#include "formats/export/ops.h"
#include "formats/onnx/writer/translation.h"
#include "ops/window.h"

namespace thaw::core::onnx {
namespace {

Attrs window_attrs(const Step& s, const Ints& size) {
  const Window window = Window::of(s.attrs);
  Attrs attrs{{"kernel_shape", size}, {"strides", window.strides}};
  if (!s.node.is(exporting::planar_pool)) {
    attrs.set("dilations", window.dilations);
    attrs.set("group", s.attrs.integer("groups"));
  }
  if (window.is_same) {
    attrs.set("auto_pad", std::string("SAME_UPPER"));
  } else {
    Ints pads = window.pads_before;
    pads.insert(pads.end(), window.pads_after.begin(), window.pads_after.end());
    attrs.set("pads", pads);
  }
  return attrs;
}

Attrs filter_attrs(const Step& s) { return window_attrs(s, Ints(s.shape(1).begin() + 2, s.shape(1).end())); }

Ref translate_conv(const Step& s) { return s.emit("Conv", s.operands, filter_attrs(s)); }

Ref translate_conv_transpose(const Step& s) {
  Attrs attrs = filter_attrs(s);
  attrs.set("output_padding", s.attrs.ints("output_padding"));
  return s.emit("ConvTranspose", s.operands, attrs);
}

Ref translate_pool(const Step& s) {
  return s.emit(s.attrs.text("function") == "max" ? "MaxPool" : "AveragePool", {s[0]},
                window_attrs(s, s.attrs.ints("size")));
}

Ref translate_lrn(const Step& s) {
  const int64_t size = 2 * s.attrs.integer("radius") + 1;
  return s.emit("LRN", {s[0]},
                {{"size", size},
                 {"alpha", s.attrs.real("alpha") * static_cast<double>(size)},
                 {"beta", s.attrs.real("beta")},
                 {"bias", s.attrs.real("bias")}});
}

Ref translate_resize(const Step& s) {
  const Shape& shape = s.result().shape;
  Ref sizes = ints(Ints(shape.begin(), shape.end()));
  if (!shape.is_static()) {
    const Ref kept = s.emit("Slice", {s.emit("Shape", {s[0]}, {}, DType::int64), ints({0}), ints({2})});
    sizes = s.emit("Concat", {kept, s.vector(1)}, {{"axis", 0}});
    // ONNX's shape inference rejects sizes of which it does not know the number.
    sizes = s.emit("Reshape", {sizes, ints({4})});
  }
  const Ref none = s.out.opset() >= 13 ? Ref() : Ref(Tensor::zeros(DType::float32, {0}));
  return s.emit("Resize", {s[0], none, none, sizes},
                {{"mode", s.attrs.text("method")},
                 {"coordinate_transformation_mode", s.attrs.text("coordinates")},
                 {"nearest_mode", std::string("floor")}});
}

Ref translate_select_boxes(const Step& s) {
  return s.emit("NonMaxSuppression",
                {s[0], s[1], s.vector(2), s.vector(3, DType::float32), s.vector(4, DType::float32)}, {},
                DType::int64);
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

}  // namespace thaw::core::onnx
