#pragma once

#include "ir/builder.h"

namespace thaw::core {

namespace op {
// (the keys that mark an empty and a deleted bucket, for a dense table) -> the session's table "name".
// "kind" is "fixed" (filled once, by an import), "mutable" or "dense" (mutable, and a key has the shape of
// the operands). Also "key_type", "value_type" and "value_shape".
extern const OpDef table;
// (table, keys, default) -> the values. The default is one value, or one for each key.
extern const OpDef table_find;
// (table, keys, values) -> nothing. With "replace", the table's entries go first: it is an import.
extern const OpDef table_insert;
// (table, keys) -> nothing.
extern const OpDef table_remove;
// (table) -> the number of entries, an int64.
extern const OpDef table_size;
// (table) -> all keys, of "key_type", and their values, of "value_type", in no particular order.
extern const OpDef table_export;
// (fixed table, the contents of a vocabulary file) -> nothing. Fills the table with an entry from each of the
// first "lines" lines (-1: all). "key_column" and "value_column" count the fields between "delimiter"s; -1 is
// the line's number plus "offset", and -2 the whole line.
extern const OpDef table_read_text;
}  // namespace op

}  // namespace thaw::core
