// Strings, Unicode, regular expressions and hashing, with the tokenisers of TensorFlow Text.
#include "ops/strings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include "base/text.h"
#include "lower/families.h"
#include "ops/hash.h"
#include "ops/number_text.h"
#include "ops/regex.h"
#include "ops/tokens.h"
#include "ops/unicode.h"

namespace thaw::core {
namespace {

using namespace std::string_literals;

Val map(const OpDef& op, Val strings, std::string function) {
  return build(op, {strings}, {{"function", std::move(function)}});
}

Val change_case(Call& c, std::string function) {
  const std::string encoding = c.text("encoding", "");
  require(encoding.empty() || encoding == "utf-8", "the encoding must be '' or 'utf-8', not {}",
          quote(encoding));
  return map(encoding.empty() ? op::string_map : op::unicode_map, c[0], std::move(function));
}

Val text_attr(Call& c, std::string_view name) {
  return c.builder.constant(Tensor::scalar(c.attrs.text(name)));
}

Val as_string(Call& c) {
  const bool scientific = c.flag("scientific", false);
  const bool shortest = c.flag("shortest", false);
  require(!scientific || !shortest, "the notation cannot be both scientific and shortest");
  return c.builder.add(op::as_string, c.inputs,
                       {{"flag", c.text("fill", "")},
                        {"width", c.integer("width", -1)},
                        {"precision", c.integer("precision", -1)},
                        {"style", scientific ? "e"s : (shortest ? "g"s : "f"s)}});
}

Val format(Call& c) {
  Strings pieces = absl::StrSplit(c.text("template", "%s"), c.text("placeholder", "%s"));
  return c.builder.add(op::format_tensors, c.inputs,
                       {{"pieces", std::move(pieces)}, {"edge_items", c.integer("summarize", 3)}});
}

Val replace(Call& c, Val pattern, Val rewrite) {
  return build(op::regex_replace, {c[0], pattern, rewrite}, {{"global", c.flag("replace_global", true)}});
}

Attrs unicode_attrs(const Call& c) {
  return {{"input_encoding", c.text("input_encoding", "")},
          {"output_encoding", c.text("output_encoding", "")},
          {"errors", c.text("errors", "replace")},
          {"replacement", c.integer("replacement_char", 0xFFFD)},
          {"replace_controls", c.flag("replace_control_characters", false)},
          {"splits_type", c.dtype("Tsplits", DType::int64)}};
}

Vals ngrams(Call& c) {
  return c.builder.add_all(op::string_ngrams, c.inputs,
                           {{"widths", c.attrs.ints("ngram_widths")},
                            {"separator", c.attrs.text("separator")},
                            {"left_pad", c.attrs.text("left_pad")},
                            {"right_pad", c.attrs.text("right_pad")},
                            {"pad_width", c.attrs.integer("pad_width")},
                            {"keep_short", c.attrs.flag("preserve_short_sequences")}});
}

Vals wordpiece(Call& c) {
  return c.builder.add_all(op::wordpiece, c.inputs,
                           {{"suffix_indicator", c.attrs.text("suffix_indicator")},
                            {"unknown_token", c.attrs.text("unknown_token")},
                            {"use_unknown_token", c.attrs.flag("use_unknown_token")},
                            {"split_unknown_characters", c.flag("split_unknown_characters", false)},
                            {"max_bytes_per_word", c.attrs.integer("max_bytes_per_word")},
                            {"max_chars_per_token", c.integer("max_chars_per_token", 0)},
                            {"row_splits", c.text("output_row_partition_type", "") == "row_splits"}});
}

Val bucket(Call& c, std::string function) {
  return c.builder.add(op::hash_bucket, c.inputs,
                       {{"function", std::move(function)},
                        {"buckets", c.attrs.integer("num_buckets")},
                        {"key", c.attrs.get_or("key", Ints{})}});
}

// The inputs that each column of a kind has start at `first`, and are `stride` apart.
struct ColumnInputs {
  size_t first;
  size_t stride;
  size_t count;
};

// TensorFlow lists the inputs by their role: ragged values, their splits, sparse indices, values and shapes,
// and dense matrices. The IR lists them column by column, in the order of `kinds`.
Vals cross(Call& c, const std::string& kinds, Attrs attrs) {
  const auto ragged = static_cast<size_t>(std::ranges::count(kinds, 'R'));
  const auto sparse = static_cast<size_t>(std::ranges::count(kinds, 'S'));
  ColumnInputs next[] = {{0, ragged, 2}, {2 * ragged, sparse, 3}, {2 * ragged + 3 * sparse, 0, 1}};
  Vals inputs;
  for (const char kind : kinds) {
    ColumnInputs& column = next[kind == 'R' ? 0 : (kind == 'S' ? 1 : 2)];
    for (size_t i = 0; i < column.count; ++i) inputs.push_back(c[column.first + i * column.stride]);
    ++column.first;
  }
  attrs.set("columns", kinds);
  return c.builder.add_all(op::cross, inputs, std::move(attrs));
}

std::string sparse_then_dense(const Call& c) {
  const auto count = [&](std::string_view types) {
    return c.attrs.get_or(types, std::vector<DType>{}).size();
  };
  return std::string(count("sparse_types"), 'S') + std::string(count("dense_types"), 'D');
}

Attrs joined_or_seeded(const Call& c) {
  return {{"function", c.attrs.flag("hashed_output") ? "seeded"s : "join"s},
          {"separator", "_X_"s},
          {"buckets", c.attrs.integer("num_buckets")},
          {"key", Ints{c.attrs.integer("hash_key")}}};
}

constexpr Lowering kLowerings[] = {
    {"AsString", [](Call& c) { return as_string(c); }},
    {"StringToNumber",
     [](Call& c) {
       return build(op::parse_number, {c[0]}, {{"dtype", c.dtype("out_type", DType::float32)}});
     }},
    {"StringFormat", [](Call& c) { return format(c); }},
    {"StringLower", [](Call& c) { return change_case(c, "lower"); }},
    {"StringUpper", [](Call& c) { return change_case(c, "upper"); }},
    {"StringStrip", [](Call& c) { return map(op::string_map, c[0], "strip"); }},
    {"DecodeBase64", [](Call& c) { return map(op::string_map, c[0], "decode_base64"); }},
    {"EncodeBase64",
     [](Call& c) {
       return map(op::string_map, c[0], c.flag("pad", false) ? "encode_padded_base64" : "encode_base64");
     }},
    {"StringLength",
     [](Call& c) { return build(op::string_length, {c[0]}, {{"unit", c.text("unit", "BYTE")}}); }},
    {"Substr",
     [](Call& c) { return c.builder.add(op::substring, c.inputs, {{"unit", c.text("unit", "BYTE")}}); }},
    {"StringJoin",
     [](Call& c) {
       return c.builder.add(op::string_join, c.inputs, {{"separator", c.text("separator", "")}});
     }},
    {"ReduceJoin",
     [](Call& c) {
       return c.builder.add(
           op::reduce_join, c.inputs,
           {{"separator", c.text("separator", "")}, {"keep_dims", c.flag("keep_dims", false)}});
     }},
    {"UnsortedSegmentJoin",
     [](Call& c) {
       return c.builder.add(op::segment_join, c.inputs, {{"separator", c.text("separator", "")}});
     }},
    {"DecodeRaw DecodePaddedRaw",
     [](Call& c) {
       return c.builder.add(
           op::decode_raw, c.inputs,
           {{"dtype", c.attrs.dtype("out_type")}, {"little_endian", c.flag("little_endian", true)}});
     }},

    {"StringSplit",
     [](Call& c) {
       return c.builder.add_all(op::string_split, c.inputs,
                                {{"any_byte", true}, {"skip_empty", c.flag("skip_empty", true)}});
     }},
    {"StringSplitV2",
     [](Call& c) {
       return c.builder.add_all(op::string_split, c.inputs,
                                {{"any_byte", false}, {"max_splits", c.integer("maxsplit", -1)}});
     }},
    {"StringNGrams", [](Call& c) { return ngrams(c); }},
    {"WordpieceTokenizeWithOffsets", [](Call& c) { return wordpiece(c); }},

    {"RegexFullMatch", [](Call& c) { return c.builder.add(op::regex_match, c.inputs); }},
    {"StaticRegexFullMatch", [](Call& c) { return build(op::regex_match, {c[0], text_attr(c, "pattern")}); }},
    {"RegexReplace", [](Call& c) { return replace(c, c[1], c[2]); }},
    {"StaticRegexReplace",
     [](Call& c) { return replace(c, text_attr(c, "pattern"), text_attr(c, "rewrite")); }},
    {"RegexSplitWithOffsets", [](Call& c) { return c.builder.add_all(op::regex_split, c.inputs); }},

    {"UnicodeDecode",
     [](Call& c) {
       const Vals decoded = c.builder.add_all(op::unicode_decode, c.inputs, unicode_attrs(c));
       return Vals{decoded[0], decoded[1]};
     }},
    {"UnicodeDecodeWithOffsets",
     [](Call& c) { return c.builder.add_all(op::unicode_decode, c.inputs, unicode_attrs(c)); }},
    {"UnicodeEncode", [](Call& c) { return c.builder.add(op::unicode_encode, c.inputs, unicode_attrs(c)); }},
    {"UnicodeTranscode",
     [](Call& c) { return c.builder.add(op::unicode_transcode, c.inputs, unicode_attrs(c)); }},
    {"UnicodeScript", [](Call& c) { return c.builder.add(op::unicode_script, c.inputs); }},
    {"CaseFoldUTF8", [](Call& c) { return map(op::unicode_map, c[0], "NFKC_Casefold"); }},
    {"NormalizeUTF8",
     [](Call& c) {
       return map(op::unicode_map, c[0], absl::AsciiStrToUpper(c.attrs.text("normalization_form")));
     }},

    {"StringToHashBucket", [](Call& c) { return bucket(c, "murmur"); }},
    {"StringToHashBucketFast", [](Call& c) { return bucket(c, "farmhash"); }},
    {"StringToHashBucketStrong", [](Call& c) { return bucket(c, "siphash"); }},
    {"Fingerprint",
     [](Call& c) {
       const std::string& method = c.known(1, "method").item<std::string>();
       require(method == "farmhash64", "{} is not a method of fingerprinting", quote(method));
       return build(op::fingerprint, {c[0]});
     }},
    {"SparseCross SparseFeatureCrossV2",
     [](Call& c) { return cross(c, sparse_then_dense(c), joined_or_seeded(c)); }},
    {"SparseCrossV2",
     [](Call& c) {
       const std::string& separator = c.known(c.count() - 1, "separator").item<std::string>();
       return cross(c, sparse_then_dense(c), {{"function", "join"s}, {"separator", separator}});
     }},
    {"SparseCrossHashed",
     [](Call& c) {
       const bool is_strong = c.known(c.count() - 2, "choice of hash").item<bool>();
       return cross(c, sparse_then_dense(c),
                    {{"function", is_strong ? "siphash"s : "farmhash"s},
                     {"buckets", c.known(c.count() - 3, "number of buckets").to_int()},
                     {"key", c.known(c.count() - 1, "salt").to_ints()}});
     }},
    {"RaggedCross",
     [](Call& c) {
       Attrs attrs = joined_or_seeded(c);
       attrs.set("splits_type", c.attrs.dtype("out_row_splits_type"));
       return cross(c, c.attrs.text("input_order"), std::move(attrs));
     }},
};

}  // namespace

Family string_lowerings() { return kLowerings; }

}  // namespace thaw::core
