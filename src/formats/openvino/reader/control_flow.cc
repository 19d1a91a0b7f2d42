// If, Loop and TensorIterator.
#include "formats/openvino/reader/translator.h"
#include "lower/iteration.h"
#include "ops/control.h"

namespace thaw::core::openvino {
namespace {

using N = const Operation&;

// The entries of a port map for the layer's own ports, in their order.
std::vector<pugi::xml_node> links(pugi::xml_node map, const char* side) {
  std::multimap<int64_t, pugi::xml_node> by_port;
  for (const pugi::xml_node link : map.children(side)) {
    if (const int64_t port = integer_attribute(link, "external_port_id"); port >= 0)
      by_port.emplace(port, link);
  }
  std::vector<pugi::xml_node> ordered;
  for (const auto& [port, link] : by_port) ordered.push_back(link);
  return ordered;
}

size_t inner_layer(const Network& body, pugi::xml_node link) { return body.find(link, "internal_layer_id"); }
Val outer_input(N n, pugi::xml_node link) { return n[integer_attribute(link, "external_port_id")]; }

Vals call_branch(N n, const std::string& name) {
  const Network body(n.layer.xml.child((name + "_body").c_str()));
  const pugi::xml_node map = n.layer.xml.child((name + "_port_map").c_str());
  Arguments arguments;
  for (const pugi::xml_node link : links(map, "input"))
    arguments[inner_layer(body, link)] = outer_input(n, link);
  Ports results;
  for (const pugi::xml_node link : links(map, "output"))
    results.push_back(body.result(inner_layer(body, link)));
  return n.call_body(body, arguments, results);
}

Vals branch(N n) {
  if (const Tensor* known = n[0].known_value()) return call_branch(n, known->item<bool>() ? "then" : "else");
  return if_else(
      as_scalar(n[0]), [&] { return call_branch(n, "then"); }, [&] { return call_branch(n, "else"); });
}

// How a tensor is taken apart for the steps, or put together from them.
struct Slicing {
  static bool applies(pugi::xml_node link) { return !link.attribute("axis").empty(); }

  explicit Slicing(pugi::xml_node link) : axis(integer_attribute(link, "axis")) {
    const auto setting = [&](const char* name, int64_t fallback) {
      return link.attribute(name).empty() ? fallback : integer_attribute(link, name);
    };
    const int64_t stride = setting("stride", 1);
    is_backward = stride < 0;
    part = setting("part_size", 1);
    low = setting(is_backward ? "end" : "start", 0);
    high = setting(is_backward ? "start" : "end", -1);
    if (part <= 0 || stride != (is_backward ? -part : part)) refuse("its slices overlap, or leave gaps");
  }

  // Writers differ on whether the end counts.
  void require_whole(Val x) const {
    const int64_t length = x.shape()[axis];
    if (low != 0 || (high != -1 && (length == kUnknown || (high != length && high != length - 1)))) {
      refuse("it goes through only a part of an axis");
    }
  }

  int64_t axis, part, low, high;
  bool is_backward;
};

class LoopReader {
 public:
  explicit LoopReader(N n) : n_(n), body_(n.layer.xml.child("body")), map_(n.layer.xml.child("port_map")) {
    std::map<size_t, Port> sources;
    for (const pugi::xml_node edge : n.layer.xml.child("back_edges").children("edge")) {
      sources[body_.find(edge, "to-layer")] = body_.result(body_.find(edge, "from-layer"));
    }
    for (const pugi::xml_node link : links(map_, "input")) {
      const size_t layer = inner_layer(body_, link);
      if (Slicing::applies(link)) {
        sliced_.push_back({layer, outer_input(n, link), Slicing(link)});
      } else if (sources.contains(layer)) {
        carried_.push_back({sources.at(layer), outer_input(n, link), layer});
      } else {
        invariants_[layer] = outer_input(n, link);
      }
    }
  }

  // `count` and `starts` may be unset.
  Vals run(Val count, Val starts) {
    for (const Sliced& input : sliced_) {
      input.how.require_whole(input.whole);
      count = count ? minimum(count, input.count()) : input.count();
    }
    const std::vector<pugi::xml_node> outputs = links(map_, "output");
    require(outputs.size() == n_.layer.outputs.size(), "its port map does not have each of its outputs");
    std::vector<size_t> places;
    for (size_t i = 0; i < outputs.size(); ++i) places.push_back(keep(outputs[i], n_.layer.outputs[i]));
    Vals initial;
    for (const Carried& value : carried_) initial.push_back(value.initial);
    const Iterated done = iterate(n_.builder, count, starts, initial,
                                  [&](Val index, const Vals& now) { return step(index, now); });
    Vals results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      results.push_back(Slicing::applies(outputs[i])
                            ? joined(done.lists[places[i]], done.steps, Slicing(outputs[i]))
                            : done.carried[places[i]]);
    }
    return results;
  }

  bool has_slices() const { return !sliced_.empty(); }

 private:
  struct Sliced {
    Val count() const { return length_of(whole, how.axis) / how.part; }

    size_t layer;
    Val whole;
    Slicing how;
  };
  struct Carried {
    Port next;
    Val initial;
    std::optional<size_t> layer;  // none if only its last value is wanted
  };

  // The output's place among the collected values, or among the carried ones.
  size_t keep(pugi::xml_node link, pugi::xml_node port) {
    const Port source = body_.result(inner_layer(body_, link));
    if (Slicing::applies(link)) {
      collected_.push_back(source);
      return collected_.size() - 1;
    }
    const size_t place = std::ranges::find(carried_, source, &Carried::next) - carried_.begin();
    if (place < carried_.size()) return place;
    Shape shape;
    for (const pugi::xml_node dim : port.children("dim"))
      shape.push_back(std::max<int64_t>(parse_integer(dim.child_value(), "dimension"), 0));
    const Val nothing =
        zeros(n_.indices({shape.begin(), shape.end()}), computed_type(stated_dtype(port, DType::float32)));
    carried_.push_back({source, nothing, {}});
    return place;
  }

  LoopStep step(Val index, const Vals& now) {
    Arguments arguments = invariants_;
    Ports wanted;
    for (size_t i = 0; i < carried_.size(); ++i) {
      if (const std::optional<size_t> layer = carried_[i].layer) arguments[*layer] = now[i];
      wanted.push_back(carried_[i].next);
    }
    for (const Sliced& input : sliced_) {
      const Val first = (input.how.is_backward ? input.count() - 1 - index : index) * input.how.part;
      arguments[input.layer] = gather(input.whole, first + range(n_.index(input.how.part)), input.how.axis);
    }
    if (const pugi::xml_node link = map_.find_child_by_attribute("input", "purpose", "current_iteration")) {
      const size_t layer = inner_layer(body_, link);
      const Type type = stated_type(body_[layer].xml.child("data"));
      arguments[layer] =
          cast(type.shape.rank() == 1 ? expand_dims(index, 0) : index, computed_type(type.dtype));
    }
    wanted.insert(wanted.end(), collected_.begin(), collected_.end());
    const pugi::xml_node condition = map_.find_child_by_attribute("output", "purpose", "execution_condition");
    if (condition) wanted.push_back(body_.result(inner_layer(body_, condition)));
    const Vals results = n_.call_body(body_, arguments, wanted);
    const auto middle = results.begin() + std::ssize(carried_);
    return {condition ? results.back() : Val{},
            {results.begin(), middle},
            {middle, middle + std::ssize(collected_)}};
  }

  static Val joined(Val list, Val steps, const Slicing& how) {
    Val parts = stack_all(list, steps);
    if (how.is_backward) parts = reverse(parts, Ints{0});
    const int axis = Shape::of_rank(known_rank(parts) - 1).normalize_axis(how.axis);
    parts = move_axis(parts, 0, axis);
    const Val dims = dims_of(parts);
    return reshape(parts,
                   concat({slice_axis(dims, 0, 0, axis), stack({length_between(parts, axis, axis + 2)}),
                           slice_axis(dims, 0, axis + 2)},
                          0));
  }

  N n_;
  const Network body_;
  const pugi::xml_node map_;
  Arguments invariants_;
  std::vector<Sliced> sliced_;
  std::vector<Carried> carried_;
  Ports collected_;
};

// A negative count is no limit.
Vals loop(N n) {
  const Val count = n.scalar(0, -1, DType::int64);
  const bool is_endless = count.known_value() && count.known_value()->to_int() < 0;
  return LoopReader(n).run(is_endless ? Val{} : select(less(count, 0), kToEnd, count), n[1]);
}

Vals iterate_tensors(N n) {
  LoopReader reader(n);
  return reader.run(reader.has_slices() ? Val{} : n.index(1), {});
}

constexpr OpRule kRules[] = {
    {"If", [](N n) { return branch(n); }},
    {"Loop", [](N n) { return loop(n); }},
    {"TensorIterator", [](N n) { return iterate_tensors(n); }},
};

}  // namespace

OpRules control_flow_rules() { return kRules; }

}  // namespace thaw::core::openvino
