// Ops that know Unicode, through ICU.
//
// Invalid text is dealt with as "errors" says: "strict" fails, "ignore" drops it, and "replace" puts the code
// point "replacement" for it. With "replace_controls", decoding treats C0 control characters likewise.
// An "input_encoding" is any of ICU's; an "output_encoding" is "UTF-8", "UTF-16-BE" or "UTF-32-BE".
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (UTF-8 strings) -> each after the "function": "lower", "upper", or the normal form "NFC", "NFD", "NFKC",
// "NFKD" or "NFKC_Casefold".
extern const OpDef unicode_map;
// (strings) {input_encoding, splits_type} -> row splits, int32 code points, the byte at which each starts.
extern const OpDef unicode_decode;
// (code points, row splits) {output_encoding} -> a string for each row.
extern const OpDef unicode_encode;
// (strings) {input_encoding, output_encoding} -> strings.
extern const OpDef unicode_transcode;
// (code points) -> ICU's number for the script of each, or -1.
extern const OpDef unicode_script;
}  // namespace op

}  // namespace thaw::core
