#include "tools/verify/verify.h"

#include "base/text.h"
#include "codecs/npy.h"
#include "tools/generate.h"
#include "tools/table.h"
#include "tools/verify/check.h"

namespace thaw::core {
namespace {

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Tensor read_one_array(const std::string& path) {
  const auto file = MappedFile::open(path);
  if (is_npy(file->bytes())) return decode_npy(file->bytes(), file);
  require(is_npz(file->bytes()), "it is not in numpy's format; write the array with numpy.save");
  const NamedArrays arrays = decode_npz(file->bytes());
  require(arrays.size() == 1, "it holds {} arrays; write the one that you feed with numpy.save",
          arrays.size());
  return arrays[0].tensor;
}

Explanation explain_my_input(const Feeds& feeds, const std::string& path) {
  require(feeds.is_single_picture(),
          "--my-input needs the one picture that the array was made of, as the FEED");
  const std::optional<PicturePreparer>& preparer = feeds.picture_input()->preparer();
  require(preparer.has_value(), "the model decodes and prepares its pictures itself; leave out --my-input");
  const Tensor pixels = feeds.open(feeds.pictures()[0]).pixels();
  return with_context([&] { return "--my-input " + printable(path); },
                      [&] { return explain_preprocessing(pixels, *preparer, read_one_array(path)); });
}

std::vector<Tensor> recorded_feeds(const Signature& signature, const PlanRecord& record) {
  std::vector<Tensor> feeds(signature.inputs.size());
  for (const auto& [name, feed] : record.feeds) signature.add_feed(feeds, signature.input_index(name), feed);
  return feeds;
}

// Returns the names of the inputs that it generated.
Strings complete(const Signature& signature, std::vector<Tensor>& feeds) {
  Strings generated;
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (feeds[i] || signature.inputs[i].has_fallback()) continue;
    feeds[i] = generate_input(signature.inputs[i]);
    generated.push_back(quote(signature.inputs[i].name));
  }
  signature.check_feeds(feeds);
  return generated;
}

void describe_coverage(Verification& result, const Counterpart& counterpart, const Strings& generated) {
  const Check& check = *std::ranges::min_element(result.checks, {}, &Check::inner_tensors);
  Strings left_out;
  for (const OutputCheck& output : check.outputs) {
    if (!output.agreement) left_out.push_back(quote(output.output.name));
  }
  std::string feed = result.checks.size() > 1 ? " on " + counted(result.checks.size(), "picture") : "";
  if (!generated.empty()) feed += fmt::format(" with generated values for {}", join(generated));
  result.compared.push_back(
      fmt::format("{} and {} against {}{}", counted(check.outputs.size() - left_out.size(), "output"),
                  counted(check.inner_tensors, "inner tensor"), counterpart.name, feed));
  if (!left_out.empty())
    result.not_compared.push_back(
        fmt::format("the output{} {}", left_out.size() > 1 ? "s" : "", join(left_out)));
  if (!counterpart.unseen.empty()) result.not_compared.push_back(counterpart.unseen);
  if (result.preprocessing) {
    result.compared.emplace_back("your array against the recipe");
    result.not_compared.emplace_back("the recipe with the preprocessing used in training");
  } else {
    result.not_compared.emplace_back(check.feed.empty() ? "the preprocessing"
                                                        : "the preprocessing (use --my-input)");
  }
}

std::string describe(const Check& check) {
  Table table("<<<");
  for (const auto& [output, agreement] : check.outputs) {
    const std::string verdict = !agreement         ? "not compared"
                                : agreement->holds ? "agrees: " + agreement->description
                                                   : "DIFFERS: " + agreement->description;
    table.add({printable(output.name), describe_type(output), verdict});
  }
  std::string text = (check.feed.empty() ? "" : printable(check.feed) + "\n") + table.text("  ");
  if (const std::optional<TensorDifference>& first = check.first) {
    text += fmt::format("The first {} that differs is {}{}: {}.\n", first->is_given ? "tensor" : "node",
                        quote(without_index_zero(first->mark)),
                        first->step > 0 ? fmt::format(", in step {} of its loop", first->step) : "",
                        first->agreement.description);
  }
  for (const std::string& note : check.notes) text += note + "\n";
  return text;
}

std::string describe(const Explanation& explanation) {
  std::string text = explanation.mistakes.empty() ? "Your array matches the recipe.\n"
                                                  : fmt::format("Your array differs from the recipe in {}:\n",
                                                                counted(explanation.mistakes.size(), "way"));
  for (const Mistake& mistake : explanation.mistakes)
    text += fmt::format("  {}\n    Fix: {}\n", mistake.what, mistake.fix);
  for (const std::string& note : explanation.notes) text += note + "\n";
  return text;
}

}  // namespace

Verification verify(const std::string& path, const EngineOptions& engine_options,
                    const Strings& feed_arguments, const PictureOptions& picture_options,
                    const VerifyOptions& options, Notify notify) {
  if (is_plan(path)) read_plan(path);  // tests also the rows of its tables that no sample reads
  ModelPair model(path, engine_options);
  const Feeds feeds(model.fast(), feed_arguments, picture_options, notify);
  require(!feeds.is_stream(), "verify cannot read frames from stdin; save one as a picture");
  Verification result;
  if (!options.my_input.empty()) result.preprocessing = explain_my_input(feeds, options.my_input);
  const PlanRecord* record =
      feed_arguments.empty() && model.fast().record() ? &*model.fast().record() : nullptr;
  const std::unique_ptr<Counterpart> counterpart = record && options.against.empty() && options.python.empty()
                                                       ? make_recorded_counterpart(model, *record)
                                                       : make_counterpart(model, options);
  Strings generated;
  for (size_t i = 0; i < std::max<size_t>(feeds.pictures().size(), 1); ++i) {
    const std::string picture = feeds.pictures().empty() ? "" : feeds.pictures()[i];
    Trial trial{picture, picture.empty() ? feeds.fixed() : feeds.with_picture(picture)};
    if (record) trial.feeds = recorded_feeds(model.fast().signature(), *record);
    generated = complete(model.fast().signature(), trial.feeds);
    result.checks.push_back(check_trial(model, *counterpart, trial));
  }
  result.against = counterpart->name;
  describe_coverage(result, *counterpart, generated);
  return result;
}

std::string to_string(const Verification& verification) {
  std::string text;
  for (const Check& check : verification.checks) text += describe(check);
  if (verification.preprocessing) text += describe(*verification.preprocessing);
  const std::string_view verdict = verification.agrees() ? "No difference"
                                   : verification.models_agree()
                                       ? "The model agrees, and your preprocessing DIFFERS"
                                       : "The answers DIFFER";
  return text + fmt::format("{}. Compared: {}. Not compared: {}.\n", verdict,
                            join(verification.compared, "; "), join(verification.not_compared, "; "));
}

}  // namespace thaw::core
