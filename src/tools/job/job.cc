#include "tools/job/job.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "api/settings.h"
#include "base/text.h"
#include "codecs/text_file.h"
#include "formats/plan/container.h"
#include "tools/job/line_file.h"
#include "tools/job/picture_index.h"
#include "tools/json.h"

namespace thaw::core {
namespace {

using Json = nlohmann::json;

constexpr std::string_view kLineStart = R"({"file")";
constexpr const char* kRecordKey = "thaw_job";
constexpr const char* kFoldersKey = "folders";
constexpr size_t kSamples = 3;  // of the earlier results, which are computed again
constexpr std::string_view kStartAfresh =
    "choose another file for --jsonl, or delete this one to start afresh";

// Discarded if it is not JSON.
Json parse(std::string_view text) { return Json::parse(text, nullptr, /*allow_exceptions=*/false); }

std::string checksum_text(uint64_t sum) { return fmt::format("{:016x}", sum); }

// Whichever way its lines end.
std::string checksum_of_lines(std::string_view contents) {
  std::string text;
  if (contents.starts_with("\uFEFF")) contents.remove_prefix(std::string_view("\uFEFF").size());
  for (const Line& line : split_lines(contents)) text.append(line.text).push_back('\n');
  return text.empty() ? "" : checksum_text(plan::checksum(text));
}

// All that decides what a picture's line says, by the names that a message gives it.
Json describe_job(const Engine& engine, const Feeds& feeds, const PictureInput& input,
                  const ResultOptions& options) {
  PlanSettings parts;
  if (input.preparer()) adopt_options(parts, input.preparer()->options());
  parts["orientation"] = feeds.orientation() == "exif" ? "exif" : "stored";
  parts["detections"] = setting(engine.settings(), "detections");
  parts["anchors"] = checksum_of_lines(setting(engine.settings(), "anchors"));
  parts["labels"] =
      checksum_of_lines(ClassNames(options.labels_path, setting(engine.settings(), "labels")).file());
  const Detector* detector = engine.detector(feeds.signature());
  if (options.threshold || (detector && detector->gives_boxes()))
    parts["threshold"] = fmt::format("{}", options.threshold.value_or(kDefaultThreshold));

  PlanRecord fixed;
  for (size_t i = 0; i < feeds.fixed().size(); ++i) {
    if (feeds.fixed()[i]) fixed.feeds[engine.signature().inputs[i].name] = feeds.fixed()[i];
  }
  Json job = {{"the model", checksum_text(engine.checksum())},
              {"the pictures' input", printable(engine.signature().inputs[input.index()].name)}};
  if (!fixed.feeds.empty()) job["the other feeds"] = checksum_text(plan_checksum({.record = fixed}));
  for (const auto& [name, value] : parts) {
    if (!value.empty()) job["--" + name] = printable(value);
  }
  return job;
}

// What an earlier run wrote there; null if there is no such file.
Json read_record(const std::string& path, FolderRecord& folders) {
  std::error_code absent;
  if (!std::filesystem::exists(path, absent)) return nullptr;
  try {
    Json record = Json::parse(MappedFile::open(path)->bytes());
    record[kRecordKey] = record.at(kRecordKey).get<std::map<std::string, std::string>>();
    folders.load(record.value(kFoldersKey, Json::array()));
    return record;
  } catch (const Json::exception&) {
    fail(
        "{} is where --jsonl keeps its options, and it holds something else; choose another file for --jsonl",
        quote(path));
  }
}

Strings differences(const Json& earlier, const Json& now) {
  Json all = earlier;
  all.update(now);
  Strings found;
  for (const auto& part : all.items()) {
    const std::string was = earlier.value(part.key(), "none");
    const std::string is = now.value(part.key(), "none");
    if (was != is)
      found.push_back(printable(part.key()) + fmt::format(" ({} then, {} now)", printable(was), is));
  }
  return found;
}

// Takes the picture's path out of a line. Empty unless the line is a result or a failure.
std::string take_path(Json& line) {
  const auto has = [&](const char* key) { return line.contains(key); };
  if (std::ranges::none_of(std::array{"detections", "classes", "outputs", "error"}, has)) return "";
  const bool is_hex = has("file_hex");
  const Json& named = line[is_hex ? "file_hex" : "file"];
  if (!named.is_string()) return "";
  auto text = named.get<std::string>();
  line.erase("file");
  line.erase("file_hex");
  if (!is_hex) return text;
  std::string path;
  for (size_t i = 0; i + 1 < text.size(); i += 2) {
    uint8_t byte = 0;
    if (std::from_chars(&text[i], &text[i + 2], byte, 16).ptr != &text[i + 2]) return "";
    path.push_back(static_cast<char>(byte));
  }
  return path;
}

class Job {
 public:
  Job(const std::string& path, const Engine& engine, const Feeds& feeds, const ResultOptions& options,
      const JobListener& listener)
      : path_(path),
        record_path_(path + ".job"),
        engine_(engine),
        feeds_(feeds),
        options_(options),
        listener_(listener),
        file_(path),
        folders_(path, feeds.pictures()),
        index_(feeds.pictures()),
        skipped_(index_.repeats()),
        has_line_(feeds.pictures().size()),
        totals_{.pictures = static_cast<size_t>(std::ranges::count(skipped_, false))} {}

  // Changes nothing until it is sure that the file is this job's.
  void resume(const Json& job) {
    const Json earlier = read_record(record_path_, folders_);
    file_.read([&](const LineFile::Row& row) { read_line(row); });
    if (torn_ && lines_ == 0 && earlier.is_null()) fail_foreign(torn_->number);
    if (lines_ > 0 && !earlier.is_null()) {
      const Strings changed = differences(earlier.at(kRecordKey), job);
      require(changed.empty(), "{} has the results of a run that differs in {}; {}", quote(path_),
              join(changed), kStartAfresh);
    }
    record_ = {{kRecordKey, job}, {kFoldersKey, folders_.updated()}};
    if (has_results_) check_samples(!earlier.is_null());
    is_recorded_ = earlier == record_;
    file_.mend(torn_ ? torn_->offset : SIZE_MAX);
    if (lines_ > 0) {
      write_record();
      listener_.notify(fmt::format("resuming: {} has {} of the {} pictures", quote(path_),
                                   std::ranges::count(has_line_, true), totals_.pictures));
    }
  }

  JobTotals run() {
    const auto on_result = [&](const Result& result) {
      listener_.on_result(result);
      if (lacks_line(result.file)) add(to_json(result));
    };
    const auto on_failure = [&](const Failure& failure) {
      listener_.notify(failure.message);
      if (!lacks_line(failure.file)) return;
      add(to_json(failure));
      ++totals_.failed;
    };
    run_feeds(engine_, feeds_, options_, {listener_.notify, on_result, on_failure, listener_.on_progress},
              skipped_);
    file_.sync();
    return totals_;
  }

 private:
  [[noreturn]] void fail_foreign(size_t number) const {
    fail(
        "line {} of {} is not a picture's result, so the file is left as it is; mend that line, or choose "
        "another file for --jsonl",
        number, quote(path_));
  }

  void read_line(const LineFile::Row& row) {
    if (torn_) fail_foreign(torn_->number);
    if (!row.text.starts_with('{')) fail_foreign(row.number);
    Json line = parse(row.text);
    if (line.is_discarded()) {
      if (!row.text.starts_with(kLineStart.substr(0, row.text.size()))) fail_foreign(row.number);
      torn_ = {row.number, row.offset};
      return;
    }
    const std::string picture = take_path(line);
    if (picture.empty()) fail_foreign(row.number);
    const bool has_failed = line.contains("error");
    ++lines_;
    has_results_ |= !has_failed;
    const size_t name_start = picture.rfind('/') + 1;
    const std::string& folder = folders_.folder_of_line(picture.substr(0, name_start));
    const std::string_view name = std::string_view(picture).substr(name_start);
    const std::optional<size_t> index = index_.find(folder, name);
    if (!index && folder.empty() && folders_.has_new_folder()) require_not_moved(picture, name);
    if (!index) return;
    if (has_line_[*index]) return;
    has_line_[*index] = true;
    skipped_[*index] = has_failed || !listener_.wants_again(feeds_.pictures()[*index]);
    totals_.failed += has_failed;
    if (!has_failed && samples_.size() < kSamples) samples_[*index] = std::move(line);
  }

  void require_not_moved(const std::string& picture, std::string_view name) {
    const std::optional<size_t> namesake = index_.find_namesake(name);
    if (!namesake) return;
    fail(
        "{} has a line for {}, which is no longer there, and that may be {}; to resume, put the pictures "
        "back "
        "where they were, or else {}",
        quote(path_), quote(picture), quote(feeds_.pictures()[*namesake]), kStartAfresh);
  }

  // The record is a file of its own, which may have been left behind, or be another file's.
  void check_samples(bool has_record) {
    std::vector<bool> others(skipped_.size(), true);
    for (const auto& sample : samples_) others[sample.first] = false;
    size_t agreeing = 0;
    std::string differing;
    const auto compare = [&](const Result& result) {
      Json line = parse(to_json(result));
      const size_t index = index_.find(take_path(line)).value_or(SIZE_MAX);
      if (samples_.at(index) == line) {
        ++agreeing;
      } else {
        differing = result.file;
      }
    };
    run_feeds(engine_, feeds_, {options_.labels_path, options_.threshold},
              {[](std::string_view) {}, compare, [](const Failure&) {}, [](size_t, size_t) {}}, others);
    if (!has_record) {
      const std::string lost =
          fmt::format("{}, with the model and options of {}, is missing", quote(record_path_), quote(path_));
      require(differing.empty(), "{}, and {} now gives another result; {}", lost, quote(differing),
              kStartAfresh);
      require(agreeing > 0, "{}, and none of its pictures is there to compare; {}", lost, kStartAfresh);
      listener_.notify(
          fmt::format("warning: {}; they are taken to be the same, as {} of its results were computed again "
                      "and are equal",
                      lost, agreeing));
    } else if (!differing.empty()) {
      listener_.notify(
          fmt::format("warning: {} now gives another result than {} has, which stays; the picture or the "
                      "processor has changed, the model is random, or the file is another run's",
                      quote(differing), quote(path_)));
    }
  }

  bool lacks_line(const std::string& picture) {
    const std::optional<size_t> index = index_.find(picture);
    return !index || !has_line_[*index];
  }

  void write_record() {
    if (std::exchange(is_recorded_, true)) return;
    AtomicFile record(record_path_);
    record.write(record_.dump(2) + "\n");
    record.commit();
  }

  void add(std::string line) {
    write_record();
    file_.append(std::move(line));
    ++totals_.added;
  }

  const std::string& path_;
  const std::string record_path_;
  const Engine& engine_;
  const Feeds& feeds_;
  const ResultOptions& options_;
  const JobListener& listener_;
  LineFile file_;
  FolderRecord folders_;
  PictureIndex index_;
  std::vector<bool> skipped_;
  std::vector<bool> has_line_;  // from an earlier run
  JobTotals totals_;
  Json record_;
  bool is_recorded_ = false;

  // Of what the file had.
  size_t lines_ = 0;
  bool has_results_ = false;
  std::optional<LineFile::Row> torn_;
  std::map<size_t, Json> samples_;
};

}  // namespace

JobTotals run_job(const std::string& path, const Engine& engine, const Feeds& feeds,
                  const ResultOptions& options, const JobListener& listener) {
  const std::optional<PictureInput>& input = feeds.picture_input();
  if (!input) fail("--jsonl writes a line for each picture; feed a folder of them, or use -o or --json");
  require(!feeds.is_stream(), "frames cannot be resumed; leave out --jsonl, and redirect the JSON lines");
  Job job(path, engine, feeds, options, listener);
  job.resume(describe_job(engine, feeds, *input, options));
  return job.run();
}

}  // namespace thaw::core
