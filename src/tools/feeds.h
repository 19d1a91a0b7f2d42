#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/pictures.h"
#include "base/file.h"
#include "codecs/npz.h"
#include "vision/picture_files.h"

namespace thaw::core {

// Takes a remark for the user, which is no part of the result.
using Notify = void (*)(std::string_view message);

// What the FEED arguments of a command give to the default signature: fixed tensors and, for at most one
// input, a series of pictures that are run one by one.
class Feeds {
 public:
  // `engine` must outlive this.
  Feeds(const Engine& engine, const Strings& arguments, const PictureOptions& options, Notify notify);

  // The paths of the series; empty without one.
  const PictureList& pictures() const { return pictures_; }
  // Whether the series is one picture, named by itself.
  bool is_single_picture() const { return pictures_.size() == 1 && !has_folder_ && !is_stream(); }
  // Whether the series is the PPM frames of standard input.
  bool is_stream() const { return pictures_.size() == 1 && pictures_[0] == "-"; }
  // Which takes the series, if there is one.
  const std::optional<PictureInput>& picture_input() const { return picture_input_; }
  // The one to run: with pictures, raw heads are decoded.
  const Signature& signature() const { return pictures_.empty() ? signature_ : engine_.picture_signature(); }
  const std::string& orientation() const { return options_.orientation; }
  Picture open(const std::string& path) const { return Picture::open(path, options_.orientation); }

  // A tensor or an empty Tensor for each input, without the series.
  const std::vector<Tensor>& fixed() const { return fixed_; }
  // The same, with one picture of the series.
  std::vector<Tensor> with_picture(const std::string& path) const;
  std::vector<Tensor> with_picture(const Picture& picture, device::Context* device = nullptr) const;

 private:
  using File = std::shared_ptr<const MappedFile>;

  void add(const std::string& path, std::optional<size_t> input);
  void add_file(const std::string& path, const File& file, std::optional<size_t> input);
  void add_arrays(const NamedArrays& arrays, std::optional<size_t> input);
  void add_pictures(const std::string& path, bool is_folder, size_t input);
  void set(size_t input, Tensor tensor);

  size_t choose_input(std::optional<size_t> named) const;
  PictureInput start_picture_input(size_t input);
  Tensor read_examples(std::string_view jsonl, const ArraySpec& input) const;

  const Engine& engine_;
  const Signature& signature_;
  PictureOptions options_;
  Notify notify_;
  std::vector<Tensor> fixed_;
  PictureList pictures_;
  std::optional<PictureInput> picture_input_;
  bool has_folder_ = false;
  bool uses_options_ = false;
};

}  // namespace thaw::core
