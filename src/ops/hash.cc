#include "ops/hash.h"

#include <farmhash.h>
#include <highwayhash/sip_hash.h>

#include <cstring>

#include "ops/rows.h"
#include "ops/sparse.h"

namespace thaw::core {
namespace {

constexpr uint64_t kMurmurMultiplier = 0xc6a4a7935bd1e995;

uint64_t shift_mix(uint64_t x) { return x ^ (x >> 47); }
uint64_t murmur_add(uint64_t state, uint64_t word) {
  return (state ^ (shift_mix(word * kMurmurMultiplier) * kMurmurMultiplier)) * kMurmurMultiplier;
}
uint64_t murmur_finish(uint64_t state) { return shift_mix(shift_mix(state) * kMurmurMultiplier); }

// MurmurHash64A, with TensorFlow's seed.
uint64_t murmur(std::string_view bytes) {
  uint64_t state = 0xDECAFCAFFE ^ (bytes.size() * kMurmurMultiplier);
  while (!bytes.empty()) {
    uint64_t word = 0;
    const size_t count = bytes.copy(reinterpret_cast<char*>(&word), sizeof word);
    state = count == sizeof word ? murmur_add(state, word) : (state ^ word) * kMurmurMultiplier;
    bytes.remove_prefix(count);
  }
  return murmur_finish(state);
}

uint64_t combine_hashes(uint64_t first, uint64_t second) {
  return murmur_finish(murmur_add(first ^ kMurmurMultiplier, second));
}

uint64_t farmhash(std::string_view bytes) { return util::Fingerprint64(bytes.data(), bytes.size()); }

class Hasher {
 public:
  explicit Hasher(const Attrs& attrs)
      : is_murmur_(attrs.text("function") == "murmur"), is_keyed_(attrs.text("function") == "siphash") {
    if (!is_keyed_) return;
    require(attrs.ints("key").size() == 2, "the key should be two numbers");
    std::ranges::copy(attrs.ints("key"), key_);
  }

  uint64_t operator()(std::string_view bytes) const {
    if (is_keyed_) return highwayhash::SipHash(key_, bytes.data(), bytes.size());
    return is_murmur_ ? murmur(bytes) : farmhash(bytes);
  }

 private:
  bool is_murmur_;
  bool is_keyed_;
  highwayhash::HH_U64 key_[2] = {};
};

void infer_bucket(Infer& in) {
  require_dtype(in, 0, DType::string);
  require(in.attrs.integer("buckets") > 0, "there cannot be {} buckets", in.attrs.integer("buckets"));
  in.result(DType::int64, in.shape(0));
}

void run_bucket(KernelCall& k) {
  const Hasher hash(k.attrs);
  const auto buckets = static_cast<uint64_t>(k.attrs.integer("buckets"));
  std::ranges::transform(k[0].elements<std::string>(), k.output().data<int64_t>(),
                         [&](const std::string& text) { return static_cast<int64_t>(hash(text) % buckets); });
}

void infer_fingerprint(Infer& in) {
  if (is_object(in.dtype(0))) refuse("a {} has no fingerprint", in.dtype(0));
  in.result(DType::uint8, {in.shape(0)[0], sizeof(uint64_t)});
}

// A row of several strings is hashed by way of their own fingerprints.
void run_fingerprint(KernelCall& k) {
  Tensor rows = k[0];
  const int64_t width = rows.shape().slice(1).size();
  const bool is_text = rows.dtype() == DType::string;
  if (is_text) {
    rows = Tensor::allocate(DType::uint64, rows.shape());
    std::ranges::transform(k[0].elements<std::string>(), rows.data<uint64_t>(), farmhash);
  }
  std::byte* result = k.output().bytes();
  for (int64_t i = 0; i < rows.dim(0); ++i) {
    const uint64_t hash =
        is_text && width == 1 ? rows.data<uint64_t>()[i] : farmhash(bytes_of(rows, i * width, width));
    std::memcpy(result + i * sizeof hash, &hash, sizeof hash);
  }
}

struct Column {
  char kind;
  Tensor values;
  Ints splits;
};

// Calls `visit` with the kind of each column, and the numbers of its first operand and of its values.
void for_each_column(const Attrs& attrs, int operands, FunctionRef<void(char, int, int)> visit) {
  int first = 0;
  for (const char kind : attrs.text("columns")) {
    const size_t extra = std::string_view("DRS").find(kind);
    require(extra < 3 && first + static_cast<int>(extra) < operands, "the columns do not match the inputs");
    visit(kind, first, kind == 'S' ? first + 1 : first);
    first += static_cast<int>(extra) + 1;
  }
  require(first == operands, "the columns do not match the inputs");
}

void infer_cross(Infer& in) {
  const std::string& function = in.attrs.text("function");
  for_each_column(in.attrs, in.count(), [&](char kind, int first, int values) {
    require(in.dtype(values) == DType::string || in.dtype(values) == DType::int64,
            "{} features cannot be crossed", in.dtype(values));
    in.shape(values, kind == 'D' ? 2 : 1);
    if (kind == 'S') require(compatible(infer_sparse(in, first).rank, 2), "a sparse column must be a matrix");
    if (kind == 'D' && function == "siphash" && in.dtype(values) == DType::int64)
      refuse("TensorFlow defines no strong hash of a dense integer feature");
  });
  const DType dtype = function == "join" ? DType::string : DType::int64;
  if (!in.attrs.has("splits_type")) return sparse_results(in, dtype, 2);
  in.result(dtype, {kUnknown});
  in.result(splits_type(in.attrs), {kUnknown});
}

Ints column_splits(const KernelCall& k, char kind, int first) {
  if (kind == 'R') return checked_splits(k[first + 1], k[first].size());
  if (kind == 'S') return splits_from_row_ids(SparseTensor(k, first).row_ids(), k[first + 2].to_ints()[0]);
  return uniform_splits(k[first].dim(0), k[first].dim(1));
}

Ints crossed_splits(std::span<const Column> columns) {
  const size_t rows = columns[0].splits.size() - 1;
  for (const Column& column : columns) {
    require(column.splits.size() == rows + 1, "the columns have {} and {} rows", rows,
            column.splits.size() - 1);
  }
  Ints splits(rows + 1);
  for (size_t row = 0; row < rows; ++row) {
    int64_t count = 1;
    for (const Column& column : columns)
      count = Shape{count, column.splits[row + 1] - column.splits[row]}.size();
    splits[row + 1] = Shape{splits[row] + count}.size();  // which checks that it stays small
  }
  return splits;
}

// Calls `emit` for each combination with its place in the result and its index in each column's values.
void for_each_combination(std::span<const Column> columns, const Ints& splits,
                          FunctionRef<void(int64_t, const Ints&)> emit) {
  Ints picks(columns.size());
  for (size_t row = 0; row + 1 < splits.size(); ++row) {
    for (size_t i = 0; i < columns.size(); ++i) picks[i] = columns[i].splits[row];
    for (int64_t place = splits[row]; place < splits[row + 1]; ++place) {
      emit(place, picks);
      for (size_t i = columns.size(); i-- > 0 && ++picks[i] == columns[i].splits[row + 1];)
        picks[i] = columns[i].splits[row];
    }
  }
}

Tensor joined_crosses(std::span<const Column> columns, const Ints& splits, const std::string& separator) {
  Tensor crosses = Tensor::allocate(DType::string, {splits.back()});
  for_each_combination(columns, splits, [&](int64_t place, const Ints& picks) {
    std::string& text = crosses.data<std::string>()[place];
    for (size_t i = 0; i < columns.size(); ++i) {
      const Tensor& values = columns[i].values;
      if (i > 0) text += separator;
      text += values.dtype() == DType::string ? values.data<std::string>()[picks[i]]
                                              : std::to_string(values.data<int64_t>()[picks[i]]);
    }
  });
  return crosses;
}

Tensor hashed_crosses(std::span<const Column> columns, const Ints& splits, const Attrs& attrs) {
  const Hasher hasher(attrs);
  const bool is_seeded = attrs.text("function") == "seeded";
  const auto hash = [&](const Column& column, int64_t i) {
    if (column.values.dtype() == DType::string) return hasher(column.values.data<std::string>()[i]);
    if (is_seeded || column.kind != 'S') return static_cast<uint64_t>(column.values.data<int64_t>()[i]);
    // TensorFlow hashes the low half alone.
    return hasher(bytes_of(column.values, i, 1).substr(0, sizeof(int32_t)));
  };
  require(!is_seeded || attrs.ints("key").size() == 1, "the key should be one number");
  const uint64_t seed = is_seeded ? attrs.ints("key")[0] : 0;
  const int64_t buckets = attrs.integer("buckets");
  const uint64_t modulus = buckets > 0 ? buckets : std::numeric_limits<int64_t>::max();
  Tensor crosses = Tensor::allocate(DType::int64, {splits.back()});
  for_each_combination(columns, splits, [&](int64_t place, const Ints& picks) {
    uint64_t combined = seed;
    for (size_t i = 0; i < columns.size(); ++i) {
      const uint64_t next = hash(columns[i], picks[i]);
      combined = i > 0 || is_seeded ? combine_hashes(combined, next) : next;
    }
    crosses.data<int64_t>()[place] = static_cast<int64_t>(combined % modulus);
  });
  return crosses;
}

void run_cross(KernelCall& k) {
  std::vector<Column> columns;
  for_each_column(k.attrs, k.count(), [&](char kind, int first, int values) {
    columns.push_back({kind, k[values], column_splits(k, kind, first)});
  });
  const Ints splits = crossed_splits(columns);
  Tensor crosses = k.attrs.text("function") == "join"
                       ? joined_crosses(columns, splits, k.attrs.text("separator"))
                       : hashed_crosses(columns, splits, k.attrs);
  if (!k.attrs.has("splits_type")) return set_sparse_matrix(k, splits, std::move(crosses));
  k.set_output(0, std::move(crosses));
  k.set_output(1, Tensor::of_ints(splits, k.output_type(1).dtype));
}

}  // namespace

const OpDef op::hash_bucket{
    .name = "HashBucket", .operands = {1}, .infer = infer_bucket, .reference = run_bucket};
const OpDef op::fingerprint{
    .name = "Fingerprint", .operands = {1}, .infer = infer_fingerprint, .reference = run_fingerprint};
const OpDef op::cross{
    .name = "Cross", .operands = {1, Arity::kAny}, .infer = infer_cross, .reference = run_cross};

}  // namespace thaw::core
