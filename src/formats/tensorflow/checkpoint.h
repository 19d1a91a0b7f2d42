#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/attrs.h"

namespace thaw::core {

// The prefix of a SavedModel's checkpoint, inside its folder.
inline constexpr std::string_view kOwnCheckpoint = "variables/variables";

// A box inside a tensor. A length of -1 spans the whole axis, and a box without axes the whole tensor.
struct Box {
  Ints start;
  Ints length;

  bool operator==(const Box&) const = default;
};

// Reads the "shape and slice" of a restore node, such as "10 4 0,5:-"; an empty one is the whole tensor.
Box parse_box(std::string_view shape_and_slice);

// A checkpoint of either version. Opening it reads only its index.
class Checkpoint {
 public:
  // A tensor is stored in one piece, or in one for each part of a partitioned variable.
  struct Piece {
    Box box;
    std::function<Tensor(const Shape&)> load;  // verifies the checksum
  };
  struct Stored {
    Shape shape;
    std::vector<Piece> pieces;
  };
  using Catalog = std::map<std::string, Stored, std::less<>>;

  // `prefix` is one that find_checkpoint gave.
  explicit Checkpoint(std::string prefix);

  const std::string& prefix() const { return prefix_; }
  const Stored* find(std::string_view key) const;
  // The file's own memory wherever the box is one aligned piece of a V2 checkpoint.
  Tensor read(std::string_view key, const Box& box = {}) const;

 private:
  std::string prefix_;
  Catalog catalog_;
};

// What is left of the path of a checkpoint's file without the ending of an index or a shard.
std::string checkpoint_prefix(const std::string& file);
// Whether the file is named as a shard of a V2 checkpoint is.
bool is_data_shard(std::string_view file);
// The prefixes of the checkpoints in a folder.
Strings checkpoints_in(const std::string& folder);
// Whether the files of a checkpoint start with `prefix`.
bool is_checkpoint(const std::string& prefix);
// The prefix of the checkpoint that `path` means: a prefix, any of its files, a pattern for its shards or its
// folder. Fails if there is none.
std::string find_checkpoint(const std::string& path);
// The prefix in the `variables` folder beside that file, or empty. Fails if that folder is a link that leads
// out.
std::string own_checkpoint(const std::string& saved_model_file);
// The files of the checkpoint that exist, without its MetaGraph.
Strings checkpoint_files(const std::string& prefix);
// Whether those are one file with no ending, as of a V1 checkpoint. If it is a link, its content is
// unchecked.
bool is_single_file(const Strings& files);

}  // namespace thaw::core
