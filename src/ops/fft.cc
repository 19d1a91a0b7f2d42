#include "ops/fft.h"

#include <unsupported/Eigen/FFT>

#include "base/convert.h"
#include "base/parallel.h"
#include "ops/known.h"

namespace thaw::core {
namespace {

// A transform along one axis: of its first `read` elements, padded to `length`, keeping `kept` results.
struct Pass {
  int64_t read, length, kept;
  bool is_inverse = false;
  bool mirrors = false;  // the padding is the conjugate of what was read, as in the spectrum of real numbers
};

// From complex128 to complex128, neither of them empty.
Tensor transform(const Tensor& x, int axis, const Pass& pass) {
  require(pass.length <= std::numeric_limits<int32_t>::max() / 4, "a transform of length {} is too long",
          pass.length);
  const int64_t inner = size_between(x.shape(), axis + 1, x.rank());
  Shape shape = x.shape();
  shape.set(axis, pass.kept);
  Tensor y = Tensor::allocate(DType::complex128, shape);
  parallel_ranges(y.size() / pass.kept, pass.length * 32, [&](int64_t begin, int64_t end) {
    Eigen::FFT<double> fft;
    std::vector<Complex128> in(pass.length);
    std::vector<Complex128> out(pass.length);
    for (int64_t line = begin; line < end; ++line) {
      const Complex128* from = x.data<Complex128>() + line / inner * x.dim(axis) * inner + line % inner;
      Complex128* to = y.data<Complex128>() + line / inner * pass.kept * inner + line % inner;
      for (int64_t i = 0; i < pass.read; ++i) in[i] = from[i * inner];
      for (int64_t i = pass.read; pass.mirrors && i < pass.length; ++i)
        in[i] = std::conj(in[pass.length - i]);
      if (pass.length == 1) {  // Eigen's transform cannot take it
        out = in;
      } else if (pass.is_inverse) {
        fft.inv(out.data(), in.data(), pass.length);
      } else {
        fft.fwd(out.data(), in.data(), pass.length);
      }
      for (int64_t i = 0; i < pass.kept; ++i) to[i * inner] = out[i];
    }
  });
  return y;
}

int transformed_rank(const Infer& in) {
  const int64_t rank = in.attrs.integer("rank");
  require(rank >= 1 && rank <= 3 && (!in.shape(0).has_rank() || in.shape(0).rank() >= rank),
          "the shape {} cannot be transformed along {} axes", in.shape(0), rank);
  return static_cast<int>(rank);
}

void infer_fft(Infer& in) {
  transformed_rank(in);
  if (!is_complex(in.dtype(0))) refuse_dtype(in.dtype(0));
  in.result(in.dtype(0), in.shape(0));
}

void run_fft(KernelCall& k) {
  Tensor x = convert(k[0], DType::complex128);
  for (auto axis = static_cast<int>(x.rank() - k.attrs.integer("rank")); axis < x.rank() && x.size() > 0;
       ++axis)
    x = transform(x, axis, {x.dim(axis), x.dim(axis), x.dim(axis), k.attrs.flag("inverse")});
  k.set_output(0, convert(x, k[0].dtype()));
}

int64_t frequencies(int64_t length) { return length > 0 ? length / 2 + 1 : length; }

DType real_fft_dtype(DType given, bool is_inverse) {
  if (given == (is_inverse ? DType::complex64 : DType::float32))
    return is_inverse ? DType::float32 : DType::complex64;
  if (given != (is_inverse ? DType::complex128 : DType::float64)) refuse_dtype(given);
  return is_inverse ? DType::float64 : DType::complex128;
}

void infer_real_fft(Infer& in) {
  const int rank = transformed_rank(in);
  const bool is_inverse = in.attrs.flag("inverse");
  const Shape lengths = merge(in.shape_from(1), Shape::of_rank(rank));
  Shape spectrum = lengths;
  spectrum.set(-1, frequencies(lengths[-1]));
  const Shape& needed = is_inverse ? spectrum : lengths;
  for (int axis = -rank; axis < 0; ++axis) {
    require(in.shape(0)[axis] <= 0 || in.shape(0)[axis] >= needed[axis],
            "the input {} is too small for the lengths {}", in.shape(0), lengths);
  }
  in.result(real_fft_dtype(in.dtype(0), is_inverse),
            in.shape(0).slice(0, -rank) + (is_inverse ? lengths : spectrum));
}

void run_real_fft(KernelCall& k) {
  const Type& result = k.output_type();
  if (k[0].size() == 0 || result.shape.size() == 0)
    return k.set_output(0, Tensor::zeros(result.dtype, result.shape));
  const bool is_inverse = k.attrs.flag("inverse");
  const Ints lengths = k[1].to_ints();
  const int64_t length = lengths.back();
  const int last = k[0].rank() - 1;
  Tensor x = convert(k[0], DType::complex128);
  if (!is_inverse) x = transform(x, last, {length, length, frequencies(length)});
  for (int axis = last + 1 - static_cast<int>(lengths.size()); axis < last; ++axis)
    x = transform(x, axis, {result.shape[axis], result.shape[axis], result.shape[axis], is_inverse});
  if (is_inverse) x = transform(x, last, {frequencies(length), length, length, true, true});
  k.set_output(0, convert(x, result.dtype));
}

}  // namespace

const OpDef op::fft{.name = "Fft", .operands = {1}, .infer = infer_fft, .reference = run_fft};
const OpDef op::real_fft{
    .name = "RealFft", .operands = {2}, .infer = infer_real_fft, .reference = run_real_fft};

Tensor real_fft(const Tensor& x, int64_t length) {
  return transform(convert(x, DType::complex128), x.rank() - 1,
                   {std::min(x.dim(-1), length), length, frequencies(length)});
}

}  // namespace thaw::core
