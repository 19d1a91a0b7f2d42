#pragma once

#include <string>
#include <string_view>
#include <vector>

// What the fuzzer changes and Thaw is given. It is stored as "SIZE NAME\nBYTES\n" for each part:
//
//   --model, --weights   the name of a file or folder among the other parts; never changed
//   --expect             of a finding that is kept as a test: the words of its error, or nothing if it runs
//   =NAME                the feed of that input: an .npy file, or the bytes of a string
//   body, request        for the server; the method, the target and each header's name and value are lines
//   any other name       a file beside the model. Without a model, the name says what reads the part:
//                        anchors, array, example, examples, frames, labels, picture or sound.

namespace thaw::core::fuzz {

struct Part {
  std::string name;
  std::string bytes;
};
using Parts = std::vector<Part>;

// Up to the first part that is malformed.
Parts parse_bundle(std::string_view bytes);
std::string to_bundle(const Parts& parts);

// Reads the parts; a model is loaded and run once, with little time and memory. Gives the message that a user
// would see, or nothing for a success. Whatever it throws is a fault of Thaw's.
std::string consume(const Parts& parts);

// A new folder, which is removed with all that it holds.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  std::string path(std::string_view name) const;
  // Gives the file's path.
  std::string write(const Part& file) const;

 private:
  std::string path_;
};

}  // namespace thaw::core::fuzz
