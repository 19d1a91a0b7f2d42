#include "ops/unicode.h"

#include <unicode/locid.h>
#include <unicode/normalizer2.h>
#include <unicode/ucnv.h>
#include <unicode/unistr.h>
#include <unicode/uscript.h>

#include "base/text.h"
#include "ops/rows.h"

namespace thaw::core {
namespace {

const icu::Normalizer2& normalizer(const std::string& form) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* found = nullptr;
  if (form == "NFC") found = icu::Normalizer2::getNFCInstance(status);
  if (form == "NFD") found = icu::Normalizer2::getNFDInstance(status);
  if (form == "NFKC") found = icu::Normalizer2::getNFKCInstance(status);
  if (form == "NFKD") found = icu::Normalizer2::getNFKDInstance(status);
  if (form == "NFKC_Casefold") found = icu::Normalizer2::getNFKCCasefoldInstance(status);
  if (!found) fail("{} is not a normal form of Unicode", quote(form));
  return *found;
}

void run_map(KernelCall& k) {
  const std::string& function = k.attrs.text("function");
  std::string* result = k.output().data<std::string>();
  for (const std::string& bytes : k[0].elements<std::string>()) {
    icu::UnicodeString text = icu::UnicodeString::fromUTF8(bytes);
    UErrorCode status = U_ZERO_ERROR;
    if (function == "lower") {
      text.toLower(icu::Locale::getRoot());
    } else if (function == "upper") {
      text.toUpper(icu::Locale::getRoot());
    } else {
      text = normalizer(function).normalize(text, status);
    }
    if (U_FAILURE(status)) panic("ICU could not normalise a string: {}", u_errorName(status));
    text.toUTF8String(*result++);
  }
}

struct ErrorPolicy {
  explicit ErrorPolicy(const Attrs& attrs)
      : is_strict(attrs.text("errors") == "strict"),
        drops(attrs.text("errors") == "ignore"),
        replacement(static_cast<UChar32>(attrs.integer("replacement"))) {
    require(is_strict || drops || attrs.text("errors") == "replace",
            "errors must be 'strict', 'ignore' or 'replace'");
    require(attrs.integer("replacement") >= 0 && attrs.integer("replacement") <= UCHAR_MAX_VALUE,
            "the replacement {} is not a code point", attrs.integer("replacement"));
  }

  bool is_strict;
  bool drops;
  UChar32 replacement;
};

class Decoder {
 public:
  explicit Decoder(const Attrs& attrs) : policy_(attrs), replaces_controls_(attrs.flag("replace_controls")) {
    const std::string& name = attrs.text("input_encoding");
    UErrorCode status = U_ZERO_ERROR;
    // ICU would take a name that it does not know for that of a file.
    if (ucnv_countAliases(name.c_str(), &status) == 0) fail("{} is not a known encoding", quote(name));
    converter_.adoptInstead(ucnv_open(ucnv_getAlias(name.c_str(), 0, &status), &status));
    ucnv_setToUCallBack(converter_.getAlias(), note_error, &is_invalid_, nullptr, nullptr, &status);
    if (U_FAILURE(status)) refuse("the encoding {} is not supported", quote(name));
  }

  // Calls `emit` with each code point and the byte at which it starts.
  void decode(const std::string& bytes, FunctionRef<void(UChar32, int64_t)> emit) {
    const char* end = bytes.data() + bytes.size();
    for (const char* next = bytes.data(); next < end;) {
      const int64_t offset = next - bytes.data();
      UErrorCode status = U_ZERO_ERROR;
      is_invalid_ = false;
      const UChar32 code = ucnv_getNextUChar(converter_.getAlias(), &next, end, &status);
      if (U_FAILURE(status)) next = end;
      require(!is_invalid_ || !policy_.is_strict, "a string is not valid in its encoding at byte {}", offset);
      const bool is_replaced = is_invalid_ || (replaces_controls_ && code < ' ');
      if (!is_replaced || !policy_.drops) emit(is_replaced ? policy_.replacement : code, offset);
    }
  }

 private:
  static void note_error(const void* is_invalid, UConverterToUnicodeArgs* arguments, const char* bytes,
                         int32_t length, UConverterCallbackReason reason, UErrorCode* status) {
    if (reason <= UCNV_IRREGULAR) *static_cast<bool*>(const_cast<void*>(is_invalid)) = true;
    UCNV_TO_U_CALLBACK_SUBSTITUTE(nullptr, arguments, bytes, length, reason, status);
  }

  ErrorPolicy policy_;
  bool replaces_controls_;
  bool is_invalid_ = false;
  icu::LocalUConverterPointer converter_;
};

std::string encoded(const icu::UnicodeString& text, const Attrs& attrs) {
  const std::string& encoding = attrs.text("output_encoding");
  std::string bytes;
  if (encoding == "UTF-8") return text.toUTF8String(bytes);
  if (encoding != "UTF-16-BE" && encoding != "UTF-32-BE")
    fail("text cannot be encoded as {}", quote(encoding));
  const bool is_wide = encoding == "UTF-32-BE";
  for (int32_t i = 0; i < text.length(); i = is_wide ? text.moveIndex32(i, 1) : i + 1) {
    const UChar32 unit = is_wide ? text.char32At(i) : text.charAt(i);
    for (int shift = is_wide ? 24 : 8; shift >= 0; shift -= 8) bytes += static_cast<char>(unit >> shift);
  }
  return bytes;
}

void infer_decode(Infer& in) {
  require_dtype(in, 0, DType::string);
  in.result(splits_type(in.attrs), {splits_count(in.shape(0).size())});
  in.result(DType::int32, {kUnknown});
  in.result(DType::int64, {kUnknown});
}

void run_decode(KernelCall& k) {
  Decoder decoder(k.attrs);
  Ints splits = {0};
  Ints codes;
  Ints offsets;
  for (const std::string& bytes : k[0].elements<std::string>()) {
    decoder.decode(bytes, [&](UChar32 code, int64_t offset) {
      codes.push_back(code);
      offsets.push_back(offset);
    });
    splits.push_back(std::ssize(codes));
  }
  k.set_output(0, Tensor::of_ints(splits, k.output_type(0).dtype));
  k.set_output(1, Tensor::of_ints(codes, DType::int32));
  k.set_output(2, Tensor::of_ints(offsets));
}

void infer_encode(Infer& in) {
  require_dtype(in, 0, DType::int32);
  in.shape(0, 1);
  const int64_t splits = in.shape(1, 1)[0];
  require(splits != 0, "row splits cannot be empty");
  in.result(DType::string, {splits == kUnknown ? kUnknown : splits - 1});
}

void run_encode(KernelCall& k) {
  const ErrorPolicy policy(k.attrs);
  const Ints splits = checked_splits(k[1], k[0].size());
  const std::span<std::string> rows = k.output().elements<std::string>();
  for (size_t i = 0; i < rows.size(); ++i) {
    icu::UnicodeString text;
    for (const UChar32 code : k[0].elements<int32_t>().subspan(splits[i], splits[i + 1] - splits[i])) {
      const bool is_valid = code >= 0 && code <= UCHAR_MAX_VALUE && !U_IS_SURROGATE(code);
      require(is_valid || !policy.is_strict, "{} is not a code point", code);
      if (is_valid || !policy.drops) text.append(is_valid ? code : policy.replacement);
    }
    rows[i] = encoded(text, k.attrs);
  }
}

void run_transcode(KernelCall& k) {
  Decoder decoder(k.attrs);
  std::ranges::transform(k[0].elements<std::string>(), k.output().data<std::string>(),
                         [&](const std::string& bytes) {
                           icu::UnicodeString text;
                           decoder.decode(bytes, [&](UChar32 code, int64_t) { text.append(code); });
                           return encoded(text, k.attrs);
                         });
}

void run_script(KernelCall& k) {
  std::ranges::transform(k[0].elements<int32_t>(), k.output().data<int32_t>(), [](UChar32 code) {
    UErrorCode status = U_ZERO_ERROR;
    return static_cast<int32_t>(uscript_getScript(code, &status));
  });
}

template <DType kType>
void infer_same(Infer& in) {
  require_dtype(in, 0, kType);
  in.result(kType, in.shape(0));
}

}  // namespace

const OpDef op::unicode_map{
    .name = "UnicodeMap", .operands = {1}, .infer = infer_same<DType::string>, .reference = run_map};
const OpDef op::unicode_decode{
    .name = "UnicodeDecode", .operands = {1}, .infer = infer_decode, .reference = run_decode};
const OpDef op::unicode_encode{
    .name = "UnicodeEncode", .operands = {2}, .infer = infer_encode, .reference = run_encode};
const OpDef op::unicode_transcode{.name = "UnicodeTranscode",
                                  .operands = {1},
                                  .infer = infer_same<DType::string>,
                                  .reference = run_transcode};
const OpDef op::unicode_script{
    .name = "UnicodeScript", .operands = {1}, .infer = infer_same<DType::int32>, .reference = run_script};

}  // namespace thaw::core
