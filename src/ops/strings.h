// Ops on strings of bytes. Where there is a "unit", it is "BYTE" or "UTF8_CHAR".
#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (strings) -> each after the "function": "lower", "upper" or "strip", which know ASCII alone, or
// "decode_base64", "encode_base64" or "encode_padded_base64", in the alphabet for URLs.
extern const OpDef string_map;
// (strings) {unit} -> their int32 lengths.
extern const OpDef string_length;
// (strings, position, length) {unit}, all broadcast. A negative position counts from the end.
extern const OpDef substring;
// (strings, ...) {separator} -> them joined element by element. Each has one shape, or is a scalar.
extern const OpDef string_join;
// (strings, axes) {separator, keep_dims} -> them joined along those axes, the first one innermost.
extern const OpDef reduce_join;
// (strings, ids for their leading axes, count) {separator} -> for each id below the count, the slices that
// have it, joined element by element.
extern const OpDef segment_join;
// (strings[, length]) {dtype, little_endian} -> their bytes as numbers along a new last axis. They must be
// equally long, or are cut or padded with zeros to the length.
extern const OpDef decode_raw;
}  // namespace op

// Where each character of UTF-8 text starts, and then its end.
Ints character_offsets(std::string_view text);

}  // namespace thaw::core
