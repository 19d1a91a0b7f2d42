#include "formats/keras/arrays.h"

#include <cmath>

#include "base/text.h"
#include "lower/lowering.h"
#include "ops/elementwise.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {

Val swap_axes(Val x, int64_t a, int64_t b) {
  Ints order = axes_between(0, known_rank(x));
  std::swap(order[x.shape().normalize_axis(a)], order[x.shape().normalize_axis(b)]);
  return transpose(x, order);
}

Val dims(Val x, int64_t first, int64_t last) { return slice_axis(shape_of(x), 0, first, last); }

Val truth(Val x) { return x.dtype() == DType::boolean ? x : not_equal(x, 0); }

Val log_sum_exp(Val x, const Ints& axes, bool keep_dims) {
  const Val largest = reduce(Reduction::max, x, axes, true);
  const Val shift = select(is_finite(largest), largest, 0);
  const Val y = log(reduce(Reduction::sum, exp(x - shift), axes, true)) + shift;
  return keep_dims || axes.empty() ? y : squeeze(y, axes);
}

Val saturating_cast(Val x, DType dtype) {
  if (!is_float(x.dtype()) || !is_integer(dtype))
    refuse("saturating {} to {} is not supported", x.dtype(), dtype);
  const double limit =
      std::ldexp(1, 8 * static_cast<int>(element_size(dtype)) - (is_signed_integer(dtype) ? 1 : 0));
  const double highest = std::nextafter(limit, 0);
  return cast(clamp(cast(x, DType::float64), is_signed_integer(dtype) ? -limit : 0, highest), dtype);
}

Vals tensorflow_op(std::string_view op, const Vals& inputs, const Attrs& attrs) {
  const Lowering* lowering = find_lowering(op);
  if (!lowering) refuse("the TensorFlow op {} is not supported", quote(op));
  require(!inputs.empty(), "it has no inputs");
  const auto no_functions = [&](std::string_view, const Vals&) -> Vals {
    refuse("the TensorFlow op {} calls a function, which a Keras file does not hold", quote(op));
  };
  Call call{inputs[0].builder(), op, op, inputs, attrs, no_functions};
  return lowering->lower(call);
}

void require_inference(const Layer& layer) {
  // From Keras 3.0 to 3.15, `predict` overrides the argument, and files may have it unasked.
  if (layer.origin.major == 3 && !layer.origin.is_at_least(3, 16)) return;
  const Config training = layer.argument(-1, "training");
  if (training.is_flag() && training.flag())
    refuse("it is called with training=True, which makes it random; build the model without that argument");
}

}  // namespace thaw::core::keras
