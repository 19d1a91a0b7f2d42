#pragma once

#include <map>
#include <set>

#include "formats/keras/hdf5/file.h"
#include "formats/keras/layer.h"

// Weights are stored in one of two layouts. That of .h5 files has one list for each layer of the outermost
// model. That of .keras and .weights.h5 files is a tree of groups named after classes and Python attributes.

namespace thaw::core::keras {

class WeightFile {
 public:
  // `bytes` must outlive it.
  explicit WeightFile(std::string_view bytes) : hdf5(bytes) {}
  // Read once, so that all the calls of a layer share it.
  const Tensor& tensor(const std::string& path);

  const Hdf5File hdf5;
  // In a tree, a layer that is part of several models is stored once. These are the groups seen so far, by
  // the layer's class and name.
  std::map<std::pair<std::string, std::string>, std::set<std::string>> stored_layers;

 private:
  std::map<std::string, Tensor> tensors_;
};

// The weights of one layer, and how many of them have been read.
class Weights {
 public:
  // Those of a whole model. Without a file there are none.
  static Weights of_model(WeightFile* file);

  Tensor next(std::string_view role, const Shape& shape);
  size_t left() const { return datasets_.size() - read_; }

  bool is_tree() const { return layout_ == Layout::tree; }
  const std::string& group() const { return group_; }
  // In a tree: those of the first of these attributes that there is.
  Weights part(std::string_view attributes) const;
  // Those of each of a model's layers.
  std::vector<Weights> divide(const std::vector<Config>& layers, const Origin& origin);

 private:
  enum class Layout : uint8_t { tree, lists, list };

  Weights in_tree(std::string group) const;
  Weights in_list(Strings datasets) const;
  std::string child(std::string_view name) const;
  std::vector<Weights> divide_tree(const std::vector<Config>& layers, const Origin& origin) const;
  std::vector<Weights> divide_lists(const std::vector<Config>& layers, const Origin& origin) const;
  Weights stored_or_shared(const std::string& group, const Config& layer) const;
  Weights sorted_list(const std::string& name, const Config& layer, const Origin& origin) const;

  WeightFile* file_ = nullptr;
  Layout layout_ = Layout::list;
  std::string group_;
  char separator_ = '/';  // some versions of Keras join the names of groups as Windows joins folders
  Strings datasets_;
  size_t read_ = 0;
  std::string problem_;  // why there are none
};

}  // namespace thaw::core::keras
