#include "formats/keras/files.h"

#include <charconv>
#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "codecs/text_file.h"
#include "codecs/zip_archive.h"
#include "formats/common/model_folder.h"
#include "formats/keras/entry.h"

namespace thaw::core::keras {
namespace {

namespace fs = std::filesystem;

constexpr const char* kConfig = "config.json";
constexpr const char* kMetadata = "metadata.json";
constexpr const char* kWeights = "model.weights.h5";

// Keras does not compress, but its archives may have been packed again.
constexpr uint64_t kAlwaysUnpacked = uint64_t{64} << 20;

class Archive {
 public:
  explicit Archive(std::string_view bytes) : zip_(bytes, ZipReader::usual_limit(bytes, kAlwaysUnpacked)) {}

  std::optional<Unpacked> read(std::string_view name) const {
    const auto found = std::ranges::find(zip_.members(), name, &ZipReader::Member::name);
    return found == zip_.members().end() ? std::nullopt : std::optional(zip_.read(*found));
  }

  Unpacked need(std::string_view name) const {
    const std::optional<Unpacked> member = read(name);
    require(member.has_value(), "the archive has no {} at its top; give the .keras file as Keras saved it",
            name);
    return *member;
  }

 private:
  ZipReader zip_;
};

// The file given with --weights: any HDF5 file that has them, or a .keras archive.
class SeparateWeights {
 public:
  explicit SeparateWeights(const std::string& path) : mapped_(MappedFile::open(path)) {
    with_context(
        [&] { return printable(path); },
        [&] {
          std::string_view bytes = mapped_->bytes();
          if (bytes.starts_with("PK")) bytes = (unpacked_ = Archive(bytes).need(kWeights)).bytes;
          if (bytes.starts_with('{'))
            refuse("weights in shards are not supported; save them again without max_shard_size");
          require(bytes.starts_with("\x89HDF"),
                  "this is not an HDF5 file; give what Keras's save_weights wrote to a name ending in .h5");
          file_.emplace(bytes);
        });
  }

  WeightFile& file() { return *file_; }
  int64_t size() const { return std::ssize(mapped_->bytes()); }

 private:
  std::shared_ptr<const MappedFile> mapped_;
  Unpacked unpacked_;
  std::optional<WeightFile> file_;
};

struct Saved {
  std::string format;
  int64_t bytes = 0;
  Config model;
  std::string version;  // empty where it is not recorded
  WeightFile* weights = nullptr;
  Origin origin;
};

std::string weights_attribute(const WeightFile* weights, const std::string& name) {
  if (!weights) return "";
  const std::string text = weights->hdf5.text("", name);
  return text.empty() && weights->hdf5.has("model_weights") ? weights->hdf5.text("model_weights", name)
                                                            : text;
}

void identify_writer(Saved& saved) {
  Origin& origin = saved.origin;
  if (saved.version.empty()) saved.version = saved.model["keras_version"].text("");
  if (saved.version.empty() && !saved.model["module"])
    saved.version = weights_attribute(saved.weights, "keras_version");
  // Only Keras 3 and the first releases of Keras 1 leave the version out of their JSON.
  origin.major = saved.model["module"] ? 3 : 1;
  origin.minor = origin.major == 3 ? std::numeric_limits<int>::max() : 0;
  const char* end = saved.version.data() + saved.version.size();
  const char* point = std::from_chars(saved.version.data(), end, origin.major).ptr;
  if (point != end) std::from_chars(point + 1, end, origin.minor);
  if (origin.major == 0 && saved.model["module"]) origin.major = 3;  // previews were numbered from 0.1
  if (origin.major < 1 || origin.major > 3)
    refuse("models of Keras {} are not supported", printable(saved.version));
  origin.is_tf_keras = origin.major == 2 && (origin.minor >= 4 || saved.version.ends_with("-tf"));
  const std::string backend = weights_attribute(saved.weights, "backend");
  origin.is_theano = (backend.empty() ? saved.model["backend"].text("") : backend) == "theano";
}

Imported import_saved(Saved saved, const ImportOptions& options) {
  std::optional<SeparateWeights> separate;
  if (!options.weights.empty()) {
    saved.weights = &separate.emplace(options.weights).file();
    saved.bytes += separate->size();
  }
  identify_writer(saved);
  Imported imported;
  imported.report.format = fmt::format("Keras {} {}", saved.origin.major, saved.format);
  imported.report.file_bytes = saved.bytes;
  if (saved.origin.major == 1 && !saved.origin.is_theano)
    imported.report.repairs.emplace_back(
        "Keras 1 does not record its backend, which is taken to be TensorFlow");
  imported.module.entries.push_back(
      import_entry(saved.model, saved.origin, saved.weights, options, imported.report));
  return imported;
}

Config parse_json(std::string_view bytes) { return Config::parse(decode_text(bytes)); }

}  // namespace

Imported import_hdf5(std::string_view bytes, const ImportOptions& options) {
  WeightFile file(bytes);
  const std::string json = file.hdf5.text("", "model_config");
  require(!json.empty(),
          "this HDF5 file holds weights at most, and no model; give the model's JSON, with this file after "
          "--weights");
  return import_saved(
      {"HDF5", std::ssize(bytes), parse_json(json), file.hdf5.text("", "keras_version"), &file}, options);
}

Imported import_archive(std::string_view bytes, const ImportOptions& options) {
  const Archive archive(bytes);
  Saved saved{"archive", std::ssize(bytes), parse_json(archive.need(kConfig).bytes)};
  if (const auto metadata = archive.read(kMetadata))
    saved.version = parse_json(metadata->bytes)["keras_version"].text("");
  saved.origin.read_asset = [&](const std::string& name) {
    const std::optional<Unpacked> asset = archive.read("assets/" + name);
    return asset ? std::optional(std::string(asset->bytes)) : std::nullopt;
  };
  const Unpacked weights = archive.need(kWeights);
  WeightFile file(weights.bytes);
  saved.weights = &file;
  return import_saved(saved, options);
}

Imported import_json(const std::string& path, std::string_view bytes, const ImportOptions& options) {
  Saved saved{"JSON", std::ssize(bytes), parse_json(bytes)};
  const fs::path folder = fs::absolute(path).parent_path();
  if (fs::path(path).filename() != kConfig || !config_in_folder(folder)) return import_saved(saved, options);
  const ModelFolder files(path);
  if (const auto metadata = files.open(kMetadata))
    saved.version = parse_json(metadata->bytes())["keras_version"].text("");
  saved.origin.read_asset = [&](const std::string& name) {
    const auto asset = files.open("assets/" + name);
    return asset ? std::optional(std::string(asset->bytes())) : std::nullopt;
  };
  ImportOptions with_weights = options;
  if (options.weights.empty() && files.holds(kWeights)) with_weights.weights = folder / kWeights;
  return import_saved(saved, with_weights);
}

std::optional<std::string> config_in_folder(const std::string& path) {
  std::error_code error;
  const fs::path folder = path;
  if (!fs::exists(folder / kConfig, error) || !fs::exists(folder / kWeights, error)) return std::nullopt;
  return folder / kConfig;
}

}  // namespace thaw::core::keras
