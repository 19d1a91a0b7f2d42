#pragma once

#include "formats/import.h"
#include "formats/tensorflow/restore_nodes.h"

namespace thaw::core {

// Finds what each variable of a graph holds at first: what the checkpoint has for it, or else what its
// initialiser gives, if that is the same on every run.
class StartValues {
 public:
  // `checkpoint` may be null. If it is the model's own, it must hold all that the graph's saver restores.
  StartValues(const SourceModel& model, const Restores& restores, const Checkpoint* checkpoint,
              bool is_own_checkpoint)
      : model_(model), restores_(restores), checkpoint_(checkpoint), is_own_checkpoint_(is_own_checkpoint) {}

  // An empty Tensor if it holds nothing.
  Tensor find(const std::string& name, const Type& type);
  // Once all are found: fails if any are `missing`, and reports those that took their initialisers.
  void conclude(Strings missing, ImportReport& report) const;

 private:
  Tensor restored(const std::string& name, const Restores::Variable& variable) const;
  Tensor initial(const Restores::Variable& variable) const;
  Tensor saved_under(std::string_view name) const;
  Tensor evaluate(Port port, bool may_restore) const;

  const SourceModel& model_;
  const Restores& restores_;
  const Checkpoint* checkpoint_;
  bool is_own_checkpoint_;
  bool has_restored_ = false;
  Strings initialised_;
};

}  // namespace thaw::core
