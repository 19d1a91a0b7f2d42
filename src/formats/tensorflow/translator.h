#pragma once

#include "formats/common/stand_in.h"
#include "formats/tensorflow/entry.h"
#include "formats/tensorflow/library.h"

namespace thaw::core {

// Lowers a schedule, and the functions that it calls, into one IR graph. What fails leaves a stand-in.
class Translator {
 public:
  Translator(Builder& builder, Library& library, const Interceptor& intercept)
      : builder_(builder), library_(library), intercept_(intercept) {}

  // Gives the values of each result: one for a tensor, none for a control edge. `argument` gives those of the
  // cuts.
  std::vector<Vals> run(const Schedule& schedule, FunctionRef<Val(int cut)> argument,
                        const std::string& scope = "");

 private:
  class Activation;

  // While it lives, a run may never reach the nodes that are built, unless `selector` is known to lead to
  // them.
  class Conditional {
   public:
    explicit Conditional(Translator& translator, Val selector = {})
        : depth_(translator.conditional_depth_), before_(depth_) {
      if (!selector || !selector.known_value()) ++depth_;
    }
    ~Conditional() { depth_ = before_; }
    Conditional(const Conditional&) = delete;
    Conditional& operator=(const Conditional&) = delete;

   private:
    int& depth_;
    int before_;
  };

  // One node, as the methods below see it.
  struct Site {
    const SourceGraph& graph;
    const Task& task;
    std::string name;  // after the names of the calls that it is in

    Problem problem() const;
  };

  Vals lower_node(const Site& site, const Vals& inputs);
  Vals lower_op(const Site& site, const Attrs& attrs, const Vals& inputs);
  Vals lower_with_rule(const Lowering& lowering, Call& call);
  Vals lower_functional(const Site& site, const std::vector<FunctionName>& functions, const Vals& inputs);
  Vals lower_while(const Site& site, const std::vector<FunctionName>& functions, const Vals& inputs);
  Vals call(const FunctionName& function, const Vals& arguments, const std::string& caller);
  Val to_bool(Val value);

  // Gives what `work` gives or, if it fails, a stand-in for the node's outputs.
  Vals or_stand_in(const Site& site, const Vals& inputs, FunctionRef<Vals()> work);

  Builder& builder_;
  Library& library_;
  const Interceptor& intercept_;
  std::vector<const Schedule*> callers_;
  int conditional_depth_ = 0;
  int64_t steps_ = 0;
};

// The dtype of an output, as far as the node's attributes tell without knowing its op.
std::optional<DType> declared_dtype(const SourceGraph& graph, Port port);

}  // namespace thaw::core
