#pragma once

#include <optional>

#include "formats/tensorflow/live_nodes.h"
#include "formats/tensorflow/node_defs.h"

// Copies a graph with values in the place of its variables. Whatever handed on a reference or a handle then
// hands on the value, through loops, branches and functions, and whatever updated one stores nothing.

namespace thaw::core {

inline constexpr std::string_view kVariableNodeOps = "Variable VariableV2 VarHandleOp";

// A tensor that is, or may once have been, a variable.
struct Held {
  proto::DataType dtype = proto::DT_INVALID;
  const proto::TensorShapeProto* shape = nullptr;  // null in a function
  bool was_handle = false;
  int origin = -1;  // the node that first gives it
};
using MaybeHeld = std::vector<std::optional<Held>>;

// The Const nodes that are to get the value of a variable, or the keys and the values of a table.
struct Vacancy {
  const SourceGraph* graph;
  int node;
  std::vector<proto::NodeDef*> constants;
};

// What the copies of the main graph and of its functions share.
struct Freezer {
  struct Function {
    std::string name;
    MaybeHeld results;
    std::set<int> updated_arguments;
  };

  // Copies the function once for each way in which its arguments are held.
  const Function& function(const FunctionName& source, const MaybeHeld& arguments);

  const SourceModel& model;
  proto::GraphDef& result;
  bool freezes = true;         // or only repairs what was frozen before
  bool is_trial = false;       // which finds `updated` and refuses nothing
  std::set<std::string> kept;  // variables and tables that stay as they are, by their names in a session

  std::vector<Vacancy> vacancies;
  std::set<std::string> updated;  // the variables that something does more than read
  std::map<std::pair<std::string, std::vector<int>>, Function> functions;
  std::set<std::string> function_names;
  size_t depth = 0;
  int64_t node_count = 0;
};

// The copy of the main graph, or of one function.
class FrozenBody {
 public:
  FrozenBody(Freezer& freezer, const SourceGraph& graph, NodeDefs& nodes);

  // Before `copy`. Names are first come, first served.
  NodeNames& names() { return names_; }
  void keep_name(int node);
  // Readers of `port` read the node or the argument `name`.
  void supply(Port port, const std::string& name, const std::optional<Held>& held);

  void copy(const std::vector<LiveNode>& live);

  // After `copy`.
  std::string spell(const LiveNode::Edge& edge) const;
  std::optional<Held> held(Port port) const;
  const std::set<int>& updated_origins() const { return updated_; }

 private:
  void copy_node(const LiveNode& live);
  void freeze_variable(int index, proto::NodeDef& node);
  void fill_table(int index, proto::NodeDef& node);
  void hand_on(const LiveNode& live, proto::NodeDef& node, const MaybeHeld& inputs);
  void call(int index, proto::NodeDef& node, MaybeHeld& inputs);
  void make_plain_call(int index, proto::NodeDef& node);
  bool read(int index, proto::NodeDef& node, const Held& variable);
  bool update(int index, proto::NodeDef& node, const Held& variable);

  bool is_frozen(int index) const;
  void replace(int index, proto::NodeDef& node, std::string_view op, const Strings& inputs);
  proto::NodeDef& add_helper(const proto::NodeDef& owner, std::string_view role, std::string_view op,
                             const Strings& inputs);
  std::string anchor(const proto::NodeDef& node, const Held& input);
  std::string output_of(const proto::NodeDef& node, std::string_view argument = "output") const;

  Freezer& freezer_;
  const SourceGraph& graph_;
  NodeDefs& nodes_;
  const bool is_function_;
  NodeNames names_;
  std::vector<std::string> name_of_;
  std::map<Port, std::string> supplied_;
  std::map<Port, Held> held_;
  std::set<int> settled_;
  std::set<int> replaced_;  // nodes with another op, whose only output argument is "output"
  std::set<int> updated_;
};

}  // namespace thaw::core
