#include "ir/print.h"

#include <unordered_map>

#include "base/text.h"

namespace thaw::core {
namespace {

constexpr int64_t kMostPrintedElements = 8;

template <typename Range, typename Show>
std::string show_all(const Range& items, const Show& show) {
  Strings parts;
  for (const auto& item : items) parts.push_back(show(item));
  return join(parts);
}

template <typename T>
std::string show(const T& value) {
  return fmt::format("{}", value);
}

std::string show(const std::string& text) { return fmt::format("\"{}\"", printable(text)); }

std::string show(const Tensor& tensor) {
  if (tensor.size() > kMostPrintedElements || !is_plain(tensor.dtype())) return to_string(tensor);
  Strings elements;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    elements.push_back(fmt::format("{:g}", tensor.subrange(i, {}).to_number()));
  }
  return fmt::format("{}({})", tensor, join(elements));
}

template <typename T>
std::string show(const std::vector<T>& list) {
  return fmt::format("[{}]", show_all(list, [](const T& item) { return show(item); }));
}

std::string show_attr(const Attrs::Entry& entry) {
  return entry.first + " = " + std::visit([](const auto& value) { return show(value); }, entry.second);
}

class Printer {
 public:
  void print(const Graph& graph, std::string_view keyword, const std::string& indent) {
    text += fmt::format("{}{}({}) {{\n", indent, keyword, define(graph.parameters()));
    for (const Node& node : graph.nodes()) print(node, indent + "  ");
    text += fmt::format("{0}  yield {1}\n{0}}}\n", indent, refer(graph.results()));
  }

  std::string text;

 private:
  void print(const Node& node, const std::string& indent) {
    text += indent;
    if (!node.outputs().empty()) text += define(node.outputs()) + " = ";
    text += fmt::format("{}({})", node.op().name, refer(node.inputs()));
    if (!node.attrs().entries().empty()) text += " {" + show_all(node.attrs().entries(), show_attr) + "}";
    Strings notes;
    if (!node.sources.empty()) notes.push_back("from " + show_all(node.sources, quote));
    for (const auto& output : node.outputs()) {
      if (!output->marks.empty())
        notes.push_back(name(output.get()) + " is " + show_all(output->marks, quote));
    }
    if (!notes.empty()) text += "  # " + join(notes, "; ");
    text += '\n';
    for (const auto& region : node.regions()) print(*region, "region", indent + "  ");
  }

  std::string name(const Value* value) {
    return fmt::format("%{}", numbers_.try_emplace(value, numbers_.size()).first->second);
  }
  std::string define(const std::vector<std::unique_ptr<Value>>& values) {
    return show_all(values,
                    [&](const auto& value) { return fmt::format("{}: {}", name(value.get()), value->type); });
  }
  std::string refer(const std::vector<Value*>& values) {
    return show_all(values, [&](const Value* value) { return name(value); });
  }

  std::unordered_map<const Value*, size_t> numbers_;
};

}  // namespace

std::string show_attribute(const Attrs::Entry& entry) { return show_attr(entry); }

std::string to_string(const Graph& graph) {
  Printer printer;
  printer.print(graph, "graph", "");
  return std::move(printer.text);
}

}  // namespace thaw::core
