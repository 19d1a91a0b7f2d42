#include "fuzz/bundle.h"

#include <charconv>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "api/engine.h"
#include "base/budget.h"
#include "codecs/example.h"
#include "codecs/npy.h"
#include "codecs/npz.h"
#include "codecs/picture.h"
#include "codecs/ppm.h"
#include "codecs/wav.h"
#include "serve/service.h"
#include "tools/examples.h"
#include "tools/generate.h"
#include "vision/anchors.h"
#include "vision/labels.h"
#include "vision/picture.h"

namespace thaw::core::fuzz {
namespace {

namespace fs = std::filesystem;

// Far above what a seed needs, and low enough that a mutant which asks for much is soon done with.
constexpr size_t kMostBytes = 4 << 20;
constexpr std::clock_t kMostTicks = CLOCKS_PER_SEC / 4;  // of the CPU, so that a busy machine changes nothing
constexpr std::chrono::seconds kPatience{3};             // where Thaw reads the clock itself

const Part* find(const Parts& parts, std::string_view name) {
  const auto found = std::ranges::find(parts, name, &Part::name);
  return found == parts.end() ? nullptr : &*found;
}

// Reads every element, so that the sanitizers see a tensor that claims more than it has.
void touch(const Tensor& tensor) { identical(tensor, tensor.clone()); }

// As a user's picture is read, and then with options that a model's ops may give.
void read_picture(std::string_view bytes) {
  const PictureFormat format = picture_format(bytes);
  if (format == PictureFormat::bmp) {
    for (const int channels : {0, 3, 4}) touch(decode_bmp(bytes, channels));
    return;
  }
  touch(Picture(std::string(bytes), "exif").pixels());
  if (format == PictureFormat::png) {
    for (const int channels : {0, 1, 2, 4})
      touch(decode_png(bytes, {.channels = channels, .dtype = channels % 2 ? DType::uint8 : DType::uint16}));
  } else {
    touch(decode_jpeg(bytes, {.crop = {1, 1, 1, 1}}));
    touch(decode_jpeg(bytes, {.channels = 1, .ratio = 2, .accurate_dct = false, .recover_truncated = true}));
  }
}

void read_frames(std::string_view bytes) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream(
      fmemopen(const_cast<char*>(bytes.data()), bytes.size(), "rb"), std::fclose);
  if (!stream) return;
  while (const Tensor frame = read_ppm(stream.get())) touch(frame);
}

void read_data(const Part& part) {
  // Without the NUL that a string has after its end.
  const std::vector<char> exact(part.bytes.begin(), part.bytes.end());
  const std::string_view bytes(exact.data(), exact.size());
  if (part.name == "array" && is_npz(bytes)) {
    for (const NamedArray& array : decode_npz(bytes)) touch(array.tensor);
  } else if (part.name == "array") {
    touch(encode_npy(decode_npy(bytes, nullptr)).body);
  } else if (part.name == "example") {
    serialize_example(parse_example(bytes));
  } else if (part.name == "examples") {
    encode_examples(bytes, {{"a", DType::int64}, {"b", DType::float32}, {"c", DType::string}});
  } else if (part.name == "picture") {
    read_picture(bytes);
  } else if (part.name == "frames") {
    read_frames(bytes);
  } else if (part.name == "labels") {
    parse_labels(bytes).fitted_to(3);
  } else if (part.name == "anchors") {
    parse_anchor_settings(bytes);
  } else if (part.name == "sound") {
    touch(decode_wav(bytes).samples);
  }
}

Tensor make_feed(ArraySpec input, const Part* given) {
  if (given && is_npy(given->bytes)) {
    Tensor feed = decode_npy(given->bytes, nullptr).clone();
    if (feed.dtype() == input.dtype && compatible(feed.shape(), input.shape)) return feed;
    given = nullptr;
  }
  if (!input.shape.has_rank()) input.shape = {};
  for (int axis = 0; axis < input.shape.rank(); ++axis) {
    if (input.shape[axis] == kUnknown) input.shape.set(axis, 2);
  }
  if (input.dtype != DType::string) return generate_input(input);
  const std::string text = given ? given->bytes : "1";
  Tensor feed = Tensor::allocate(DType::string, input.shape);
  const auto charge = MemoryBudget::charge(feed.size() * text.size());
  std::ranges::fill(feed.elements<std::string>(), text);
  return feed;
}

void write_files(const Parts& parts, const ScratchFolder& folder) {
  for (const Part& part : parts) {
    if (!part.name.starts_with("--") && !part.name.starts_with('=')) folder.write(part);
  }
}

// Loading would take longer than a request, so the few models that the seeds have are kept.
const serve::Service& service_for(const Parts& parts, const Part& model) {
  static auto* const services = new std::map<std::string, std::unique_ptr<serve::Service>>;
  Parts files = parts;
  std::erase_if(files, [](const Part& part) { return part.name == "request" || part.name == "body"; });
  std::unique_ptr<serve::Service>& service = (*services)[to_bundle(files)];
  if (service) return *service;
  const ScratchFolder folder;
  write_files(files, folder);
  serve::Options options{.path = folder.path(model.bytes), .engine = {.threads = 1}, .body_bytes = 1 << 20};
  options.timeout = kPatience;
  return *(service = std::make_unique<serve::Service>(options));
}

// The server's own parser of HTTP is Beast's, so the fields are just lines here.
void send_request(const Parts& parts, const Part& model, const Part& head) {
  std::istringstream lines(head.bytes);
  serve::Request request;
  std::getline(std::getline(lines, request.method), request.target);
  for (std::string name, value; std::getline(std::getline(lines, name), value);)
    request.headers.emplace_back(name, value);
  if (const Part* body = find(parts, "body")) request.body = body->bytes;
  const serve::Response response = service_for(parts, model).handle(std::move(request));
  if (response.status == 500) panic("{}", response.body);
  require(response.status == 200, "{}", response.body);
}

void run_model(const Parts& parts, const Part& model) {
  const ScratchFolder folder;
  write_files(parts, folder);
  EngineOptions options{.threads = 1, .load_seconds = kPatience.count()};
  if (const Part* weights = find(parts, "--weights")) options.import.weights = folder.path(weights->bytes);
  const auto should_stop = [start = std::clock()] { return std::clock() - start > kMostTicks; };
  const Engine engine(folder.path(model.bytes), options, should_stop);
  std::vector<Tensor> feeds;
  for (const ArraySpec& input : engine.signature().inputs)
    feeds.push_back(make_feed(input, find(parts, "=" + input.name)));
  for (const Tensor& result : engine.run(engine.signature(), feeds, {.should_stop = should_stop}))
    touch(result);
}

}  // namespace

Parts parse_bundle(std::string_view bytes) {
  Parts parts;
  for (size_t end = bytes.find('\n'); end != bytes.npos; end = bytes.find('\n')) {
    size_t size = 0;
    const char* space = std::from_chars(bytes.data(), bytes.data() + end, size).ptr;
    if (*space != ' ' || size >= bytes.size() - end - 1) break;
    parts.push_back({{space + 1, bytes.data() + end}, std::string(bytes.substr(end + 1, size))});
    bytes.remove_prefix(end + size + 2);
  }
  return parts;
}

std::string to_bundle(const Parts& parts) {
  std::string bytes;
  for (const Part& part : parts)
    bytes += fmt::format("{} {}\n{}\n", part.bytes.size(), part.name, part.bytes);
  return bytes;
}

std::string consume(const Parts& parts) {
  const auto budget = std::make_shared<MemoryBudget>(kMostBytes, "the fuzzer's limit");
  const MemoryBudget::Scope scope(budget);
  try {
    if (const Part* model = find(parts, "--model")) {
      const Part* request = find(parts, "request");
      request ? send_request(parts, *model, *request) : run_model(parts, *model);
    } else {
      std::ranges::for_each(parts, read_data);
    }
  } catch (const Error& error) {
    if (error.fault() == Fault::internal) throw;
    return error.what();
  }
  return {};
}

ScratchFolder::ScratchFolder() : path_(fs::temp_directory_path() / "thaw-fuzz-XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) panic("cannot make the folder {}", path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::string ScratchFolder::path(std::string_view name) const {
  require(name.find("..") == name.npos, "a part's name leaves its folder");
  return fmt::format("{}/{}", path_, name);
}

std::string ScratchFolder::write(const Part& file) const {
  const fs::path target = path(file.name);
  if (file.name.find('/') != file.name.npos) fs::create_directories(target.parent_path());
  std::ofstream(target, std::ios::binary) << file.bytes;
  return target;
}

}  // namespace thaw::core::fuzz
