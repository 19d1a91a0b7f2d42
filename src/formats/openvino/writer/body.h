#pragma once

#include <map>
#include <pugixml.hpp>
#include <unordered_map>

#include "base/file.h"
#include "formats/export/names.h"

namespace thaw::core::openvino {

class Body;

// An output port of a layer. A constant has no layer until a body reads it.
struct Ref {
  Ref() = default;
  Ref(Tensor constant) : dtype(constant.dtype()), shape(constant.shape()), constant(std::move(constant)) {}

  DType dtype = DType::float32;
  Shape shape;
  Tensor constant;
  const Body* body = nullptr;
  int64_t layer = 0;
  int64_t port = 0;
};

using Refs = std::vector<Ref>;

// What a layer is: {"Gather", 8}.
struct Kind {
  Kind(const char* type, int opset = 1) : type(type), opset(opset) {}

  const char* type;
  int opset;
};

// The .bin file, in which equal constants share their bytes.
class Weights {
 public:
  explicit Weights(AtomicFile& file) : file_(file) {}

  int64_t offset_of(const Tensor& constant);
  // OpenVINO cannot map an empty file.
  void finish();

 private:
  AtomicFile& file_;
  int64_t size_ = 0;
  std::unordered_map<std::string_view, int64_t> offsets_;
  std::vector<Tensor> owners_;  // of those bytes
};

// The layers and edges of the model, or of a Loop's or an If's body.
class Body {
 public:
  // What the body takes from the one around it.
  struct Capture {
    Ref outer;
    Ref parameter;
  };

  explicit Body(Weights& weights);
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;
  std::unique_ptr<Body> inner() const;

  // The operands may be of any body around this one.
  Refs add(Kind kind, const Refs& operands, const Attrs& attrs, const std::vector<Type>& results);
  Ref add_parameter(const Type& type);
  Ref add_optional_input(const Type& type, const Tensor& fallback);
  // Gives the layer's number.
  int64_t add_result(const Ref& x);
  int64_t last_layer() const { return std::ssize(layers_) - 1; }

  // Names a tensor, and its layer too, as older releases name an output after that.
  void name(const Ref& x, const std::string& name);
  bool is_nameable(const Ref& x) const;
  // Changes what the file says of a named tensor's dimensions, and nothing that was worked out from them.
  void restate(const std::string& name, const Shape& shape);

  pugi::xml_node layer(int64_t number) const { return layers_.at(number); }
  const std::vector<Capture>& captures() const { return captures_; }
  void copy_into(pugi::xml_node parent) const;

  exporting::Names names;
  std::string stem;  // of the names of new layers

 private:
  Ref local(const Ref& x);
  Ref add_constant(const Tensor& constant);
  Attrs constant_attrs(const Tensor& constant);
  pugi::xml_node port_of(const Ref& x) const;

  Weights& weights_;
  pugi::xml_document document_;
  std::vector<pugi::xml_node> layers_;
  std::vector<Capture> captures_;
  std::map<std::string, Ref> named_;
  std::map<std::tuple<const Body*, int64_t, int64_t>, Ref> captured_;
  std::map<std::string, Ref> constants_;  // by offset and type
};

}  // namespace thaw::core::openvino
