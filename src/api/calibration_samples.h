#pragma once

#include "api/pictures.h"

namespace thaw::core {

// What --calibrate names, as one set of feeds after another: pictures, which are read when they are asked
// for, or arrays whose first axis counts the samples.
class CalibrationSamples {
 public:
  CalibrationSamples(const Entry& entry, const std::string& path, const PictureOptions& options);

  int64_t count() const { return count_; }
  std::vector<Tensor> feeds(int64_t index) const;
  // Makes one sample of arrays that were cut along an open dimension. Whether there were any.
  bool rejoin();
  // Empty for arrays.
  std::string recipe() const { return input_ && input_->preparer() ? input_->preparer()->describe() : ""; }

 private:
  void open(const Entry& entry, const PictureOptions& options);
  void use_pictures(const Entry& entry, Strings paths, const PictureOptions& options);
  void use_arrays(bool cuts_open_batches);

  std::string path_;
  Signature signature_;
  int64_t count_ = 0;
  NamedArrays arrays_;
  Strings pictures_;
  std::string orientation_;
  std::optional<PictureInput> input_;
  std::vector<Tensor>
      stacks_;  // for each input: its samples, or its one value, along a first axis; or nothing
};

}  // namespace thaw::core
