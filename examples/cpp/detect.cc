// Lists what a detector finds in a picture.

#include <thaw/thaw.h>

#include <cstdio>

int main(int count, char** words) {
  if (count != 3) {
    std::fprintf(stderr, "usage: %s MODEL PICTURE\n", words[0]);
    return 2;
  }
  try {
    const thaw::Model model = thaw::Model::load(words[1]);
    for (const auto& [box, score, label, name] : model.detect(words[2])) {
      std::printf("%ld %s %.2f %.0f %.0f %.0f %.0f\n", label, name.c_str(), score, box[0], box[1], box[2],
                  box[3]);
    }
  } catch (const thaw::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return error.kind() == thaw::Error::Kind::unsupported ? 3 : 2;
  }
}
