#pragma once

#include <cstdint>
#include <vector>

namespace thaw::core::device {

// Parts vertices into two sides at the least cost.
class MinCut {
 public:
  using Vertex = int32_t;
  static constexpr Vertex kSource = 0;
  static constexpr Vertex kSink = 1;

  Vertex add_vertex();
  // It costs this much, once, unless all of them are on one side.
  void tie(std::vector<Vertex> vertices, int64_t cost);
  // For each vertex, whether it is on the source's side, which has all that could be on either.
  std::vector<bool> solve();

 private:
  // An arc and its reverse are neighbours: i and i ^ 1.
  struct Arc {
    Vertex to;
    int32_t next;  // from the same vertex, or -1
    int64_t room;
  };

  void link(Vertex from, Vertex to, int64_t forwards, int64_t backwards);
  // Steps from each vertex to the sink over arcs with room, or -1.
  std::vector<int32_t> distances() const;
  void saturate_shortest_paths(const std::vector<int32_t>& distance);

  std::vector<Arc> arcs_;
  std::vector<int32_t> first_arc_{-1, -1};
};

}  // namespace thaw::core::device
