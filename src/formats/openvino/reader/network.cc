#include "formats/openvino/reader/network.h"

#include <charconv>
#include <map>

#include "base/text.h"

namespace thaw::core::openvino {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kFiller = " \t\r\n[]()";
  text.remove_prefix(std::min(text.find_first_not_of(kFiller), text.size()));
  return text.substr(0, text.find_last_not_of(kFiller) + 1);
}

template <typename Number>
Number parse_number(std::string_view text, std::string_view what) {
  text = trimmed(text);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail("its {} should be a number, not {}", what, quote(text));
  }
  return number;
}

Strings split_names(std::string_view text) {
  Strings names(1);
  for (const char c : text) {
    if (c != ',') {
      names.back() += c;
    } else if (names.back().ends_with('\\')) {
      names.back().back() = c;
    } else {
      names.emplace_back();
    }
  }
  std::erase(names, "");
  return names;
}

}  // namespace

int64_t parse_integer(std::string_view text, std::string_view what) {
  return parse_number<int64_t>(text, what);
}
double parse_real(std::string_view text, std::string_view what) { return parse_number<double>(text, what); }

Strings parse_list(std::string_view text) {
  Strings parts;
  for (text = trimmed(text); !text.empty();) {
    const size_t end = std::min(text.find(','), text.size());
    parts.emplace_back(trimmed(text.substr(0, end)));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

Strings names_of(pugi::xml_node port) { return split_names(port.attribute("names").value()); }
Strings result_names(const Layer& result) {
  return split_names(result.xml.attribute("output_names").value());
}

Network::Network(pugi::xml_node net) {
  std::map<std::pair<size_t, int64_t>, size_t> output_places;
  for (const pugi::xml_node xml : net.child("layers").children("layer")) {
    const size_t place = layers_.size();
    Layer& layer =
        layers_.emplace_back(Layer{xml, xml.attribute("name").value(), xml.attribute("type").value()});
    with_context([&] { return "layer " + quote(layer.name); },
                 [&] {
                   require(by_id_.emplace(integer_attribute(xml, "id"), place).second, "another has its id");
                   for (const pugi::xml_node port : xml.child("output").children("port")) {
                     output_places[{place, integer_attribute(port, "id")}] = layer.outputs.size();
                     layer.outputs.push_back(port);
                   }
                 });
  }
  std::map<std::pair<size_t, int64_t>, Port> sources;
  for (const pugi::xml_node edge : net.child("edges").children("edge")) {
    const size_t from = find(edge, "from-layer"), to = find(edge, "to-layer");
    const auto place = output_places.find({from, integer_attribute(edge, "from-port")});
    if (place == output_places.end()) fail("an edge leaves a port that {} lacks", quote(layers_[from].name));
    if (!sources.emplace(std::pair(to, integer_attribute(edge, "to-port")), Port{from, place->second})
             .second) {
      fail("two edges lead to one port of {}", quote(layers_[to].name));
    }
  }
  for (size_t place = 0; place < layers_.size(); ++place) {
    Layer& layer = layers_[place];
    for (const pugi::xml_node port : layer.xml.child("input").children("port")) {
      const auto source = sources.find({place, integer_attribute(port, "id")});
      if (source == sources.end())
        fail("no edge leads to input {} of {}", layer.inputs.size(), quote(layer.name));
      layer.inputs.push_back(source->second);
    }
  }
}

size_t Network::find(pugi::xml_node referrer, const char* attribute) const {
  const int64_t id = integer_attribute(referrer, attribute);
  require(by_id_.contains(id), "there is no layer with the id {}", id);
  return by_id_.at(id);
}

std::vector<size_t> Network::of_type(std::string_view type) const {
  std::vector<size_t> found;
  for (size_t i = 0; i < layers_.size(); ++i) {
    if (layers_[i].type == type) found.push_back(i);
  }
  return found;
}

Port Network::result(size_t layer) const {
  require(layers_[layer].type == "Result" && layers_[layer].inputs.size() == 1,
          "{} should be a Result with one input", quote(layers_[layer].name));
  return layers_[layer].inputs[0];
}

std::vector<size_t> Network::schedule(const Ports& wanted, const std::set<Port>& given) const {
  enum class Stage : uint8_t { unseen, waiting, placed };
  std::vector<Stage> stages(layers_.size());
  std::vector<size_t> order;
  std::vector<std::pair<size_t, size_t>> path;  // each layer, and how many of its inputs are placed
  const auto visit = [&](Port port) {
    if (given.contains(port) || stages[port.layer] == Stage::placed) return;
    if (stages[port.layer] == Stage::waiting)
      fail("the layer {} depends on itself", quote(layers_[port.layer].name));
    stages[port.layer] = Stage::waiting;
    path.emplace_back(port.layer, 0);
  };
  for (const Port port : wanted) {
    for (visit(port); !path.empty();) {
      const auto [layer, done] = path.back();
      if (done < layers_[layer].inputs.size()) {
        ++path.back().second;
        visit(layers_[layer].inputs[done]);
        continue;
      }
      stages[layer] = Stage::placed;
      order.push_back(layer);
      path.pop_back();
    }
  }
  return order;
}

}  // namespace thaw::core::openvino
