#include "formats/openvino/writer/writer.h"

#include <filesystem>
#include <sstream>

#include "base/text.h"
#include "formats/export/cautions.h"
#include "formats/export/prepare.h"
#include "formats/openvino/writer/graphs.h"
#include "formats/openvino/writer/numbers.h"
#include "formats/openvino/writer/ranks.h"
#include "ir/builder.h"

namespace thaw::core::openvino {
namespace {

constexpr int kVersion = 11;

void freeze_defaults(Entry& entry) {
  Entry frozen{entry.signature, {}, entry.output_names, {}, std::make_unique<Graph>()};
  Builder builder(*frozen.graph);
  for (size_t i = 0; i < entry.input_names.size(); ++i) {
    Value* input = entry.graph->parameter(i);
    const Tensor& value = entry.defaults.at(i);
    if (!value) frozen.input_names.push_back(entry.input_names[i]);
    input->replace_with((value ? builder.constant(value) : builder.parameter(input->type)).value());
  }
  while (Node* node = entry.graph->first()) frozen.graph->adopt(*node, nullptr);
  frozen.graph->set_results(entry.graph->results());
  entry.graph->set_results({});
  entry = std::move(frozen);
}

// A name is that of an element, so it is never anything but a word.
void add_notes(pugi::xml_node net, Notes notes) {
  notes["version"] = THAW_VERSION;
  pugi::xml_node section = net.append_child("rt_info").append_child("thaw");
  for (const auto& [name, value] : notes) {
    if (name.empty() || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_") != name.npos) continue;
    section.append_child(name.c_str()).append_attribute("value") = value.c_str();
  }
}

StagedFiles write_files(Entry entry, State& state, const std::string& path, const ExportOptions& options) {
  settle_input_ranks(entry);
  const exporting::Cautions cautions(*entry.graph);
  exporting::Obstacles obstacles =
      exporting::prepare(entry, state,
                         {.has_channels_first_inputs = options.is_channels_first,
                          .has_channels_first_outputs = options.has_channels_first_outputs,
                          .has_half_weights = options.has_half_weights},
                         "OpenVINO IR");
  keep_numbers_exact(entry, obstacles);

  StagedFiles files;
  files.push_back(std::make_unique<AtomicFile>(std::filesystem::path(path).replace_extension(".bin")));
  files.push_back(std::make_unique<AtomicFile>(path));
  Weights weights(*files.front());
  Body body(weights);
  translate_entry(entry, body, obstacles);
  obstacles.require_none();
  cautions.report(options.warn);
  weights.finish();
  for (const auto& [name, shape] : options.stated_shapes) body.restate(name, shape);

  pugi::xml_document document;
  pugi::xml_node net = document.append_child("net");
  net.append_attribute("name") = entry.signature.empty() ? "model" : printable(entry.signature).c_str();
  net.append_attribute("version") = kVersion;
  body.copy_into(net);
  add_notes(net, options.notes);
  std::ostringstream text;
  document.save(text);
  files.back()->write(text.view());
  return files;
}

}  // namespace

StagedFiles write_model(Entry entry, State& state, const std::string& path, const ExportOptions& options) {
  require(!options.opset, "--opset is ONNX's; leave it out for OpenVINO IR");
  if (std::ranges::any_of(entry.defaults, [](const Tensor& value) { return bool{value}; })) {
    try {
      return write_files(
          {entry.signature, entry.input_names, entry.output_names, entry.defaults, entry.graph->clone()},
          state, path, options);
    } catch (const Error& error) {
      // The obstacle may be in what only another value would run, such as a branch for training.
      if (error.fault() != Fault::unsupported) throw;
      freeze_defaults(entry);
    }
  }
  return write_files(std::move(entry), state, path, options);
}

}  // namespace thaw::core::openvino
