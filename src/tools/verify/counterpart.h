#pragma once

#include <memory>

#include "tools/verify/sides.h"
#include "tools/verify/verify.h"

namespace thaw::core {

// A model both as it is optimised and as it was imported. The second is loaded only if it is needed.
class ModelPair {
 public:
  ModelPair(std::string path, EngineOptions options);

  const std::string& path() const { return path_; }
  const EngineOptions& options() const { return options_; }
  const Engine& fast() const { return fast_; }
  const Engine& plain();

 private:
  std::string path_;
  EngineOptions options_;
  Engine fast_;
  std::optional<Engine> plain_;
};

// One set of feeds.
struct Trial {
  std::string picture;
  std::vector<Tensor> feeds;
};

// What --against names.
class Counterpart {
 public:
  virtual ~Counterpart() = default;

  // Its outputs have the names of the model's. A `thorough` side shows every tensor that it can, however
  // slowly. It is valid until the next call.
  virtual Side side(const Trial& trial, bool thorough, Strings& notes) = 0;
  // The inner tensors that are answers, as the outputs are; the others only help to find a difference.
  virtual Marks answers(const Trial& /*trial*/) const { return {}; }

  std::string name;
  bool is_own_import = false;  // so that a closer look at the imported graph can find nothing more
  std::string unseen;          // what is not compared, whatever the feed
};

// The answers that a plan has recorded, for its recorded feeds.
std::unique_ptr<Counterpart> make_recorded_counterpart(ModelPair& model, const PlanRecord& record);

// `model` must outlive it.
std::unique_ptr<Counterpart> make_counterpart(ModelPair& model, const VerifyOptions& options);

}  // namespace thaw::core
