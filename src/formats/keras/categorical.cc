// Preprocessing layers that turn numbers and text into categories.
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "formats/keras/arrays.h"
#include "formats/keras/families.h"
#include "ops/assertion.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/join.h"
#include "ops/layout.h"
#include "ops/order.h"
#include "ops/pad.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/scatter.h"
#include "ops/segment.h"
#include "ops/shape.h"
#include "ops/slice.h"

namespace thaw::core::keras {
namespace {

using namespace std::string_literals;

// A category that no encoding counts.
constexpr int64_t kNoCategory = std::numeric_limits<int32_t>::max();

std::string output_mode(const Layer& l) {
  if (l.config["sparse"].flag(false) || l.config["ragged"].flag(false))
    refuse("a sparse or ragged output is not supported");
  const std::string mode = l.config["output_mode"].text("int");
  return mode == "binary" ? "multi_hot" : (mode == "tf-idf" ? "tf_idf" : mode);
}

// The type that the config names, which for these layers may be an integer.
DType declared_dtype(const Layer& l, DType fallback) {
  const Config policy = l.config["dtype"];
  const Config name = policy.is_object() ? policy["config"]["name"] : policy;
  return !name ? fallback : (name.text().find("int") == std::string::npos ? l.dtype : name.dtype());
}

Val encode(Val categories, std::string_view mode, int64_t depth, DType dtype, Val weights = {}) {
  if (mode == "int") return cast(categories, dtype);
  require(depth > 0 && depth < kNoCategory, "it cannot encode {} categories", depth);
  Builder& builder = categories.builder();
  categories = cast(categories, DType::int64);
  const int rank = known_rank(categories);
  const auto spread = [&](Val x) {
    return one_hot(x, builder.number(double(depth), DType::int32), builder.number(1, dtype),
                   builder.number(0, dtype));
  };
  if (mode == "one_hot")
    return spread(rank > 1 && categories.shape()[-1] == 1 ? squeeze(categories, {-1}) : categories);
  require(mode == "multi_hot" || mode == "count", "{} is not an output mode", quote(mode));
  if (rank > 2) {
    const Val each = weights ? spread(categories) * expand_dims(weights, -1) : spread(categories);
    return reduce(mode == "count" ? Reduction::sum : Reduction::max, each, Ints{1});
  }
  if (!weights) weights = builder.constant(Tensor::zeros(dtype, {0}));
  return bincount(rank == 0 ? expand_dims(categories, 0) : categories,
                  builder.number(double(depth), DType::int64), weights, mode == "multi_hot");
}

Val hash_bins(Val x, int64_t bins, const Config& salt) {
  if (x.dtype() != DType::string) x = tensorflow_op("AsString", {cast(x, DType::int64)})[0];
  if (!salt) return tensorflow_op("StringToHashBucketFast", {x}, {{"num_buckets", bins}})[0];
  return tensorflow_op("StringToHashBucketStrong", {x}, {{"num_buckets", bins}, {"key", salt.ints(2, 0)}})[0];
}

// The tokens that have categories of their own. Before them come the mask's, if it has one, and those for
// unknown tokens.
class Vocabulary {
 public:
  explicit Vocabulary(Layer& layer)
      : l_(layer),
        mode_(output_mode(layer)),
        dtype_(layer.type == "IntegerLookup" ? DType::int64 : DType::string),
        unknown_count_(layer.config["num_oov_indices"].integer(1)) {
    require(unknown_count_ >= 0 && unknown_count_ < kNoCategory, "num_oov_indices cannot be {}",
            unknown_count_);
    if (l_.type == "TextVectorization") {
      if (mode_ == "int") mask_ = Tensor::scalar(""s);
      unknown_ = Tensor::scalar("[UNK]"s);
    } else {
      if (const Config mask = l_.config["mask_token"]) mask_ = mask.tensor(dtype_);
      if (const Config unknown = l_.config["oov_token"]) unknown_ = unknown.tensor(dtype_);
    }
    first_unknown_ = mask_ && mode_ == "int" ? 1 : 0;
    tokens_ = read_tokens();
    lists_special_ = starts_with_special(tokens_);
    if (lists_special_) tokens_ = tokens_.subrange(first_token(), {tokens_.size() - first_token()});
  }

  const std::string& mode() const { return mode_; }

  Val categories_of(Val x) const {
    x = cast(x, dtype_);
    Val categories = unknown_count_ > 1 ? unknown_categories(x) : constant(Tensor::scalar(first_unknown_));
    Val is_known = constant(Tensor::scalar(false));
    if (tokens_.size() > 0) {
      const auto [sorted, order] = sorted_tokens();
      const Val found = search_sorted(expand_dims(sorted, 0), reshape(x, {1, -1}), false);
      const Val place = reshape(minimum(found, tokens_.size() - 1), shape_of(x));
      is_known = equal(gather(sorted, place), x);
      categories = select(is_known, gather(order + first_token(), place), categories);
    }
    if (mask_) {
      const Val is_mask = equal(x, constant(mask_));
      categories = select(is_mask, mode_ == "int" ? 0 : kNoCategory, categories);
      is_known = logical_or(is_known, is_mask);
    }
    if (unknown_count_ == 0) {
      assert_that(reduce(Reduction::all, reshape(is_known, {-1}), Ints{0}),
                  "an input is not in the vocabulary, and the layer has no index for unknown tokens");
    }
    return broadcast_to(categories, shape_of(x));
  }

  Val tokens_of(Val categories) const {
    require(bool{unknown_}, "it has no oov_token to give");
    categories = cast(categories, DType::int64);
    const Val place = categories - first_token();
    const Val is_known = logical_and(greater_equal(place, 0), less(place, tokens_.size()));
    const Val all = concat({constant(tokens_), constant(unknown_.reshaped({1}))}, 0);
    const Val tokens = gather(all, select(is_known, place, tokens_.size()));
    return mask_ ? select(equal(categories, 0), constant(mask_), tokens) : tokens;
  }

  Val encoded(Val categories) const {
    if (mode_ == "int") return categories;
    const int64_t depth = l_.config["pad_to_max_tokens"].flag(false) ? l_.config["max_tokens"].integer()
                                                                     : first_token() + tokens_.size();
    if (mode_ != "tf_idf")
      return encode(categories, mode_, depth, l_.origin.major >= 3 ? DType::int64 : DType::float32);
    return encode(categories, "count", depth, DType::float32) * idf_weights(depth);
  }

 private:
  Val constant(const Tensor& value) const { return l_.builder.constant(value); }
  int64_t first_token() const { return first_unknown_ + unknown_count_; }

  // A config may name a file instead of listing the tokens. It is never opened.
  Tensor read_tokens() const {
    const Config listed = l_.config["vocabulary"];
    if (listed && !listed.is_text()) {
      const Tensor tokens = listed.tensor(dtype_);
      return tokens.reshaped({tokens.size()});
    }
    const std::optional<std::string> text = l_.asset("vocabulary.txt");
    require(text.has_value(),
            "its vocabulary is not in the file; save the model as .keras, or pass the "
            "vocabulary to the layer as a list");
    Strings lines = absl::StrSplit(*text, '\n');
    for (std::string& line : lines) {
      if (line.ends_with('\r')) line.pop_back();
    }
    while (!lines.empty() && lines.back().empty()) lines.pop_back();
    if (dtype_ == DType::string) return Tensor::of({std::ssize(lines)}, lines);
    Ints numbers(lines.size());
    for (size_t i = 0; i < lines.size(); ++i)
      require(absl::SimpleAtoi(lines[i], &numbers[i]), "line {} of its vocabulary is not an integer", i + 1);
    return Tensor::of_ints(numbers);
  }

  bool starts_with_special(const Tensor& tokens) const {
    if (tokens.size() < first_token()) return false;
    for (int64_t i = 0; i < first_token(); ++i) {
      const Tensor& special = i < first_unknown_ ? mask_ : unknown_;
      if (!special || !identical(tokens.row(i), special)) return false;
    }
    return true;
  }

  // For a binary search; and where each was.
  std::pair<Val, Val> sorted_tokens() const {
    Ints order(tokens_.size());
    std::iota(order.begin(), order.end(), 0);
    dispatch<int64_t, std::string>(dtype_, [&]<typename T>() {
      std::ranges::sort(order, {}, [tokens = tokens_.data<T>()](int64_t i) -> const T& { return tokens[i]; });
    });
    Tensor sorted = Tensor::allocate(dtype_, tokens_.shape());
    copy_slices(tokens_, order, sorted);
    return {constant(sorted), l_.builder.ints(order, DType::int64)};
  }

  Val unknown_categories(Val x) const {
    const bool is_hashed = dtype_ == DType::string || l_.config["oov_method"].text("") == "farmhash";
    return (is_hashed ? hash_bins(x, unknown_count_, l_.config["salt"]) : floor_mod(x, unknown_count_)) +
           first_unknown_;
  }

  // Unknown tokens weigh as much as the average one, unless the weights list them.
  Val idf_weights(int64_t depth) const {
    if (l_.weights_left() > 0)
      return cast(constant(l_.stored_weight("IDF weights", {depth})), DType::float32);
    require(bool{l_.config["idf_weights"]}, "its IDF weights are not in the file");
    Val weights = constant(l_.config["idf_weights"].tensor(DType::float32));
    if (!lists_special_)
      weights = pad(weights, Ints{first_token(), 0}, reduce(Reduction::mean, weights, Ints{0}));
    return pad(weights, Ints{0, depth - weights.shape()[0]});
  }

  Layer& l_;
  std::string mode_;
  DType dtype_;
  int64_t unknown_count_;
  int64_t first_unknown_ = 0;
  Tensor mask_, unknown_, tokens_;
  bool lists_special_ = false;
};

Val lookup(Layer& l) {
  const Vocabulary vocabulary(l);
  if (l.config["invert"].flag(false)) return vocabulary.tokens_of(l[0]);
  return vocabulary.encoded(vocabulary.categories_of(l[0]));
}

// A setting that is one of Keras's own choices, or null. Anything else is the user's function.
std::string text_setting(const Layer& l, std::string_view name, const Strings& choices) {
  const Config setting = l.config[name];
  if (setting && (!setting.is_text() || std::ranges::count(choices, setting.text()) == 0))
    refuse("its {} is a Python function, which is never run; export the model as a SavedModel", name);
  return setting.text("");
}

Val clean_text(const Layer& l, Val text) {
  const std::string steps =
      text_setting(l, "standardize", {"lower", "strip_punctuation", "lower_and_strip_punctuation"});
  if (steps.starts_with("lower")) text = tensorflow_op("StringLower", {text})[0];
  if (!steps.ends_with("punctuation")) return text;
  return tensorflow_op("StaticRegexReplace", {text}, {{"pattern", "[[:punct:]]"s}, {"rewrite", ""s}})[0];
}

// Rows of different lengths.
struct Rows {
  Val values;
  Val splits;
};

Rows split_text(Val texts, std::string_view unit) {
  Builder& builder = texts.builder();
  if (unit == "character") {
    const Vals decoded = tensorflow_op("UnicodeDecode", {texts}, {{"input_encoding", "UTF-8"s}});
    const Val one_each = range(size_of(decoded[1], DType::int64) + 1);
    return {tensorflow_op("UnicodeEncode", {decoded[1], one_each}, {{"output_encoding", "UTF-8"s}})[0],
            decoded[0]};
  }
  const Vals words = tensorflow_op("StringSplitV2", {texts, builder.constant(Tensor::scalar(""s))});
  const Val rows = expand_dims(index_axis(words[0], 1, 0), 0);
  const Val starts = expand_dims(range(size_of(texts, DType::int64) + 1), 0);
  return {words[1], squeeze(search_sorted(rows, starts, false, DType::int64), {0})};
}

Rows add_ngrams(const Rows& tokens, const Config& setting) {
  constexpr int64_t kWidest = 1000;
  Ints widths = setting.ints();
  if (!setting.is_list()) {
    require(widths[0] > 0 && widths[0] <= kWidest, "its n-grams must have 1 to {} tokens", kWidest);
    widths.resize(widths[0]);
    std::iota(widths.begin(), widths.end(), 1);
  }
  const Vals ngrams = tensorflow_op("StringNGrams", {tokens.values, tokens.splits},
                                    {{"ngram_widths", widths},
                                     {"separator", " "s},
                                     {"left_pad", ""s},
                                     {"right_pad", ""s},
                                     {"pad_width", int64_t{0}},
                                     {"preserve_short_sequences", false}});
  return {ngrams[0], ngrams[1]};
}

// The tokens of each sample, and the dimensions that the samples have.
std::pair<Rows, Val> tokenize(const Layer& l) {
  Val text = clean_text(l, l[0]);
  const std::string unit = text_setting(l, "split", {"whitespace", "character"});
  if (unit.empty()) {
    const Val width = dim(text, -1, DType::int64);
    const Val count = cast(reduce(Reduction::prod, dims(text, 0, -1), Ints{0}), DType::int64);
    return {{reshape(text, {-1}), range(count + 1) * width}, dims(text, 0, -1)};
  }
  if (known_rank(text) > 1) text = squeeze(text, {-1});
  return {split_text(reshape(text, {-1}), unit), shape_of(text)};
}

Val text_vectorization(Layer& l) {
  const Vocabulary vocabulary(l);
  if (vocabulary.mode() == "one_hot") refuse("the output mode one_hot is not supported");
  auto [tokens, samples] = tokenize(l);
  if (l.config["ngrams"]) tokens = add_ngrams(tokens, l.config["ngrams"]);

  const bool is_sequence = vocabulary.mode() == "int";
  const int64_t length = is_sequence ? l.config["output_sequence_length"].integer(-1) : -1;
  const Val padding = l.builder.constant(Tensor::scalar(is_sequence ? 0 : kNoCategory));
  const Val shape = l.builder.ints({-1, length}, DType::int64);
  const Val rows = tensorflow_op("RaggedTensorToTensor",
                                 {shape, vocabulary.categories_of(tokens.values), padding, tokens.splits},
                                 {{"row_partition_types", Strings{"ROW_SPLITS"}}})[0];
  const Val encoded = vocabulary.encoded(ensure_shape(rows, {kUnknown, length}));
  return reshape(encoded, concat({samples, dims(encoded, 1, 2)}, 0));
}

Val discretization(Layer& l) {
  const Config given = l.config["bin_boundaries"];
  require(bool{given}, "it has no bin boundaries; adapt it before saving");
  if (l.weights_left() > 0) l.stored_weight("summary", Shape::unranked());
  const Tensor limits = given.tensor(DType::float32);
  const std::vector<double> boundaries(limits.elements<float>().begin(), limits.elements<float>().end());
  const Val bins = tensorflow_op("Bucketize", {l[0]}, {{"boundaries", boundaries}})[0];
  const std::string mode = output_mode(l);
  if (mode == "int" && l.origin.is_at_least(3, 12)) return bins;
  return encode(bins, mode, limits.size() + 1, declared_dtype(l, DType::int64));
}

Val category_encoding(Layer& l) {
  const Val weights = l.tensor(l.argument(1, "count_weights"));
  return encode(l[0], output_mode(l), l.config["num_tokens max_tokens"].integer(),
                declared_dtype(l, DType::float32), weights ? cast(weights, l.dtype) : weights);
}

Val hashing(Layer& l) {
  if (l.count() != 1) refuse("hashing several inputs together is not supported");
  const int64_t bins = l.config["num_bins"].integer();
  const Config mask = bins > 1 ? l.config["mask_value"] : Config{};
  Val categories = hash_bins(l[0], mask ? bins - 1 : bins, l.config["salt"]);
  if (mask)
    categories = select(equal(l[0], l.builder.constant(mask.tensor(l[0].dtype()))), 0, categories + 1);
  return encode(categories, output_mode(l), bins, declared_dtype(l, DType::int64));
}

Val hashed_crossing(Layer& l) {
  constexpr int64_t kCrossKey = 0xDECAFCAFFE;
  const int64_t bins = l.config["num_bins"].integer();
  Vals columns;
  std::vector<DType> types;
  for (size_t i = 0; i < l.count(); ++i) {
    types.push_back(l[i].dtype() == DType::string ? DType::string : DType::int64);
    columns.push_back(reshape(cast(l[i], types.back()), {-1, 1}));
  }
  const Vals crossed = tensorflow_op(
      "SparseCross", columns,
      {{"dense_types", types}, {"hashed_output", true}, {"num_buckets", bins}, {"hash_key", kCrossKey}});
  const std::string mode = output_mode(l);
  return encode(reshape(crossed[1], shape_of(l[0])), mode, bins, declared_dtype(l, DType::int64));
}

constexpr LayerRule kRules[] = {
    {"Discretization", [](Layer& l) { return discretization(l); }, kAsGiven},
    {"CategoryEncoding", [](Layer& l) { return category_encoding(l); }, kAsGiven},
    {"Hashing", [](Layer& l) { return hashing(l); }, kAsGiven},
    {"HashedCrossing", [](Layer& l) { return hashed_crossing(l); }, kAsGiven},
    {"IntegerLookup StringLookup", [](Layer& l) { return lookup(l); }, kAsGiven},
    {"TextVectorization", [](Layer& l) { return text_vectorization(l); }, kAsGiven},
};

}  // namespace

LayerRules categorical_layers() { return kRules; }

}  // namespace thaw::core::keras
