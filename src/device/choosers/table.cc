#include <unordered_map>

#include "device/choosers/tables.h"

namespace thaw::core::device {
namespace {

std::unordered_map<const OpDef*, DeviceOps> index_rows() {
  std::unordered_map<const OpDef*, DeviceOps> rows;
  for (const auto table : {
           &chain_ops,
           &view_ops,
           &move_ops,
           &index_ops,
           &image_ops,
           &reduction_ops,
           &box_decoding_ops,
           &box_ops,
           &convolution_ops,
           &product_ops,
           &attention_ops,
           &quantize_ops,
       }) {
    for (const DeviceOp& row : table()) rows[row.op].push_back(row);
  }
  return rows;
}

bool has_plain_operands(const Node& node) {
  return std::ranges::all_of(node.inputs(), [](const Value* input) { return is_plain(input->type.dtype); });
}

}  // namespace

const DeviceOp* find_device_op(const Node& node) {
  static const auto rows = index_rows();
  const auto found = rows.find(&node.op());
  if (found == rows.end()) return nullptr;
  for (const DeviceOp& row : found->second) {
    if (row.takes ? row.takes(node) : has_plain_operands(node)) return &row;
  }
  return nullptr;
}

}  // namespace thaw::core::device
