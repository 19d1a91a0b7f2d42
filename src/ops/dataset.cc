#include "ops/dataset.h"

namespace thaw::core {

const OpDef op::dataset{
    .name = "Dataset",
    .operands = {1, Arity::kAny},
    .infer = [](Infer& in) { in.result(DType::list, {}); },
    .reference = [](KernelCall& k) { k.set_output(0, k[0]); },
};

}  // namespace thaw::core
