#include "lower/equations.h"

#include "base/text.h"
#include "lower/contraction.h"

namespace thaw::core {
namespace {

// The ellipsis, and then in order the letters that come once.
std::string implied_result(const std::string& terms) {
  std::string result;
  std::ranges::copy_if(terms, std::back_inserter(result),
                       [&](char c) { return c != '.' && c != ',' && std::ranges::count(terms, c) == 1; });
  std::ranges::sort(result);
  return (terms.find('.') == std::string::npos ? "" : "...") + result;
}

// The ellipsis if `term` has one, and its letters that are among `needed`, each once.
std::string kept_labels(std::string_view term, std::string_view needed) {
  std::string kept = term.find('.') == std::string::npos ? "" : "...";
  for (const char c : term) {
    if (c != '.' && c != ',' && needed.find(c) != std::string::npos && kept.find(c) == std::string::npos)
      kept += c;
  }
  return kept;
}

}  // namespace

Val general_einsum(std::string equation, Vals operands) {
  constexpr size_t kLongestEquation = 1000;
  std::erase(equation, ' ');
  require(equation.size() <= kLongestEquation &&
              std::ranges::count(equation.substr(0, equation.find('-')), ',') + 1 == std::ssize(operands),
          "{} is not an equation for {} inputs", quote(equation.substr(0, kLongestEquation)),
          operands.size());
  if (equation.find("->") == std::string::npos) equation += "->" + implied_result(equation);
  while (operands.size() > 2) {
    const size_t end = equation.find(',', equation.find(',') + 1);
    const std::string pair = equation.substr(0, end);
    const std::string kept = kept_labels(pair, equation.substr(end));
    operands[1] = einsum(fmt::format("{}->{}", pair, kept), {operands[0], operands[1]});
    operands.erase(operands.begin());
    equation.replace(0, end, kept);
  }
  return einsum(equation, operands);
}

}  // namespace thaw::core
