#pragma once

#include <pugixml.hpp>

#include "base/file.h"
#include "ir/type.h"

namespace thaw::core::openvino {

// Refuses a type that Thaw does not have.
DType parse_dtype(std::string_view name);
// What the <data> of an input states.
Type stated_type(pugi::xml_node data);

// The .bin file.
class WeightFile {
 public:
  // `given` is empty for the file beside the model, which a model without constants does not need.
  WeightFile(const std::string& model_path, const std::string& given);

  // The tensor of a Const's <data>. It lies in the file if it is aligned there, and its elements are whole
  // bytes.
  Tensor read(pugi::xml_node data) const;
  int64_t size() const { return file_ ? std::ssize(file_->bytes()) : 0; }

 private:
  std::string_view part(pugi::xml_node data, int64_t size) const;

  std::string path_;
  std::shared_ptr<const MappedFile> file_;
};

}  // namespace thaw::core::openvino
