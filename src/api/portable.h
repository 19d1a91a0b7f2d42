#pragma once

#include "base/fork_safe_mutex.h"
#include "formats/export.h"
#include "formats/plan/plan.h"

namespace thaw::core {

// A plan, or a model of any other format as a plan without settings.
Plan open_model(const std::string& path, const ImportOptions& options);

// What an engine keeps of its model so that it can be saved. The copies that it hands out share its weights.
class PortableModel {
 public:
  explicit PortableModel(Plan plan);

  const PlanSettings& settings() const { return plan_.settings; }
  const std::optional<PlanRecord>& record() const { return plan_.record; }
  void require_unchanged() const { plan_.require_unchanged(); }
  // Each entry is simplified once, when that is first asked for.
  Entry entry(size_t index, bool simplified) const;
  std::unique_ptr<Graph> initializer() const;  // may be null

  // Atomically, with these settings and this record in place of its own.
  void save(const std::string& path, PlanSettings settings, std::optional<PlanRecord> record) const;
  void write(AtomicFile& file, PlanSettings settings, std::optional<PlanRecord> record) const;
  // Of the default entry and the initial state, weights included, wherever they were read from.
  uint64_t checksum() const;

 private:
  // As a plan holds it, with that many of the entries.
  Module storable(size_t entries) const;

  Plan plan_;
  mutable ForkSafeMutex mutex_;  // guards the entries' graphs and the flags
  mutable std::vector<bool> is_simplified_;
};

// Refuses a name that does not end in .thaw, as the ending chooses the format. Fails on options that are
// for other formats.
void require_plan_name(const std::string& path, const ExportOptions& options);

}  // namespace thaw::core
