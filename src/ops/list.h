#pragma once

#include "ir/builder.h"

// Lists of tensors of one type. They are values: an op gives a new list, which is the old one changed in
// place when nothing else reads that. A slot may be unwritten, and then reads as zeros.
//
// An "element shape" operand is an integer vector with -1 for an open dimension, or the scalar -1 for an open
// rank. Ops that read elements have the attribute "dtype".

namespace thaw::core {

namespace op {
// (length or -1 for none, element shape, greatest length or -1) -> list, all unwritten. Attributes: "dtype",
// and "grows": whether a write past the end always lengthens it.
extern const OpDef list_new;
extern const OpDef list_length;  // (list) -> int32
extern const OpDef list_shape;   // (list) -> its element shape as declared, of the type "dtype"
extern const OpDef list_resize;  // (list, length) -> list
extern const OpDef list_join;    // (list, list) -> list

// These three have the attribute "grows", for this write alone.
extern const OpDef list_set;      // (list, index, tensor) -> list
extern const OpDef list_scatter;  // (list, tensor[, indices]) -> list with its rows there, or from 0 on
extern const OpDef list_split;    // (list, tensor, lengths) -> list with those runs of rows from 0 on

extern const OpDef list_get;  // (list, element shape, index) -> tensor
extern const OpDef list_pop;  // (list, element shape) -> list, its last tensor
// (list, element shape[, indices]) -> those elements, or all, stacked. Their number is "length", unless -1.
extern const OpDef list_gather;
// (list, element shape, first dimension of each unwritten element) -> the elements joined along their first
// axis, int64 lengths.
extern const OpDef list_concat;
}  // namespace op

// The element shape operand that spells `shape`.
Val element_shape(Builder& builder, const Shape& shape);

Val list_new(DType dtype, Val length, Val element_shape, bool grows = false, Val greatest_length = {});
Val list_length(Val list);
Val list_set(Val list, Val index, Val tensor, bool grows = false);
Val list_push(Val list, Val tensor);
Val list_scatter(Val list, Val tensor, Val indices, bool grows);  // `indices` may be unset
Val list_get(Val list, Val index, DType dtype, Val element_shape);
Val list_gather(Val list, Val indices, DType dtype, Val element_shape);
Val list_stack(Val list, DType dtype, Val element_shape, int64_t length = kUnknown);

}  // namespace thaw::core
