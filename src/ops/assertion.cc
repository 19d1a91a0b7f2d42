#include "ops/assertion.h"

#include "base/convert.h"
#include "base/text.h"

namespace thaw::core {
namespace {

constexpr int64_t kMostElementsShown = 100;

std::string element_text(const Tensor& element) {
  const DType dtype = element.dtype();
  if (dtype == DType::string) return printable(element.item<std::string>());
  if (dtype == DType::boolean) return element.item<bool>() ? "true" : "false";
  if (dtype == DType::uint64) return std::to_string(element.item<uint64_t>());
  if (is_integer(dtype)) return std::to_string(element.to_int());
  const auto number = convert(element, DType::complex128).item<Complex128>();
  return fmt::format("{:g}", number.real()) + (is_complex(dtype) ? fmt::format("{:+g}j", number.imag()) : "");
}

std::string summary(const Tensor& tensor, int64_t limit) {
  if (is_object(tensor.dtype())) return std::string(to_string(tensor.dtype()));
  Strings elements;
  for (int64_t i = 0; i < std::min(limit, tensor.size()); ++i) {
    elements.push_back(element_text(tensor.subrange(i, {})));
  }
  return join(elements, " ") + (limit < tensor.size() ? "..." : "");
}

void infer_assertion(Infer& in) {
  require(in.dtype(0) == DType::boolean && compatible(in.shape(0).size(), 1), "a condition cannot be {}{}",
          in.dtype(0), in.shape(0));
}

void run_assertion(KernelCall& k) {
  if (k[0].item<bool>()) return;
  const int64_t summarize = k.attrs.integer("summarize");
  const int64_t limit = summarize < 0 ? kMostElementsShown : std::min(summarize, kMostElementsShown);
  std::string message = printable(k.attrs.text("message"));
  for (int i = 1; i < k.count(); ++i)
    message += fmt::format("{} [{}]", i == 1 ? ":" : "", summary(k[i], limit));
  fail("{}", message);
}

}  // namespace

const OpDef op::assertion{
    .name = "Assert",
    .operands = {1, Arity::kAny},
    .infer = infer_assertion,
    .reference = run_assertion,
    .effects = kMayFail,
};

void assert_that(Val holds, std::string message, const Vals& data, int64_t summarize) {
  if (const Tensor* known = holds.known_value(); known && identical(*known, Tensor::scalar(true))) return;
  Vals operands = data;
  operands.insert(operands.begin(), holds);
  holds.builder().add_all(op::assertion, operands,
                          {{"message", std::move(message)}, {"summarize", summarize}});
}

}  // namespace thaw::core
