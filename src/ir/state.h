#pragma once

#include <map>
#include <memory>
#include <string>

#include "base/tensor.h"

namespace thaw::core {

// The resources of one session, which outlive a run: variables, tables, random streams.
class State {
 public:
  // The resource of that name, as a value; a new T on first use.
  template <typename T>
  const Tensor& resource(const std::string& name) {
    Tensor& handle = resources_[name];
    if (!handle) handle = Tensor::of_object(DType::resource, std::make_shared<T>());
    return handle;
  }

 private:
  std::map<std::string, Tensor> resources_;
};

}  // namespace thaw::core
