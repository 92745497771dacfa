// Scores two people on the census model. The one argument, if any, is host:port.

#include <cstdio>

#include "widedeep/client.h"

int main(int argc, char** argv) {
  widedeep::Client client(argc > 1 ? argv[1] : "localhost:8500", "census");
  std::vector<widedeep::Row> people = {
      {{"age", 45},
       {"education", "Masters"},
       {"marital_status", "Married-civ-spouse"},
       {"hours_per_week", 50}},
      {{"age", 22}, {"education", "HS-grad"}, {"marital_status", "Never-married"}},
  };
  try {
    widedeep::Result result = client.Predict(people);
    for (const std::vector<float>& row : result.outputs.at("probabilities").Rows<float>()) {
      std::printf("P(>50K) = %.4f\n", row[1]);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
