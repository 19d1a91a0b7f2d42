#include <climits>
#include <filesystem>
#include <set>

#include "base/denormals.h"
#include "base/text.h"
#include "formats/plan/choices.h"
#include "formats/plan/container.h"
#include "formats/plan/graph_reader.h"
#include "formats/plan/plan.h"
#include "formats/plan/watch.h"

namespace thaw::core {
namespace plan {
namespace {

void require_distinct(const Strings& names, std::string_view what) {
  require(std::set(names.begin(), names.end()).size() == names.size(), "two {} have one name", what);
}

Entry read_entry(const stored::Entry& from, DataReader& data, std::string_view writer) {
  Entry entry{.signature = from.signature(),
              .output_names = to_strings(from.outputs()),
              .graph = read_graph(from.graph(), data, writer)};
  require(entry.graph->parameters().size() == count_of(from.inputs()) &&
              entry.graph->results().size() == entry.output_names.size(),
          "a signature's names do not fit its graph");
  for (const stored::Input& input : from.inputs()) {
    const Type& type = entry.graph->parameter(entry.input_names.size())->type;
    const Tensor fallback = input.has_fallback() ? data.read(input.fallback()) : Tensor();
    require(!fallback || (fallback.dtype() == type.dtype && compatible(fallback.shape(), type.shape)),
            "the default of {} is not {}", quote(input.name()), type);
    entry.input_names.push_back(input.name());
    entry.defaults.push_back(fallback);
  }
  require_distinct(entry.input_names, "inputs");
  return entry;
}

Module read_module(const stored::Plan& from, DataReader& data, std::string_view writer) {
  require(from.entries_size() > 0, "it has no graph");
  Module module;
  for (const stored::Entry& entry : from.entries()) module.entries.push_back(read_entry(entry, data, writer));
  if (from.has_initializer()) {
    module.initializer = read_graph(from.initializer(), data, writer);
    require(module.initializer->parameters().empty() && module.initializer->results().empty(),
            "its initializer has inputs or outputs");
  }
  return module;
}

ImportReport read_report(const stored::Plan& from) {
  ImportReport report{.format = printable(from.origin().format())};
  for (const stored::Entry& entry : from.entries()) {
    if (!entry.signature().empty()) report.signatures.push_back(entry.signature());
  }
  require_distinct(report.signatures, "signatures");
  for (const std::string& repair : from.origin().repairs()) report.repairs.push_back(printable(repair));
  for (const stored::OpCount& count : from.origin().op_counts()) report.op_counts[count.op()] = count.count();
  return report;
}

Plan read_description(const stored::Plan& from, DataReader data, std::string_view writer) {
  Plan plan{read_module(from, data, writer), read_report(from)};
  for (const stored::Setting& setting : from.settings()) plan.settings[setting.name()] = setting.value();
  if (from.has_record()) {
    PlanRecord& record = plan.record.emplace();
    for (const auto& feed : from.record().feeds()) record.feeds[feed.name()] = data.read(feed.tensor());
    for (const auto& answer : from.record().answers())
      record.answers[answer.name()] = data.read(answer.tensor());
  }
  return plan;
}

Plan read_file(const std::shared_ptr<const MappedFile>& file, bool defers_tables,
               const std::shared_ptr<Watch>& watch) {
  const Sections sections = find_sections(file->bytes());
  google::protobuf::Arena arena;
  auto& description = *google::protobuf::Arena::CreateMessage<stored::Plan>(&arena);
  if (sections.description.size() > INT_MAX ||
      !description.ParseFromArray(sections.description.data(),
                                  static_cast<int>(sections.description.size()))) {
    fail_damaged("its graph cannot be read");
  }
  file->release(sections.description);
  try {
    const auto& checksums = description.block_checksums();
    const auto data = std::make_shared<const Data>(file, sections.data,
                                                   std::vector<uint64_t>(checksums.begin(), checksums.end()));
    Plan plan = read_description(description, DataReader(description, data, defers_tables), sections.writer);
    watch->require_unchanged(*data);
    if (!data->is_copied()) plan.require_unchanged = [watch, data] { watch->require_unchanged(*data); };
    return plan;
  } catch (const Error& error) {
    if (error.fault() == Fault::bad_input && !says_damaged(error.what())) fail_damaged(error.what());
    throw;
  }
}

}  // namespace
}  // namespace plan

bool is_plan(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent) && plan::has_magic(MappedFile::open(path)->bytes());
}

Plan read_plan(const std::string& path, const ImportOptions& options) {
  const auto watch = std::make_shared<plan::Watch>(path);
  const auto file = MappedFile::open(path);
  const FlushDenormals flush;  // inference computes small tensors
  return with_context([&] { return printable(path); },
                      [&] {
                        Plan plan = plan::read_file(file, options.defers_tables, watch);
                        plan.is_from_file = true;
                        plan.report.file_bytes = std::ssize(file->bytes());
                        plan::apply_choices(plan, options);
                        return plan;
                      });
}

}  // namespace thaw::core
