#include "tools/feeds.h"

#include <filesystem>

#include "api/settings.h"
#include "base/text.h"
#include "codecs/npy.h"
#include "codecs/text_file.h"
#include "ops/example.h"
#include "tools/examples.h"

namespace thaw::core {
namespace {

namespace fs = std::filesystem;

// A serialized Example starts with a line end, and a text may start with a byte order mark.
bool starts_with_json_object(std::string_view bytes) {
  const std::string_view line = trimmed(bytes.substr(0, bytes.find_first_of("\r\n")));
  return (line.starts_with('{') || line.starts_with("\uFEFF{")) && line.ends_with('}');
}

// The strings lie along the first axis that may have their number, and every other axis is 1.
Tensor as_strings(const Strings& strings, const ArraySpec& input, int rank_if_unknown) {
  Ints dims(input.shape.has_rank() ? input.shape.rank() : rank_if_unknown, 1);
  const int64_t count = std::ssize(strings);
  if (count > 1) {
    int axis = 0;
    while (axis < std::ssize(dims) && !compatible(input.shape[axis], count)) ++axis;
    require(axis < std::ssize(dims), "the input {} is {}, which cannot take {} examples at once",
            quote(input.name), describe_type(input), count);
    dims[axis] = count;
  }
  return Tensor::of(Shape(dims), strings);
}

Tensor as_string(std::string_view bytes, const ArraySpec& input) {
  return as_strings({std::string(bytes)}, input, 0);
}

}  // namespace

Feeds::Feeds(const Engine& engine, const Strings& arguments, const PictureOptions& options, Notify notify)
    : engine_(engine),
      signature_(engine.signature()),
      options_(with_settings(options, engine.settings())),
      notify_(notify),
      fixed_(signature_.inputs.size()) {
  for (const std::string& argument : arguments) {
    const size_t equals = argument.find('=');
    std::error_code unreadable;
    if (equals == argument.npos || fs::exists(argument, unreadable)) {
      add(argument, std::nullopt);
    } else {
      add(argument.substr(equals + 1), signature_.input_index(argument.substr(0, equals)));
    }
  }
  require(
      options_.empty() || options_.is_stored || uses_options_,
      "--preprocess, --channels, --mean, --std and --resize apply only to a picture that is fed to a numeric "
      "input; leave them out");
}

std::vector<Tensor> Feeds::with_picture(const std::string& path) const { return with_picture(open(path)); }

std::vector<Tensor> Feeds::with_picture(const Picture& picture, device::Context* device) const {
  if (!picture_input_) panic("no input takes a picture");
  std::vector<Tensor> feeds = fixed_;
  feeds[picture_input_->index()] = picture_input_->feed(picture, device);
  return feeds;
}

void Feeds::add(const std::string& path, std::optional<size_t> input) {
  if (path == "-") return add_pictures(path, false, choose_input(input));
  std::error_code unreadable;
  if (fs::is_directory(path, unreadable)) {
    has_folder_ = true;
    return add_pictures(path, true, choose_input(input));
  }
  const File file = MappedFile::open(path);
  const bool is_array = is_npz(file->bytes()) || is_npy(file->bytes());
  if (is_picture(file->bytes()) || (has_picture_ending(path) && !is_array)) {
    return add_pictures(path, false, choose_input(input));
  }
  with_context([&] { return printable(path); }, [&] { add_file(path, file, input); });
}

void Feeds::add_file(const std::string& path, const File& file, std::optional<size_t> input) {
  const std::string_view bytes = file->bytes();
  if (is_npz(bytes)) return add_arrays(decode_npz(bytes), input);
  if (is_npy(bytes)) return set(choose_input(input), decode_npy(bytes, file));
  require(!has_ending(path, {".npy", ".npz"}), "it is {}; write it with numpy's save or savez",
          bytes.empty() ? "empty" : "not in numpy's format");

  const size_t index = choose_input(input);
  const ArraySpec& spec = signature_.inputs[index];
  require(spec.dtype == DType::string,
          "the input {} takes {}, and this file is not an .npz, an .npy, a JPEG or a PNG", quote(spec.name),
          describe_type(spec));
  const bool is_examples =
      has_ending(path, {".jsonl", ".ndjson"}) ||
      (starts_with_json_object(bytes) && !example_feature_types(engine_.graph(signature_)).empty());
  set(index, is_examples ? read_examples(bytes, spec) : as_string(bytes, spec));
}

void Feeds::add_arrays(const NamedArrays& arrays, std::optional<size_t> input) {
  if (arrays.size() == 1 && (input || !signature_.find_input(arrays[0].name))) {
    // With several inputs to choose from, a wrong name is the likelier mistake.
    const bool is_ambiguous = std::ranges::count(signature_.inputs, false, &ArraySpec::has_fallback) > 1;
    return set(!input && is_ambiguous ? signature_.input_index(arrays[0].name) : choose_input(input),
               arrays[0].tensor);
  }
  require(!input,
          "it holds {} arrays, and NAME=FILE takes one; leave out NAME= to feed them by their own names",
          arrays.size());
  for (const auto& [name, tensor] : arrays) set(signature_.input_index(name), tensor);
}

void Feeds::add_pictures(const std::string& path, bool is_folder, size_t input) {
  if (picture_input_ && input != picture_input_->index()) {
    const Strings paths = is_folder ? list_pictures(path) : Strings{path};
    require(paths.size() == 1, "only the first input that is fed pictures can take a folder of them");
    return set(input, start_picture_input(input).feed(open(paths[0])));
  }
  require(pictures_.empty() || (!is_stream() && path != "-"),
          "frames from standard input cannot be mixed with other pictures; feed - alone");
  is_folder ? pictures_.add_folder(path) : pictures_.add_file(path);
  if (picture_input_) return;
  require(!fixed_[input], "the input {} is fed twice", quote(signature_.inputs[input].name));
  picture_input_ = start_picture_input(input);
}

void Feeds::set(size_t input, Tensor tensor) {
  require(!fixed_[input] && (!picture_input_ || input != picture_input_->index()),
          "the input {} is fed twice", quote(signature_.inputs[input].name));
  fixed_[input] = std::move(tensor);
}

size_t Feeds::choose_input(std::optional<size_t> named) const {
  try {
    return named ? *named : signature_.only_input();
  } catch (const Error& error) {
    if (signature_.inputs.empty()) throw;
    fail("{}; write NAME=FILE", error.what());
  }
}

PictureInput Feeds::start_picture_input(size_t input) {
  PictureInput started(engine_, input, options_);
  if (const std::optional<PicturePreparer>& preparer = started.preparer()) {
    uses_options_ = true;
    notify_("recipe " + preparer->describe());
  }
  return started;
}

Tensor Feeds::read_examples(std::string_view jsonl, const ArraySpec& input) const {
  const std::map<std::string, DType> types = example_feature_types(engine_.graph(signature_));
  require(!types.empty(), "the model parses no tf.Examples; feed its strings as an .npy or .npz file");
  const EncodedExamples examples = encode_examples(jsonl, types);
  Strings known;
  for (const auto& feature : types) known.push_back(feature.first);
  for (const std::string& name : examples.unread_features) {
    notify_(fmt::format("warning: the model reads no feature {}; {}", quote(name), suggest(name, known)));
  }
  return as_strings(examples.serialized, input, 1);
}

}  // namespace thaw::core
