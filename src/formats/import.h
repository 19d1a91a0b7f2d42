#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/module.h"

namespace thaw::core {

// Which part of a model to load. Names are as the user typed them.
struct ImportOptions {
  Strings inputs;
  Strings outputs;
  std::map<std::string, Shape> shapes;     // the name may be empty when there is one input
  std::map<std::string, std::string> set;  // an input's value as text: "false", "0.5", "1,2,3"
  std::string weights;
  std::string signature;
  Strings tags;
  bool takes_any_signature = false;  // the first stands in where there is no default, as a report needs one
  bool outlines = false;             // fills ImportReport::outline
  bool defers_tables = false;        // of a plan that is only to be run: see formats/plan/tables.h
};

// One reason why a model cannot run, with every node that it applies to.
struct Unsupported {
  std::string op;
  std::string reason;  // empty when the op is unknown altogether
  Strings nodes;
};

// A node or layer of the file, by the name that Node::sources has for it.
struct SavedNode {
  std::string name;
  std::string op;
  Strings inputs;  // the nodes that it reads or waits for
  Strings repairs;
};

// What reading a model found out, for `inspect`.
struct ImportReport {
  std::string format;
  Strings signatures;  // all that the file has
  Strings repairs;     // each a sentence; also the choices made where the user specified nothing
  std::vector<Unsupported> unsupported;      // of the default entry
  std::map<std::string, int64_t> op_counts;  // of the source nodes that the default entry needs
  int64_t file_bytes = 0;
  std::vector<SavedNode> outline;  // of the default entry; a format may leave it empty
};

struct Imported {
  // If anything is unsupported, the default entry still has its names and parameters, but cannot run.
  Module module;
  ImportReport report;
};

// Reads a file or folder of any format, which is recognised by its content. Errors name the path.
Imported import_model(const std::string& path, const ImportOptions& options);

// Refuses a model with anything unsupported, listing all of it.
void require_supported(const ImportReport& report);

// The TensorFlow ops that import handles, sorted.
Strings supported_tensorflow_ops();

}  // namespace thaw::core
