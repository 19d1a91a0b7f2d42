#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/engine.h"
#include "base/file.h"
#include "codecs/npz.h"
#include "vision/prepare.h"

namespace thaw::core {

// Takes a remark for the user, which is no part of the result.
using Notify = void (*)(std::string_view message);

// What the FEED arguments of a command give to the default signature: fixed tensors and, for at most one
// input, a series of pictures that are run one by one.
class Feeds {
 public:
  // `engine` must outlive this.
  Feeds(const Engine& engine, const Strings& arguments, PictureOptions options, Notify notify);

  // The paths of the series; empty without one.
  const Strings& pictures() const { return pictures_; }
  // Whether the series is one picture, named by itself.
  bool is_single_picture() const { return pictures_.size() == 1 && !has_folder_; }

  // A tensor or an empty Tensor for each input, without the series.
  const std::vector<Tensor>& fixed() const { return fixed_; }
  // The same, with one picture of the series.
  std::vector<Tensor> with_picture(const std::string& path) const;

 private:
  using File = std::shared_ptr<const MappedFile>;

  void add(const std::string& path, std::optional<size_t> input);
  void add_file(const std::string& path, const File& file, std::optional<size_t> input);
  void add_arrays(const NamedArrays& arrays, std::optional<size_t> input);
  void add_pictures(const Strings& paths, size_t input);
  void set(size_t input, Tensor tensor);

  size_t choose_input(std::optional<size_t> named) const;
  std::optional<PicturePreparer> preparer_for(const ArraySpec& input);
  Tensor read_examples(std::string_view jsonl, const ArraySpec& input) const;

  const Engine& engine_;
  const Signature& signature_;
  PictureOptions options_;
  Notify notify_;
  std::vector<Tensor> fixed_;
  Strings pictures_;
  size_t picture_input_ = 0;
  std::optional<PicturePreparer> preparer_;  // none for a string input, which takes the file's bytes
  bool has_folder_ = false;
  bool uses_options_ = false;
};

}  // namespace thaw::core
