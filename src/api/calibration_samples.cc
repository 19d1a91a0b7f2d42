#include "api/calibration_samples.h"

#include <filesystem>

#include "base/text.h"
#include "codecs/npy.h"
#include "vision/picture_files.h"
#include "vision/recognise.h"

namespace thaw::core {
namespace {

// With one axis more than the input has, the array is a stack of samples already. Otherwise it is a batch,
// which is cut into batches of the input's size.
Tensor as_stack(const Tensor& array, const Shape& input, bool cuts_open_batches) {
  if (input.has_rank() && array.rank() == input.rank() + 1) return array;
  const int64_t batch = input.rank() == 0 || array.rank() == 0 ? 0
                        : input[0] == kUnknown                 ? int64_t{cuts_open_batches}
                                                               : input[0];
  if (batch == 0 || array.dim(0) % batch != 0) return array.reshaped(Shape{1} + array.shape());
  return array.reshaped(Shape{array.dim(0) / batch, batch} + array.shape().slice(1));
}

}  // namespace

CalibrationSamples::CalibrationSamples(const Entry& entry, const std::string& path,
                                       const PictureOptions& options)
    : path_(path), signature_(Signature::of(entry, *entry.graph)) {
  with_context([&] { return "--calibrate " + printable(path); }, [&] { open(entry, options); });
}

void CalibrationSamples::open(const Entry& entry, const PictureOptions& options) {
  std::error_code unreadable;
  if (std::filesystem::is_directory(path_, unreadable))
    return use_pictures(entry, list_pictures(path_), options);
  const auto file = MappedFile::open(path_);
  const std::string_view bytes = file->bytes();
  if (is_picture(bytes)) return use_pictures(entry, {path_}, options);
  require(is_npz(bytes) || is_npy(bytes), "it is not a folder of pictures, a picture, an .npz or an .npy");
  arrays_ = is_npz(bytes) ? decode_npz(bytes) : NamedArrays{{"", decode_npy(bytes, file)}};
  require(!arrays_.empty(), "it holds no arrays");
  use_arrays(true);
}

bool CalibrationSamples::rejoin() {
  const int64_t before = count_;
  if (!arrays_.empty()) use_arrays(false);
  return count_ != before;
}

void CalibrationSamples::use_pictures(const Entry& entry, Strings paths, const PictureOptions& options) {
  const std::optional<Detector> detector = recognise_detector(entry);
  input_.emplace(signature_, detector ? &*detector : nullptr,
                 detector ? detector->input : signature_.only_input(), options);
  orientation_ = options.orientation;
  pictures_ = std::move(paths);
  count_ = std::ssize(pictures_);
}

void CalibrationSamples::use_arrays(bool cuts_open_batches) {
  count_ = 0;
  stacks_.assign(signature_.inputs.size(), {});
  for (const auto& [name, array] : arrays_) {
    const bool is_named = arrays_.size() > 1 || signature_.find_input(name);
    const size_t input = is_named ? signature_.input_index(name) : signature_.only_input();
    signature_.add_feed(stacks_, input, as_stack(array, signature_.inputs[input].shape, cuts_open_batches));
    require(stacks_[input].dim(0) > 0, "the array for {} holds no samples",
            quote(signature_.inputs[input].name));
    count_ = std::max(count_, stacks_[input].dim(0));
  }
  for (size_t i = 0; i < stacks_.size(); ++i) {
    require(!stacks_[i] || stacks_[i].dim(0) == 1 || stacks_[i].dim(0) == count_,
            "the array for {} holds {} samples, and another {}; stack the same number for each input along a "
            "new first axis",
            quote(signature_.inputs[i].name), stacks_[i] ? stacks_[i].dim(0) : 0, count_);
  }
}

std::vector<Tensor> CalibrationSamples::feeds(int64_t index) const {
  std::vector<Tensor> feeds(signature_.inputs.size());
  with_context([&] { return "--calibrate " + printable(path_); },
               [&] {
                 if (input_)
                   feeds[input_->index()] = input_->feed(Picture::open(pictures_[index], orientation_));
                 for (size_t i = 0; i < stacks_.size(); ++i) {
                   if (stacks_[i]) feeds[i] = stacks_[i].row(index % stacks_[i].dim(0));
                 }
                 signature_.check_feeds(feeds);
               });
  return feeds;
}

}  // namespace thaw::core
