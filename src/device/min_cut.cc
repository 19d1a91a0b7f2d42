#include "device/min_cut.h"

#include <algorithm>

// Dinic's maximum flow.

namespace thaw::core::device {
namespace {

constexpr int64_t kEndless = INT64_MAX / 4;

}  // namespace

MinCut::Vertex MinCut::add_vertex() {
  first_arc_.push_back(-1);
  return static_cast<Vertex>(first_arc_.size() - 1);
}

void MinCut::link(Vertex from, Vertex to, int64_t forwards, int64_t backwards) {
  const auto index = static_cast<int32_t>(arcs_.size());
  arcs_.push_back({to, first_arc_[from], forwards});
  arcs_.push_back({from, first_arc_[to], backwards});
  first_arc_[from] = index;
  first_arc_[to] = index + 1;
}

void MinCut::tie(std::vector<Vertex> vertices, int64_t cost) {
  std::ranges::sort(vertices);
  vertices.erase(std::unique(vertices.begin(), vertices.end()), vertices.end());
  // Nothing can be done about one that has both ends.
  if (vertices.size() < 2 || vertices[1] == kSink || cost == 0) return;
  if (vertices.size() == 2) return link(vertices[0], vertices[1], cost, cost);
  const Vertex in = add_vertex();
  const Vertex out = add_vertex();
  link(in, out, cost, 0);
  for (const Vertex vertex : vertices) {
    link(vertex, in, kEndless, 0);
    link(out, vertex, kEndless, 0);
  }
}

std::vector<int32_t> MinCut::distances() const {
  std::vector<int32_t> distance(first_arc_.size(), -1);
  distance[kSink] = 0;
  std::vector<Vertex> queue{kSink};
  for (size_t i = 0; i < queue.size(); ++i) {
    for (int32_t arc = first_arc_[queue[i]]; arc >= 0; arc = arcs_[arc].next) {
      const Vertex other = arcs_[arc].to;
      if (arcs_[arc ^ 1].room == 0 || distance[other] >= 0) continue;
      distance[other] = distance[queue[i]] + 1;
      queue.push_back(other);
    }
  }
  return distance;
}

void MinCut::saturate_shortest_paths(const std::vector<int32_t>& distance) {
  std::vector<int32_t> untried = first_arc_;
  std::vector<int32_t> path;
  while (true) {
    const Vertex here = path.empty() ? kSource : arcs_[path.back()].to;
    if (here == kSink) {
      int64_t flow = kEndless;
      for (const int32_t arc : path) flow = std::min(flow, arcs_[arc].room);
      for (const int32_t arc : path) {
        arcs_[arc].room -= flow;
        arcs_[arc ^ 1].room += flow;
      }
      path.clear();
      continue;
    }
    int32_t& arc = untried[here];
    while (arc >= 0 && (arcs_[arc].room == 0 || distance[arcs_[arc].to] != distance[here] - 1)) {
      arc = arcs_[arc].next;
    }
    if (arc >= 0) {
      path.push_back(arc);
    } else if (path.empty()) {
      return;
    } else {
      untried[arcs_[path.back() ^ 1].to] = arcs_[path.back()].next;
      path.pop_back();
    }
  }
}

std::vector<bool> MinCut::solve() {
  std::vector<int32_t> distance = distances();
  for (; distance[kSource] >= 0; distance = distances()) saturate_shortest_paths(distance);
  std::vector<bool> is_with_source(distance.size());
  for (size_t i = 0; i < distance.size(); ++i) is_with_source[i] = distance[i] < 0;
  return is_with_source;
}

}  // namespace thaw::core::device
