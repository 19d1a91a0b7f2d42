#include "formats/openvino/writer/body.h"

#include <fmt/format.h>

#include "base/text.h"
#include "formats/openvino/document.h"
#include "formats/openvino/element_type.h"

namespace thaw::core::openvino {
namespace {

// So that an engine can compute on the mapped file.
constexpr int64_t kAlignment = 64;

std::string spelled(const Shape& shape) {
  Strings dims;
  for (const int64_t dim : shape) dims.push_back(dim == kUnknown ? "?" : std::to_string(dim));
  return join(dims, ",");
}

std::string spelled(const Attr& attr) {
  if (const auto* flag = std::get_if<bool>(&attr)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&attr)) return std::to_string(*integer);
  if (const auto* real = std::get_if<double>(&attr)) return fmt::format("{}", *real);
  if (const auto* dtype = std::get_if<DType>(&attr)) return element_type_of(*dtype).name;
  if (const auto* shape = std::get_if<Shape>(&attr)) return spelled(*shape);
  if (const auto* ints = std::get_if<Ints>(&attr)) return join(*ints, ",");
  return std::get<std::string>(attr);
}

void add_port(pugi::xml_node ports, int64_t id, const Ref& x) {
  pugi::xml_node port = ports.append_child("port");
  port.append_attribute("id") = id;
  port.append_attribute("precision") = element_type_of(x.dtype).precision;
  for (const int64_t dim : x.shape) port.append_child("dim").text() = dim;
}

// Commas separate a tensor's names.
std::string escaped(const std::string& name) {
  std::string text;
  for (const char c : name) text += c == ',' ? std::string("\\,") : std::string(1, c);
  return text;
}

}  // namespace

int64_t Weights::offset_of(const Tensor& constant) {
  const std::string_view bytes(reinterpret_cast<const char*>(constant.bytes()), constant.byte_size());
  if (bytes.empty()) return 0;
  const int64_t alignment = std::ssize(bytes) < kAlignment ? sizeof(int64_t) : kAlignment;
  const auto [place, is_new] = offsets_.emplace(bytes, round_up(size_, alignment));
  if (is_new) {
    owners_.push_back(constant);
    file_.write(std::string(place->second - size_, '\0'));
    file_.write(bytes);
    size_ = place->second + std::ssize(bytes);
  }
  return place->second;
}

void Weights::finish() {
  if (size_ == 0) file_.write(std::string(kAlignment, '\0'));
}

Body::Body(Weights& weights) : weights_(weights) {
  document_.append_child("layers");
  document_.append_child("edges");
}

std::unique_ptr<Body> Body::inner() const {
  auto body = std::make_unique<Body>(weights_);
  body->stem = stem;
  return body;
}

Refs Body::add(Kind kind, const Refs& operands, const Attrs& attrs, const std::vector<Type>& results) {
  Refs sources;
  for (const Ref& operand : operands) sources.push_back(local(operand));
  const int64_t id = std::ssize(layers_);
  pugi::xml_node layer = layers_.emplace_back(document_.child("layers").append_child("layer"));
  layer.append_attribute("id") = id;
  layer.append_attribute("name") = names.unique(fmt::format("{}/{}", stem, kind.type)).c_str();
  layer.append_attribute("type") = kind.type;
  layer.append_attribute("version") = fmt::format("opset{}", kind.opset).c_str();
  pugi::xml_node data = attrs.entries().empty() ? pugi::xml_node() : layer.append_child("data");
  for (const auto& [name, value] : attrs.entries())
    data.append_attribute(name.c_str()) = spelled(value).c_str();

  int64_t port = 0;
  const pugi::xml_node inputs = sources.empty() ? pugi::xml_node() : layer.append_child("input");
  for (const Ref& source : sources) {
    pugi::xml_node edge = document_.child("edges").append_child("edge");
    edge.append_attribute("from-layer") = source.layer;
    edge.append_attribute("from-port") = source.port;
    edge.append_attribute("to-layer") = id;
    edge.append_attribute("to-port") = port;
    add_port(inputs, port++, source);
  }
  const pugi::xml_node outputs = results.empty() ? pugi::xml_node() : layer.append_child("output");
  Refs refs;
  for (const Type& type : results) {
    Ref& ref = refs.emplace_back();
    ref.dtype = type.dtype;
    ref.shape = type.shape;
    ref.body = this;
    ref.layer = id;
    ref.port = port;
    add_port(outputs, port++, ref);
  }
  return refs;
}

Ref Body::add_parameter(const Type& type) {
  return add("Parameter", {}, {{"shape", type.shape}, {"element_type", type.dtype}}, {type})[0];
}

int64_t Body::add_result(const Ref& x) {
  add("Result", {x}, {}, {});
  return last_layer();
}

Attrs Body::constant_attrs(const Tensor& constant) {
  return {{"element_type", constant.dtype()},
          {"shape", constant.shape()},
          {"offset", weights_.offset_of(constant)},
          {"size", static_cast<int64_t>(constant.byte_size())}};
}

Ref Body::add_optional_input(const Type& type, const Tensor& fallback) {
  Attrs attrs = constant_attrs(fallback);
  attrs.set(kOptionalShape, type.shape);
  return add("Const", {}, attrs, {type})[0];
}

Ref Body::add_constant(const Tensor& constant) {
  const Attrs attrs = constant_attrs(constant);
  const std::string key = fmt::format("{} {}", attrs.integer("offset"), constant);
  if (!constants_.contains(key)) constants_[key] = add("Const", {}, attrs, {Type::of(constant)})[0];
  return constants_[key];
}

Ref Body::local(const Ref& x) {
  if (x.constant) return add_constant(x.constant);
  if (x.body == this) return x;
  const std::tuple key(x.body, x.layer, x.port);
  if (!captured_.contains(key)) {
    captures_.push_back({x, add_parameter({x.dtype, x.shape})});
    captured_[key] = captures_.back().parameter;
  }
  return captured_[key];
}

pugi::xml_node Body::port_of(const Ref& x) const {
  return layer(x.layer).child("output").find_child_by_attribute("id", std::to_string(x.port).c_str());
}

bool Body::is_nameable(const Ref& x) const { return x.body == this && port_of(x).attribute("names").empty(); }

void Body::name(const Ref& x, const std::string& name) {
  named_[name] = x;
  pugi::xml_node port = port_of(x);
  port.append_attribute("names") = escaped(name).c_str();
  if (!port.previous_sibling() && !port.next_sibling()) layer(x.layer).attribute("name") = name.c_str();
}

void Body::restate(const std::string& name, const Shape& shape) {
  const Ref& x = named_.at(name);
  const Shape known = merge(x.shape, shape);
  const auto restate_port = [&](pugi::xml_node port) {
    int axis = 0;
    for (const pugi::xml_node dim : port.children("dim")) dim.text() = known[axis++];
  };
  restate_port(port_of(x));
  layer(x.layer).child("data").attribute("shape") = spelled(known).c_str();
  for (const pugi::xml_node edge : document_.child("edges")) {
    if (edge.attribute("from-layer").as_llong() != x.layer ||
        edge.attribute("from-port").as_llong() != x.port)
      continue;
    const pugi::xml_node inputs = layer(edge.attribute("to-layer").as_llong()).child("input");
    restate_port(inputs.find_child_by_attribute("id", edge.attribute("to-port").value()));
  }
}

void Body::copy_into(pugi::xml_node parent) const {
  for (const pugi::xml_node part : document_.children()) parent.append_copy(part);
}

}  // namespace thaw::core::openvino
