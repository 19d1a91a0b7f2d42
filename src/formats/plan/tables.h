#pragma once

#include "formats/plan/data.h"
#include "ir/graph.h"

// A big table, such as an embedding, whose checksums are tested only where its rows are gathered.
//
// The reader puts a TableGather in the place of each such Gather. That op holds the table inside an object,
// where no rewrite or other kernel can read it, and leaves the table's Constant unused. Any other use of
// that Constant has it tested whole, at load.

namespace thaw::core::plan {

constexpr size_t kLeastTableBytes = size_t{8} << 20;

extern const OpDef table_gather;  // (indices) {table} -> the rows

std::string_view bytes_of(const Tensor& tensor);

// Whether a node with these attributes picks whole rows of its first operand.
bool gathers_rows(const OpDef& op, const Attrs& attrs);
Attrs table_gather_attrs(const Tensor& table, std::shared_ptr<const Data> data);

// Tests the tables of a graph as it was read, and gives it back its Gathers.
void restore_gathers(Graph& graph);

}  // namespace thaw::core::plan
