#include "ops/diagonal.h"

#include <utility>

#include "ops/known.h"
#include "ops/strided.h"

namespace thaw::core {
namespace {

struct Band {
  explicit Band(const Tensor& ends) {
    require(ends.rank() <= 1 && (ends.size() == 1 || ends.size() == 2),
            "a band is one or two diagonals, not {}", ends);
    const Ints values = ends.to_ints();
    lowest = values.front();
    highest = values.back();
    require(lowest <= highest && std::in_range<int32_t>(lowest) && std::in_range<int32_t>(highest),
            "a band cannot go from diagonal {} up to {}", lowest, highest);
  }

  int64_t count() const { return highest - lowest + 1; }
  // The rows and the columns that lie before its longest diagonal.
  int64_t first_row() const { return std::max<int64_t>(-highest, 0); }
  int64_t first_column() const { return std::max<int64_t>(lowest, 0); }
  int64_t longest(int64_t rows, int64_t columns) const {
    return std::min(rows - first_row(), columns - first_column());
  }

  int64_t lowest;
  int64_t highest;
};

std::optional<Band> known_band(Infer& in, int operand) {
  const Tensor* ends = in.value(operand);
  return ends ? std::optional(Band(*ends)) : std::nullopt;
}

void require_matrices(const Shape& shape) {
  require(!shape.has_rank() || shape.rank() >= 2, "expected matrices, not the shape {}", shape);
}

Shape packed_shape(const Shape& matrices, const std::optional<Band>& band) {
  require_matrices(matrices);
  if (!band) return Shape::unranked();
  const int64_t rows = matrices[-2], columns = matrices[-1];
  Shape shape = matrices.slice(0, -2);
  if (band->count() > 1) shape.push_back(band->count());
  if (rows == kUnknown || columns == kUnknown) return shape + Shape{kUnknown};
  for (const int64_t diagonal : {band->lowest, band->highest}) {
    require(diagonal == 0 || (diagonal > -rows && diagonal < columns), "the shape {} has no diagonal {}",
            matrices, diagonal);
  }
  return shape + Shape{band->longest(rows, columns)};
}

// Gives, for each diagonal, the copy from all the matrices to the packed form.
void for_each_diagonal(const Attrs& attrs, const Shape& matrices, const Band& band,
                       FunctionRef<void(const StridedCopy&)> visit) {
  if (matrices.size() == 0) return;
  const int64_t rows = matrices[-2], columns = matrices[-1];
  const int64_t longest = band.longest(rows, columns);
  const bool upper_right = attrs.flag("upper_right"), lower_right = attrs.flag("lower_right");
  for (int64_t diagonal = band.lowest; diagonal <= band.highest; ++diagonal) {
    const int64_t row = std::max<int64_t>(-diagonal, 0), column = std::max<int64_t>(diagonal, 0);
    const int64_t length = std::min(rows - row, columns - column);
    const int64_t indent = (diagonal > 0 ? upper_right : lower_right) ? longest - length : 0;
    StridedCopy copy(row * columns + column, (band.highest - diagonal) * longest + indent);
    copy.loop(matrices.size() / (rows * columns), rows * columns, band.count() * longest);
    visit(copy.loop(length, columns + 1, 1));
  }
}

void require_padding(const Infer& in, int operand) {
  require(in.dtype(operand) == in.dtype(0), "a {} tensor cannot be padded with {}", in.dtype(0),
          in.dtype(operand));
  in.shape(operand, 0);
}

void infer_pack_band(Infer& in) {
  require_padding(in, 2);
  in.result(in.dtype(0), packed_shape(in.shape(0), known_band(in, 1)));
}

void run_pack_band(KernelCall& k) {
  Tensor& packed = k.output();
  fill_elements(packed, k[2]);
  for_each_diagonal(k.attrs, k[0].shape(), Band(k[1]),
                    [&](const StridedCopy& copy) { copy.run(k[0], packed); });
}

// The dimensions of the matrices that hold `band`, where those asked for may be -1.
Shape matrix_dims(const Band& band, int64_t longest, int64_t rows, int64_t columns) {
  const int64_t least_rows = longest + band.first_row();
  const int64_t least_columns = longest + band.first_column();
  if (rows == -1 && columns == -1) rows = columns = std::max(least_rows, least_columns);
  if (rows == -1) rows = least_rows;
  if (columns == -1) columns = least_columns;
  require(rows >= least_rows && columns >= least_columns && band.longest(rows, columns) == longest,
          "diagonals of length {} do not fit a matrix of {} by {}", longest, rows, columns);
  return {rows, columns};
}

void infer_unpack_band(Infer& in) {
  require_padding(in, 4);
  const Shape& packed = in.shape(0);
  const std::optional<Band> band = known_band(in, 1);
  const std::optional<int64_t> rows = in.integer(2), columns = in.integer(3);
  if (!band) return in.result(in.dtype(0), Shape::unranked());
  const bool is_single = band->count() == 1;
  require(is_single || compatible(packed[-2], band->count()), "the shape {} does not hold {} diagonals",
          packed, band->count());
  const bool is_known = rows && columns && packed[-1] != kUnknown;
  in.result(in.dtype(0),
            packed.slice(0, is_single ? -1 : -2) +
                (is_known ? matrix_dims(*band, packed[-1], *rows, *columns) : Shape::of_rank(2)));
}

void write_band(const KernelCall& k, const Tensor& packed, const Band& band, Tensor& matrices) {
  for_each_diagonal(k.attrs, matrices.shape(), band,
                    [&](const StridedCopy& copy) { copy.inverse().run(packed, matrices); });
}

void run_unpack_band(KernelCall& k) {
  fill_elements(k.output(), k[4]);
  write_band(k, k[0], Band(k[1]), k.output());
}

void infer_set_band(Infer& in) {
  const Shape expected = packed_shape(in.shape(0), known_band(in, 2));
  require(compatible(in.shape(1), expected), "the diagonals should have the shape {}, not {}", expected,
          in.shape(1));
  in.result(in.common_dtype(0, 2), in.shape(0));
}

void run_set_band(KernelCall& k) {
  const Tensor packed = k[1];
  const Band band(k[2]);
  write_band(k, packed, band, k.output_from(0, 0));
}

void infer_keep_band(Infer& in) {
  require_matrices(in.shape(0));
  in.shape(1, 0);
  in.shape(2, 0);
  in.result(in.dtype(0), in.shape(0));
}

void run_keep_band(KernelCall& k) {
  Tensor& result = k.output();
  if (result.size() == 0) return;
  const int64_t rows = result.dim(-2), columns = result.dim(-1);
  const int64_t below = k[1].to_int(), above = k[2].to_int();
  require(below <= rows && above <= columns,
          "the shape {} has no {} diagonals below and {} above the main one", result.shape(), below, above);
  fill_with_zeros(result);
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = below < 0 ? 0 : std::max<int64_t>(row - below, 0);
    const int64_t last = above < 0 ? columns : std::min(row + above + 1, columns);
    StridedCopy copy(row * columns + first, row * columns + first);
    copy.loop(result.size() / (rows * columns), rows * columns, rows * columns);
    copy.loop(last - first, 1, 1).run(k[0], result);
  }
}

Attrs flags_of(BandAlignment alignment) {
  return {{"upper_right", alignment.upper_right}, {"lower_right", alignment.lower_right}};
}

}  // namespace

const OpDef op::pack_band{"PackBand", {3}, infer_pack_band, run_pack_band};
const OpDef op::unpack_band{"UnpackBand", {5}, infer_unpack_band, run_unpack_band};
const OpDef op::set_band{"SetBand", {3}, infer_set_band, run_set_band};
const OpDef op::keep_band{"KeepBand", {3}, infer_keep_band, run_keep_band};

Val pack_band(Val matrices, Val band, Val padding, BandAlignment alignment) {
  return build(op::pack_band, {matrices, band, padding}, flags_of(alignment));
}

Val unpack_band(Val packed, Val band, Val rows, Val columns, Val padding, BandAlignment alignment) {
  return build(op::unpack_band, {packed, band, rows, columns, padding}, flags_of(alignment));
}

Val set_band(Val matrices, Val packed, Val band, BandAlignment alignment) {
  return build(op::set_band, {matrices, packed, band}, flags_of(alignment));
}

Val keep_band(Val matrices, Val below, Val above) { return build(op::keep_band, {matrices, below, above}); }

}  // namespace thaw::core
