#pragma once

#include <optional>
#include <unordered_map>

#include "tools/feeds.h"
#include "tools/profile.h"

namespace thaw::core {

// A model's graph as it was saved and as it runs, and which node of the one does the work of which of the
// other.
class Diagram {
 public:
  using Numbers = std::vector<size_t>;

  struct Saved {
    std::string name;
    std::string op;
    Numbers inputs;
    Strings outputs;  // their types, the main one first
    int64_t weights = 0;
    Strings repairs;
    std::string problem;  // why it cannot run
    Numbers runs;         // the nodes that do its work
    bool is_input = false;
    bool is_output = false;
    bool is_constant = false;  // or only hands one on
  };

  // Constants are no nodes here; the graph's inputs and outputs are.
  struct Run {
    std::string name;
    std::string op;
    Numbers inputs;  // a loop or condition also reads the results of its regions
    Numbers sources;
    std::optional<size_t> owner;  // the node in whose region it is
    Strings operands;             // the types
    Strings outputs;
    Strings attributes;
    std::optional<size_t> timing;  // in `profile`
  };

  // What to time a model on. Inputs that are not fed are generated.
  struct Timing {
    Strings feeds;
    PictureOptions pictures;
    Notify notify;
  };

  // The side that was saved, from an entry as it was imported.
  Diagram(const Entry& entry, const ImportReport& report);
  // The other side. Sets `failure` if the model cannot be loaded after all.
  void add_run(const std::string& path, EngineOptions options, const Timing* timing);

  // The saved nodes but for constants, each after those that it reads unless a loop joins them.
  std::vector<const Saved*> layers() const;
  // "FusedConv", "fused into conv1", or nothing for a node that needs no work.
  std::string runs_as(const Saved& node) const;

  std::vector<Saved> saved;
  std::vector<Run> run;
  std::vector<LayerProfile> profile;
  std::optional<Error> failure;

 private:
  Saved* find(const std::string& name);
  void add_saved(const std::vector<SavedNode>& outline);
  void describe_saved(const Entry& entry);
  void mark_constants();
  void add_graph(const Graph& graph, const Signature& signature);

  std::unordered_map<std::string, size_t> numbers_;  // of `saved`
};

// A table of the layers.
std::string to_string(const Diagram& diagram);

}  // namespace thaw::core
