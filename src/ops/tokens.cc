#include "ops/tokens.h"

#include <numeric>

#include "ops/lookup_table.h"
#include "ops/rows.h"
#include "ops/strings.h"

namespace thaw::core {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr int64_t kMaxNgramWidth = 1 << 16;

void split_at_any(std::string_view text, std::string_view bytes, bool skip_empty, Strings& tokens) {
  if (bytes.empty()) {
    for (const char byte : text) tokens.emplace_back(1, byte);
    return;
  }
  for (size_t first = 0; !text.empty() && first <= text.size();) {
    const size_t last = std::min(text.find_first_of(bytes, first), text.size());
    if (last > first || !skip_empty) tokens.emplace_back(text.substr(first, last - first));
    first = last + 1;
  }
}

void split_at_spaces(std::string_view text, int64_t max_splits, Strings& tokens) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  const auto skip_spaces = [&] {
    text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  };
  skip_spaces();
  while (!text.empty()) {
    tokens.emplace_back(text.substr(0, text.find_first_of(kSpaces)));
    text.remove_prefix(tokens.back().size());
    skip_spaces();
    if (max_splits > 0 && --max_splits == 0) return tokens.push_back(std::string(text));
  }
}

void split_at(std::string_view text, std::string_view separator, int64_t max_splits, Strings& tokens) {
  if (separator.empty() && max_splits != 0) return split_at_spaces(text, max_splits, tokens);
  for (size_t cut = 0; max_splits != 0 && (cut = text.find(separator)) != kNowhere;) {
    tokens.emplace_back(text.substr(0, cut));
    text.remove_prefix(cut + separator.size());
    if (max_splits > 0) --max_splits;
  }
  tokens.emplace_back(text);
}

void infer_split(Infer& in) {
  require_dtype(in, 0, DType::string);
  require_dtype(in, 1, DType::string);
  in.shape(0, 1);
  in.shape(1, 0);
  sparse_results(in, DType::string, 2);
}

void run_split(KernelCall& k) {
  const std::string& separator = k[1].item<std::string>();
  Strings tokens;
  Ints splits = {0};
  for (const std::string& text : k[0].elements<std::string>()) {
    if (k.attrs.flag("any_byte")) {
      split_at_any(text, separator, k.attrs.flag("skip_empty"), tokens);
    } else {
      split_at(text, separator, k.attrs.integer("max_splits"), tokens);
    }
    splits.push_back(std::ssize(tokens));
  }
  set_sparse_matrix(k, splits, string_vector(std::move(tokens)));
}

class Ngrams {
 public:
  explicit Ngrams(const Attrs& attrs)
      : widths_(attrs.ints("widths")),
        separator_(attrs.text("separator")),
        left_pad_(attrs.text("left_pad")),
        right_pad_(attrs.text("right_pad")),
        pad_width_(attrs.integer("pad_width")),
        keep_short_(attrs.flag("keep_short")) {
    require(pad_width_ <= kMaxNgramWidth, "the padding is limited to {} tokens", kMaxNgramWidth);
    for (const int64_t width : widths_)
      require(width > 0 && width <= kMaxNgramWidth, "an n-gram cannot have {} tokens", width);
  }

  void add_row(std::span<const std::string> tokens, Strings& ngrams) const {
    const size_t before = ngrams.size();
    for (const int64_t width : widths_) add_all_of_width(tokens, width, ngrams);
    if (keep_short_ && ngrams.size() == before && !tokens.empty()) {
      require(pad_width_ >= 0, "with no n-gram widths, the width of the padding must be given");
      add_all_of_width(tokens, std::ssize(tokens) + 2 * pad_width_, ngrams);
    }
  }

 private:
  void add_all_of_width(std::span<const std::string> tokens, int64_t width, Strings& ngrams) const {
    const int64_t padding = pad_width_ < 0 ? width - 1 : std::min(pad_width_, width - 1);
    const int64_t count = std::ssize(tokens);
    for (int64_t first = -padding; first + width <= count + padding; ++first) {
      std::string& ngram = ngrams.emplace_back();
      for (int64_t i = first; i < first + width; ++i) {
        if (i > first) ngram += separator_;
        ngram += i < 0 ? left_pad_ : (i < count ? tokens[i] : right_pad_);
      }
    }
  }

  const Ints& widths_;
  const std::string& separator_;
  const std::string& left_pad_;
  const std::string& right_pad_;
  int64_t pad_width_;
  bool keep_short_;
};

void infer_ngrams(Infer& in) {
  require_dtype(in, 0, DType::string);
  require(is_index(in.dtype(1)), "row splits cannot be {}", in.dtype(1));
  in.shape(0, 1);
  in.result(DType::string, {kUnknown});
  in.result(in.dtype(1), in.shape(1, 1));
}

void run_ngrams(KernelCall& k) {
  const Ngrams maker(k.attrs);
  const Ints rows = checked_splits(k[1], k[0].size());
  Strings ngrams;
  Ints splits = {0};
  for (size_t i = 1; i < rows.size(); ++i) {
    // TensorFlow pads an empty row, unless all are empty.
    if (k[0].size() > 0)
      maker.add_row(k[0].elements<std::string>().subspan(rows[i - 1], rows[i] - rows[i - 1]), ngrams);
    splits.push_back(std::ssize(ngrams));
  }
  k.set_output(0, string_vector(std::move(ngrams)));
  k.set_output(1, Tensor::of_ints(splits, k[1].dtype()));
}

class Wordpieces {
 public:
  Wordpieces(const Attrs& attrs, const LookupTable& vocabulary)
      : vocabulary_(vocabulary),
        continuation_(attrs.text("suffix_indicator")),
        unknown_(attrs.text("unknown_token")),
        uses_unknown_(attrs.flag("use_unknown_token")),
        splits_unknown_(attrs.flag("split_unknown_characters")),
        max_word_bytes_(attrs.integer("max_bytes_per_word")),
        max_piece_characters_(attrs.integer("max_chars_per_token")) {}

  void add_word(const std::string& word) {
    const std::string& whole = uses_unknown_ ? unknown_ : word;
    if (std::ssize(word) > max_word_bytes_) return found.add(whole, 0, std::ssize(whole));
    const size_t before = found.tokens.size();
    const Ints offsets = character_offsets(word);
    for (int64_t first = 0; first + 1 < std::ssize(offsets);) {
      const int64_t last = add_longest_piece(word, offsets, first);
      if (last == first) {
        found.truncate(before);
        return found.add(whole, 0, std::ssize(word));
      }
      first = last;
    }
  }

  TokenSpans found;

 private:
  // Gives the character after the piece that starts at `first`: `first` itself if there is none.
  int64_t add_longest_piece(const std::string& word, const Ints& offsets, int64_t first) {
    const std::string prefix = first > 0 ? continuation_ : "";
    const int64_t left = std::ssize(offsets) - 1 - first;
    const int64_t most = max_piece_characters_ > 0 ? std::min(left, max_piece_characters_) : left;
    for (int64_t last = first + most; last > first; --last) {
      std::string piece = prefix + word.substr(offsets[first], offsets[last] - offsets[first]);
      if (vocabulary_.find(Tensor::scalar(piece), absent_).item<int64_t>() == absent_.item<int64_t>()) {
        if (last > first + 1 || !splits_unknown_) continue;
        if (uses_unknown_) piece = prefix + unknown_;
      }
      found.add(piece, offsets[first], offsets[last]);
      return last;
    }
    return first;
  }

  const LookupTable& vocabulary_;
  const Tensor absent_ = Tensor::scalar(int64_t{-1});
  const std::string& continuation_;
  const std::string& unknown_;
  bool uses_unknown_;
  bool splits_unknown_;
  int64_t max_word_bytes_;
  int64_t max_piece_characters_;
};

void infer_wordpiece(Infer& in) {
  require_dtype(in, 0, DType::string);
  require_dtype(in, 1, DType::resource);
  const int64_t words = in.shape(0).size();
  in.result(DType::string, {kUnknown});
  in.result(DType::int64, {in.attrs.flag("row_splits") ? splits_count(words) : words});
  in.result(DType::int64, {kUnknown});
  in.result(DType::int64, {kUnknown});
}

void run_wordpiece(KernelCall& k) {
  Wordpieces pieces(k.attrs, k[1].object<LookupTable>());
  Ints rows = {0};
  for (const std::string& word : k[0].elements<std::string>()) {
    pieces.add_word(word);
    rows.push_back(std::ssize(pieces.found.tokens));
  }
  if (!k.attrs.flag("row_splits")) {
    std::adjacent_difference(rows.begin(), rows.end(), rows.begin());
    rows.erase(rows.begin());
  }
  k.set_output(0, string_vector(std::move(pieces.found.tokens)));
  k.set_output(1, Tensor::of_ints(rows));
  k.set_output(2, Tensor::of_ints(pieces.found.begins));
  k.set_output(3, Tensor::of_ints(pieces.found.ends));
}

}  // namespace

const OpDef op::string_split{
    .name = "StringSplit", .operands = {2}, .infer = infer_split, .reference = run_split};
const OpDef op::string_ngrams{
    .name = "StringNgrams", .operands = {2}, .infer = infer_ngrams, .reference = run_ngrams};
const OpDef op::wordpiece{.name = "Wordpiece",
                          .operands = {2},
                          .infer = infer_wordpiece,
                          .reference = run_wordpiece,
                          .effects = kReadsState};

}  // namespace thaw::core
