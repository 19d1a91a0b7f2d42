#include "cpu/kernels/few_rows.h"

#include "base/parallel.h"

namespace thaw::core::cpu {
namespace {

constexpr int64_t kLeastWorkOfThread = 1 << 16;  // multiplications, or weights if the rows are very few

void multiply_panel(simd::PlainProduct product, const PackedMatrices& b, int64_t panel) {
  const int64_t column = b.first_column(panel);
  product.depth = b.depth();
  product.columns = b.width(panel);
  product.b = {b.panel(0, panel), b.padded_width(panel)};
  product.b_is_padded = true;
  product.c += column;
  if (product.bias) product.bias += column;
  if (product.addend.data) product.addend.data += column;
  simd::multiply_plain(product);
}

}  // namespace

// One share for each thread, so that it finds the same weights in its cache the next time.
void multiply_few_rows(const simd::PlainProduct& product, const PackedMatrices& b, bool goes_backwards) {
  const int64_t panels = b.panel_count();
  const int64_t work = b.matrix_size() * (product.rows + 1) / 2;
  const int64_t shares =
      std::clamp<int64_t>(work / kLeastWorkOfThread, 1, std::min<int64_t>(parallel_threads(), panels));
  parallel_for(shares, [&](int64_t share) {
    const int64_t begin = panels * share / shares;
    const int64_t end = panels * (share + 1) / shares;
    for (int64_t i = begin; i < end; ++i)
      multiply_panel(product, b, goes_backwards ? begin + end - 1 - i : i);
  });
}

}  // namespace thaw::core::cpu
