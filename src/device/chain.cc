#include "device/chain.h"

namespace thaw::core::device {
namespace {

std::string type_name(DType dtype) {
  if (is_integer(dtype)) return fmt::format("{}_t", dtype);
  if (dtype == DType::float32) return "float";
  if (dtype == DType::float64) return "double";
  if (dtype == DType::float16) return "Half";
  if (dtype == DType::bfloat16) return "BrainFloat";
  if (dtype == DType::boolean) return "Truth";
  refuse_dtype(dtype);
}

std::string expression(const Chain::Step& step) {
  if (step.kind == Chain::Step::operand) return fmt::format("widen(x{}.at[lane])", step.index);
  if (step.kind == Chain::Step::number)
    return fmt::format("number<{}>(a, {})", type_name(step.dtype), step.index);
  std::string arguments;
  for (const int argument : step.arguments)
    arguments += fmt::format("{}v{}", arguments.empty() ? "" : ", ", argument);
  return fmt::format("{}({})", step.function, arguments);
}

}  // namespace

std::string write_source(const Chain& chain) {
  std::string reads, steps;
  for (size_t i = 0; i < chain.steps.size(); ++i) {
    const Chain::Step& step = chain.steps[i];
    if (step.kind == Chain::Step::operand) {
      reads += fmt::format("  const auto x{0} = read<{1}, {2}>(a, {0}, index);\n", step.index,
                           type_name(step.dtype), chain.lanes);
    }
    steps += fmt::format("    const auto v{} = {};\n", i, expression(step));
  }
  if (chain.fault) steps += fmt::format("    if (v{}) flag_fault(a);\n", *chain.fault);
  return fmt::format(R"(THAW_BODY void body(uint32_t index, const Arguments& a) {{
{0}  Pack<{1}, {2}> y;
  THAW_UNROLL
  for (int lane = 0; lane < {2}; ++lane) {{
{3}    y.at[lane] = narrow<{1}>(v{4});
  }}
  write(a, index, y);
}}
)",
                     reads, type_name(chain.result), chain.lanes, steps, chain.steps.size() - 1);
}

}  // namespace thaw::core::device
