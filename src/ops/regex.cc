#include "ops/regex.h"

#include <re2/re2.h>

#include <map>

#include "base/text.h"
#include "ops/rows.h"
#include "ops/tokens.h"

namespace thaw::core {
namespace {

// Compiling costs far more than matching a short string, so each thread keeps the patterns that it has seen.
std::shared_ptr<const RE2> compiled(const std::string& pattern) {
  constexpr size_t kMostKept = 64;
  thread_local std::map<std::string, std::shared_ptr<const RE2>> kept;
  if (const auto found = kept.find(pattern); found != kept.end()) return found->second;
  const auto regex = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!regex->ok()) fail("{} is not a regular expression: {}", quote(pattern), printable(regex->error()));
  if (kept.size() == kMostKept) kept.clear();
  return kept[pattern] = regex;
}

void require_patterns(Infer& in) {
  require_dtype(in, 0, DType::string);
  in.common_dtype(0, in.count());
  for (int i = 1; i < in.count(); ++i) in.shape(i, 0);
}

void run_match(KernelCall& k) {
  const auto regex = compiled(k[1].item<std::string>());
  std::ranges::transform(k[0].elements<std::string>(), k.output().data<bool>(),
                         [&](const std::string& text) { return RE2::FullMatch(text, *regex); });
}

void run_replace(KernelCall& k) {
  const auto regex = compiled(k[1].item<std::string>());
  const std::string rewrite = k[2].item<std::string>();
  const bool global = k.attrs.flag("global");
  for (std::string& text : k.output_from(0, 0).elements<std::string>()) {
    if (global) {
      RE2::GlobalReplace(&text, *regex, rewrite);
    } else {
      RE2::Replace(&text, *regex, rewrite);
    }
  }
}

// `kept` is null to keep no delimiters.
void split(std::string_view text, const RE2& delimiters, const RE2* kept, TokenSpans& found) {
  const auto add = [&](const char* begin, const char* end) {
    if (end > begin) found.add({begin, end}, begin - text.data(), end - text.data());
  };
  re2::StringPiece rest(text.data(), text.size());
  for (re2::StringPiece delimiter; !rest.empty();) {
    const char* begin = rest.data();
    if (!RE2::FindAndConsume(&rest, delimiters, &delimiter)) break;
    require(rest.data() > begin && delimiter.data(),
            "the pattern of delimiters matches without its group, or matches the empty string");
    add(begin, delimiter.data());
    if (kept && RE2::FullMatch(delimiter, *kept)) add(delimiter.data(), delimiter.data() + delimiter.size());
  }
  add(rest.data(), rest.data() + rest.size());
}

void infer_split(Infer& in) {
  require_patterns(in);
  in.result(DType::string, {kUnknown});
  in.result(DType::int64, {kUnknown});
  in.result(DType::int64, {kUnknown});
  in.result(DType::int64, {splits_count(in.shape(0).size())});
}

void run_split(KernelCall& k) {
  const auto delimiters = compiled(k[1].item<std::string>());
  const std::string& kept_pattern = k[2].item<std::string>();
  const auto kept = kept_pattern.empty() ? nullptr : compiled(kept_pattern);
  TokenSpans found;
  Ints splits = {0};
  for (const std::string& text : k[0].elements<std::string>()) {
    // TensorFlow Text stops at a NUL.
    split(text.c_str(), *delimiters, kept.get(), found);
    splits.push_back(std::ssize(found.tokens));
  }
  k.set_output(0, string_vector(std::move(found.tokens)));
  k.set_output(1, Tensor::of_ints(found.begins));
  k.set_output(2, Tensor::of_ints(found.ends));
  k.set_output(3, Tensor::of_ints(splits));
}

}  // namespace

const OpDef op::regex_match{
    .name = "RegexMatch",
    .operands = {2},
    .infer =
        [](Infer& in) {
          require_patterns(in);
          in.result(DType::boolean, in.shape(0));
        },
    .reference = run_match,
};

const OpDef op::regex_replace{
    .name = "RegexReplace",
    .operands = {3},
    .infer =
        [](Infer& in) {
          require_patterns(in);
          in.result(DType::string, in.shape(0));
        },
    .reference = run_replace,
};

const OpDef op::regex_split{
    .name = "RegexSplit", .operands = {3}, .infer = infer_split, .reference = run_split};

}  // namespace thaw::core
