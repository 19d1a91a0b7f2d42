#pragma once

#include "device/chooser.h"

// The groups of find_device_op, one a file.

namespace thaw::core::device {

DeviceOps chain_ops();
DeviceOps view_ops();
DeviceOps move_ops();
DeviceOps index_ops();
DeviceOps image_ops();
DeviceOps reduction_ops();
DeviceOps box_decoding_ops();
DeviceOps box_ops();
DeviceOps convolution_ops();
DeviceOps product_ops();
DeviceOps attention_ops();
DeviceOps quantize_ops();

}  // namespace thaw::core::device
