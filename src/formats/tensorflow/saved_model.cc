#include "formats/tensorflow/saved_model.h"

#include <set>

#include "base/text.h"
#include "codecs/message.h"
#include "formats/tensorflow/declarations.h"
#include "formats/tensorflow/frozen_graph.h"
#include "formats/tensorflow/object_graph.h"
#include "formats/tensorflow/sorted_table.h"
#include "saved_model.pb.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

int64_t size_of(const fs::path& file) {
  std::error_code error;
  const auto size = fs::file_size(file, error);
  return error ? 0 : static_cast<int64_t>(size);
}

template <typename Message>
std::shared_ptr<Message> read_file(const std::string& file, const std::string& format, ImportReport& report) {
  const auto mapped = MappedFile::open(file);
  const auto message = std::make_shared<Message>();
  parse_message(*mapped, format, *message);
  report.format = is_text(mapped->bytes()) ? format + " (text)" : format;
  report.file_bytes = std::ssize(mapped->bytes());
  return message;
}

// A graph with the checkpoint that the user named, or else with the one at `usual_prefix`, if it is there.
StoredGraph locate(const std::string& file, const std::string& usual_prefix, const ImportOptions& options,
                   ImportReport& report) {
  StoredGraph stored;
  stored.folder = ModelFolder(file);
  const std::string prefix = options.weights.empty() ? usual_prefix : find_checkpoint(options.weights);
  const Strings parts = prefix.empty() ? Strings() : checkpoint_files(prefix);
  if (options.weights.empty() && parts.empty()) return stored;
  const fs::path main_file = options.weights.empty() ? file : parts.back();  // the index, if there is one
  const ModelFolder folder(main_file);
  int64_t bytes = 0;
  for (const std::string& part : parts) {
    const fs::path name = fs::absolute(part).lexically_relative(fs::absolute(main_file).parent_path());
    const bool is_given = part == file || part == options.weights;
    if (is_given || folder.holds(name)) bytes += size_of(part);
  }
  // Only now may a link be looked into.
  if (options.weights.empty() && is_single_file(parts) && !SortedTable::is_table(parts[0])) return stored;
  report.file_bytes += bytes;
  stored.checkpoint.emplace(prefix);
  if (prefix != options.weights && !prefix.ends_with(kOwnCheckpoint))
    report.repairs.push_back(fmt::format("The weights are those of the checkpoint {}.", quote(prefix)));
  return stored;
}

std::optional<Strings> init_ops_of(const proto::MetaGraphDef& meta) {
  for (const auto& signature : meta.signature_def()) {
    if (signature.key() == kInitSignature && signature.value().outputs_size() > 0) {
      return Strings{signature.value().outputs(0).value().name()};
    }
  }
  for (const char* key : {"saved_model_main_op", "legacy_init_op", "serving_init_op"}) {
    const auto& nodes = collection(meta, key).node_list().value();
    if (!nodes.empty()) return Strings(nodes.begin(), nodes.end());
  }
  return std::nullopt;
}

std::map<std::string, std::string> assets_of(const proto::MetaGraphDef& meta) {
  std::map<std::string, std::string> assets;
  for (const auto& asset : meta.asset_file_def()) assets[asset.tensor_info().name()] = asset.filename();
  // A session bundle's AssetFile has the same fields under other names.
  for (const char* key : {"saved_model_assets", "serving_assets"}) {
    for (const auto& packed : collection(meta, key).any_list().value()) {
      proto::AssetFileDef asset;
      require(asset.ParseFromString(packed.value()), "its list of assets is damaged");
      assets.emplace(asset.tensor_info().name(), asset.filename());
    }
  }
  return assets;
}

std::vector<StoredSignature> signatures_of(proto::MetaGraphDef& meta, const StoredGraph& stored,
                                           ImportReport& report) {
  std::vector<StoredSignature> all = read_signatures(meta);
  if (!all.empty() || !meta.has_object_graph_def()) return all;
  all = add_method_signatures(meta, stored.checkpoint ? &*stored.checkpoint : nullptr);
  require(!all.empty(),
          "it has no signatures, and no method that can stand in for one; save it again with "
          "tf.saved_model.save(model, path, signatures=...)");
  report.repairs.emplace_back("The model has no signatures, so its methods stand in for them.");
  return all;
}

void read_meta(const std::shared_ptr<proto::MetaGraphDef>& meta, StoredGraph& stored,
               const ImportOptions& options, ImportReport& report) {
  stored.def = {meta, meta->mutable_graph_def()};
  for (const auto& packed : collection(*meta, "serving_graph").any_list().value()) {
    require(stored.def->ParseFromString(packed.value()), "its serving graph is damaged");
  }
  stored.restore_op = meta->saver_def().restore_op_name();
  stored.init_ops = init_ops_of(*meta);
  stored.assets = assets_of(*meta);

  const std::vector<StoredSignature> all = signatures_of(*meta, stored, report);
  for (const StoredSignature& signature : all) report.signatures.push_back(signature.name);
  const std::vector<StoredSignature> chosen = choose_signatures(all, options);
  if (options.signature.empty() && all.size() > 1 && !chosen.empty() && chosen[0].name != kDefaultSignature)
    report.repairs.emplace_back("No signature is the default, so running the model needs --signature.");
  for (const StoredSignature& signature : chosen) {
    stored.entries.push_back({signature.name, signature.inputs, signature.outputs});
    stored.defaults[signature.name] = signature.defaults;
  }
  if (chosen.empty()) stored.entries.emplace_back();
}

// The MetaGraph with exactly these tags; without any, the only one or the one for serving.
proto::MetaGraphDef& choose_meta_graph(proto::SavedModel& model, const Strings& tags) {
  require(model.meta_graphs_size() > 0, "the SavedModel holds no graph");
  if (tags.empty() && model.meta_graphs_size() == 1) return *model.mutable_meta_graphs(0);
  const Strings wanted = tags.empty() ? Strings{"serve"} : tags;
  Strings choices;
  for (proto::MetaGraphDef& meta : *model.mutable_meta_graphs()) {
    const Strings own(meta.meta_info_def().tags().begin(), meta.meta_info_def().tags().end());
    if (std::set(own.begin(), own.end()) == std::set(wanted.begin(), wanted.end())) return meta;
    choices.push_back(quote(join(own, ",")));
  }
  fail("it has no graph with the tags {}; choose with --tags from {}", quote(join(wanted, ",")),
       join(choices));
}

}  // namespace

StoredGraph open_saved_model(const std::string& file, const ImportOptions& options, ImportReport& report) {
  const auto model = read_file<proto::SavedModel>(file, "SavedModel", report);
  const std::shared_ptr<proto::MetaGraphDef> meta(model, &choose_meta_graph(*model, options.tags));
  StoredGraph stored = locate(file, options.weights.empty() ? own_checkpoint(file) : "", options, report);
  stored.is_own_checkpoint = options.weights.empty();
  read_meta(meta, stored, options, report);
  return stored;
}

Declarations read_declarations(const std::string& path, const Strings& tags) {
  ImportReport unused;
  const auto model = read_file<proto::SavedModel>(find_graph_file(path), "SavedModel", unused);
  const proto::MetaGraphDef& meta = choose_meta_graph(*model, tags);
  Declarations all;
  for (const StoredSignature& signature : read_signatures(meta)) {
    Declaration& own = all[signature.name];
    for (const auto& [key, tensor] : signature.inputs) own.inputs[key] = tensor;
    for (const auto& [key, tensor] : signature.outputs) own.outputs[key] = tensor;
  }
  for (const auto& entry : meta.signature_def()) {
    if (all.contains(entry.key())) all[entry.key()].method = entry.value().method_name();
  }
  return all;
}

StoredGraph open_meta_graph(const std::string& file, const ImportOptions& options, ImportReport& report) {
  require(options.tags.empty(), "only a SavedModel has tags; leave out --tags");
  const auto meta = read_file<proto::MetaGraphDef>(file, "MetaGraph", report);
  StoredGraph stored = locate(file, fs::path(file).replace_extension(), options, report);
  read_meta(meta, stored, options, report);
  return stored;
}

StoredGraph open_graph_def(const std::string& file, const ImportOptions& options, ImportReport& report) {
  require(options.signature.empty() && options.tags.empty(),
          "a GraphDef has no signatures or tags; choose its tensors with --inputs and --outputs");
  const auto def = read_file<proto::GraphDef>(file, "GraphDef", report);
  require(def->node_size() > 0, "the GraphDef has no nodes; export the model again");
  StoredGraph stored = locate(file, "", options, report);
  stored.def = def;
  stored.entries.push_back(recorded_entry(*def));
  return stored;
}

}  // namespace thaw::core
