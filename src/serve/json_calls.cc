#include "serve/json_calls.h"

#include "base/text.h"
#include "codecs/example.h"
#include "codecs/message.h"
#include "serve/json_tensor.h"
#include "serve/json_writer.h"

namespace thaw::core::serve {
namespace {

using Kind = JsonReader::Kind;

constexpr size_t kMostFeatures = size_t{1} << 16;

// Where each part of a body starts. The signature, which gives the types, may come last.
struct Body {
  std::optional<JsonReader> signature_name, instances, inputs, context, examples;
};

Body find_parts(std::string_view text) {
  require(!text.empty(), "JSON Parse error: The document is empty");
  JsonReader reader(without_bom(text));
  if (reader.kind() != Kind::object) fail("JSON Value: {} Is not object", reader.excerpt());
  Body body;
  reader.for_each_member([&](const std::string& key) {
    for (const auto& [name, part] : {std::pair{"signature_name", &body.signature_name},
                                     {"instances", &body.instances},
                                     {"inputs", &body.inputs},
                                     {"context", &body.context},
                                     {"examples", &body.examples}}) {
      if (key != name) continue;
      require(!*part, "the key '{}' is there twice", key);
      *part = reader;
    }
    reader.skip();
  });
  reader.expect_end();
  return body;
}

const Signature& chosen_signature(const Version& version, Body& body) {
  if (!body.signature_name) return version.signature("");
  require(body.signature_name->kind() == Kind::string, "'signature_name' key must be a string value.");
  return version.signature(body.signature_name->string());
}

bool names_inputs(JsonReader& reader) { return reader.kind() == Kind::object && !is_base64_object(reader); }

std::vector<Tensor> read_rows(const Signature& signature, JsonReader& reader) {
  require(reader.kind() == Kind::list, "Expecting 'instances' to be a list");
  std::vector<std::optional<TensorReader>> columns(signature.inputs.size());
  Ints counts(columns.size());
  int64_t row = 0;
  const auto add = [&](size_t input) {
    const ArraySpec& spec = signature.inputs[input];
    if (counts[input]++ != row)
      fail("it has {} twice, or the instances before it lack that", quote(spec.name));
    if (!columns[input]) columns[input].emplace(spec.dtype);
    with_context([&] { return "input " + quote(spec.name); }, [&] { columns[input]->add(reader); });
  };
  const auto read_instance = [&] {
    if (!names_inputs(reader)) return add(signature.only_input());
    reader.for_each_member([&](const std::string& key) { add(signature.input_index(key)); });
  };
  reader.for_each_item([&] {
    with_context([&] { return fmt::format("Failed to process element: {} of 'instances' list", row); },
                 read_instance);
    ++row;
  });
  require(row > 0, "No values in 'instances' array");
  std::vector<Tensor> feeds(columns.size());
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (!columns[i]) continue;
    require(counts[i] == row, "instance {} lacks the input {}", counts[i], quote(signature.inputs[i].name));
    feeds[i] = columns[i]->take_stacked();
  }
  return feeds;
}

std::vector<Tensor> read_columns(const Signature& signature, JsonReader& reader) {
  std::vector<Tensor> feeds(signature.inputs.size());
  const auto add = [&](size_t input) {
    const ArraySpec& spec = signature.inputs[input];
    TensorReader column(spec.dtype);
    with_context([&] { return "input " + quote(spec.name); }, [&] { column.add(reader); });
    signature.add_feed(feeds, input, column.take());
  };
  if (!names_inputs(reader)) {
    add(signature.only_input());
    return feeds;
  }
  std::optional<std::string> unknown;
  reader.for_each_member([&](const std::string& key) {
    if (signature.find_input(key)) return add(signature.input_index(key));
    unknown = key;
    reader.skip();
  });
  // TensorFlow Serving passes over other keys. Beside an input that is not fed, one is likely its
  // misspelling.
  const auto is_fed = [](const Tensor& feed) { return static_cast<bool>(feed); };
  if (unknown && !std::ranges::all_of(feeds, is_fed)) signature.input_index(*unknown);
  return feeds;
}

// The only output, or an object of them all.
void write_outputs(std::string& out, const NamedArrays& outputs, FunctionRef<void(size_t)> write) {
  if (outputs.size() == 1) return write(0);
  out += '{';
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i > 0) out += ", ";
    write_text(out, outputs[i].name);
    out += ": ";
    write(i);
  }
  out += '}';
}

void write_list(std::string& out, int64_t count, FunctionRef<void(int64_t)> write) {
  out += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) out += ", ";
    write(i);
  }
  out += ']';
}

Response object_response(std::string_view key, FunctionRef<void(std::string&)> write_value) {
  Response response{200, fmt::format("{{\"{}\": ", key)};
  write_value(response.body);
  response.body += "}\n";
  return response;
}

Response row_response(const NamedArrays& outputs, size_t most_bytes) {
  require(!outputs.empty(), "Cannot convert empty tensor map to JSON");
  std::vector<TensorWriter> writers;
  for (const auto& [name, tensor] : outputs) {
    require(tensor.rank() > 0,
            "Tensor name: {} has no shape information; use 'inputs' in place of 'instances'",
            printable(name));
    require(
        tensor.dim(0) == outputs[0].tensor.dim(0),
        "Tensor name: {} has inconsistent batch size: {} expecting: {}; use 'inputs' in place of 'instances'",
        printable(name), tensor.dim(0), outputs[0].tensor.dim(0));
    writers.emplace_back(name, tensor, most_bytes);
  }
  return object_response("predictions", [&](std::string& out) {
    write_list(out, outputs[0].tensor.dim(0), [&](int64_t /*row*/) {
      write_outputs(out, outputs, [&](size_t i) { writers[i].write_next_row(out); });
    });
  });
}

// As TensorFlow Serving types every feature: by how its first value is written. Nothing for an empty list.
std::optional<DType> literal_type(JsonReader reader) {
  std::optional<DType> dtype;
  const auto look = [&] {
    const Kind kind = reader.kind();
    if (dtype) return reader.skip();
    if (kind == Kind::number) {
      dtype =
          reader.number().find_first_of(".eENI") == std::string_view::npos ? DType::int64 : DType::float32;
      return;
    }
    dtype = kind == Kind::boolean ? DType::int64 : DType::string;
    reader.skip();
  };
  reader.kind() == Kind::list ? reader.for_each_item(look) : look();
  return dtype;
}

// A feature that the model's parser reads gets the parser's type, so that 1 serves for 1.0.
Example read_example(JsonReader& reader, const std::map<std::string, DType>& types) {
  if (reader.kind() != Kind::object) fail("Example must be JSON object but got {}", reader.excerpt());
  Example example;
  reader.for_each_member([&](const std::string& key) {
    require(example.size() < kMostFeatures, "an example has at most {} features", kMostFeatures);
    const std::optional<DType> written = literal_type(reader);
    if (!written) return reader.skip();  // TensorFlow takes a feature of no type for a missing one
    const auto known = types.find(key);
    TensorReader feature(known == types.end() ? *written : known->second, /*takes_booleans=*/true);
    with_context([&] { return "feature " + quote(key); }, [&] { feature.add(reader); });
    if (!example.emplace(key, feature.take()).second) fail("an example has the feature {} twice", quote(key));
  });
  return example;
}

Strings read_examples(Body& body, const std::map<std::string, DType>& types, size_t most_bytes) {
  require(body.examples && body.examples->kind() == Kind::list, "Expecting 'examples' value to be a list");
  // Of two serialized messages end to end, the later one's features win.
  const std::string context = body.context ? serialize_example(read_example(*body.context, types)) : "";
  Strings examples;
  size_t bytes = 0;
  body.examples->for_each_item([&] {
    bytes += examples.emplace_back(context + serialize_example(read_example(*body.examples, types))).size() +
             sizeof(std::string);
    if (bytes > most_bytes)
      throw Rejection{413,
                      fmt::format("the examples come to more than {} bytes; see --max-body", most_bytes)};
  });
  require(!examples.empty(), "'examples' value is an empty array");
  return examples;
}

// Null if there is none of that name.
const Tensor* find_matrix(const NamedArrays& outputs, std::string_view name, DType dtype, int64_t rows) {
  const auto found = std::ranges::find(outputs, name, &NamedArray::name);
  if (found == outputs.end()) return nullptr;
  const Tensor& tensor = found->tensor;
  require(tensor.dtype() == dtype && tensor.rank() == 2 && tensor.dim(0) == rows,
          "Expected '{}' to be {}[{}, classes] but got {}", name, dtype, rows, tensor);
  return &tensor;
}

Response classes_response(const NamedArrays& outputs, int64_t rows, size_t most_bytes) {
  const Tensor* classes = find_matrix(outputs, "classes", DType::string, rows);
  const Tensor* scores = find_matrix(outputs, "scores", DType::float32, rows);
  const Shape& shape = (classes ? classes : scores)->shape();
  require(!scores || scores->shape() == shape, "Tensors class and score should match in dim_size(1)");
  TensorWriter labels("", classes ? *classes : Tensor::allocate(DType::string, shape), most_bytes);
  TensorWriter values("", scores ? *scores : Tensor::zeros(DType::float32, shape), most_bytes);
  return object_response("results", [&](std::string& out) {
    const auto write_part = [&](int64_t part) { (part == 0 ? labels : values).write_next_element(out); };
    const auto write_pair = [&](int64_t /*column*/) { write_list(out, 2, write_part); };
    write_list(out, rows, [&](int64_t /*row*/) { write_list(out, shape[1], write_pair); });
  });
}

Response values_response(const Tensor& values, int64_t rows, size_t most_bytes) {
  require(
      values.dtype() == DType::float32 && (values.shape() == Shape{rows} || values.shape() == Shape{rows, 1}),
      "Expected output Tensor to be either float32[{0}] or float32[{0}, 1] but got {1}", rows, values);
  return object_response("results", [&](std::string& out) {
    TensorWriter("", values.reshaped({rows}), most_bytes).write_all(out);
  });
}

void require_method(const Signature& signature, Api api) {
  const auto gives = [&](const char* name) {
    return std::ranges::count(signature.outputs, name, &ArraySpec::name) > 0;
  };
  const bool classifies = api == Api::classify;
  const ArraySpec* input = signature.find_input("inputs");
  require(
      input && input->dtype == DType::string &&
          (classifies ? gives("classes") || gives("scores") : gives("outputs")),
      "the signature {} is not for :{}, which feeds examples to 'inputs' and reads {}; choose another with "
      "'signature_name', or use :predict",
      quote(signature.name), to_string(api), classifies ? "'classes' and 'scores'" : "'outputs'");
}

}  // namespace

Response column_response(const NamedArrays& outputs, size_t most_bytes) {
  return object_response("outputs", [&](std::string& out) {
    write_outputs(out, outputs, [&](size_t i) {
      TensorWriter(outputs[i].name, outputs[i].tensor, most_bytes).write_all(out);
    });
  });
}

Call decode_predict(const Version& version, std::string_view text) {
  Body body = find_parts(text);
  const Signature& signature = chosen_signature(version, body);
  require(body.instances || body.inputs, "Missing 'inputs' or 'instances' key");
  require(!body.instances || !body.inputs, "expecting only one of 'inputs' or 'instances' keys to exist");
  return {&version, &signature,
          body.instances ? read_rows(signature, *body.instances) : read_columns(signature, *body.inputs),
          [respond = body.instances ? row_response : column_response, &version](const NamedArrays& outputs,
                                                                                float /*best_score*/) {
            return respond(outputs, version.options().buffer_bytes());
          }};
}

Call decode_examples(const Version& version, Api api, std::string_view text) {
  Body body = find_parts(text);
  const Signature& signature = chosen_signature(version, body);
  require_method(signature, api);
  const size_t most_bytes = version.options().buffer_bytes();
  Strings examples = read_examples(body, version.feature_types(signature), most_bytes);
  const int64_t rows = std::ssize(examples);
  std::vector<Tensor> feeds(signature.inputs.size());
  Tensor& feed = feeds[signature.input_index("inputs")] = Tensor::allocate(DType::string, {rows});
  std::ranges::move(examples, feed.data<std::string>());
  return {&version, &signature, std::move(feeds),
          [=, &signature](const NamedArrays& outputs, float /*best*/) {
            if (api == Api::classify) return classes_response(outputs, rows, most_bytes);
            return values_response(outputs[signature.output_index("outputs")].tensor, rows, most_bytes);
          }};
}

}  // namespace thaw::core::serve
