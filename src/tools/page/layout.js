// Lays out the items of one scope in rows, from top to bottom. They must have their `width` and `height`.

const GAP_X = 16;
const GAP_Y = 24;
const LONGEST_ROUTED = 40; // in rows; a longer edge is drawn straight, and faint
const MOST_WAYPOINTS = 5000;
const SWEEPS = 6;

// Gives each item `x` and `y`, and returns the size of all with the points of each edge.
function layOut(items) {
  const edges = rank(items);
  const rows = fillRows(items, edges);
  for (let sweep = 0; sweep < SWEEPS; sweep++) reorder(rows, sweep % 2 === 0);
  for (let sweep = 0; sweep < 2 * SWEEPS; sweep++) align(rows, sweep % 2 === 0);

  const all = rows.flat();
  const left = all.reduce((least, each) => Math.min(least, each.centre - each.width / 2), Infinity);
  let [width, top] = [0, 0];
  for (const row of rows) {
    const height = row.reduce((most, each) => Math.max(most, each.height), 0);
    for (const each of row) {
      each.centre -= left;
      Object.assign(each, { x: each.centre - each.width / 2, y: top, rowEnd: top + height });
      width = Math.max(width, each.x + each.width);
    }
    top += height + GAP_Y;
  }
  return { width, height: top - GAP_Y, edges };
}

// Gives each item its row. Scopes may read each other in a circle, so edges to an earlier item are turned.
function rank(items) {
  const position = new Map(withoutCircles(items).map((item, i) => [item, i]));
  const edges = [];
  for (const item of items) Object.assign(item, { row: 0, reads: 0, readers: [] });
  for (const item of items) {
    for (const source of item.edges.keys()) {
      const isBack = position.get(source) > position.get(item);
      const edge = isBack ? { from: item, to: source, isBack } : { from: source, to: item };
      edges.push(edge);
      edge.from.readers.push(edge.to);
      edge.to.reads++;
    }
  }
  const ordered = [...position.keys()];
  for (const item of ordered) {
    for (const reader of item.readers) reader.row = Math.max(reader.row, item.row + 1);
  }
  // What feeds more than it reads moves down to its first reader.
  for (const item of ordered.reverse()) {
    if (item.readers.length >= Math.max(item.reads, 1))
      item.row = item.readers.reduce((least, reader) => Math.min(least, reader.row), Infinity) - 1;
  }
  return edges;
}

function withoutCircles(items) {
  const ordered = [];
  const left = new Set(items);
  const isReady = (item) => [...item.edges].every(([from, closes]) => closes || !left.has(from));
  while (left.size) {
    const next = items.find((item) => left.has(item) && isReady(item)) ?? left.values().next().value;
    left.delete(next);
    ordered.push(next);
  }
  return ordered;
}

// An edge has a waypoint in each row that it passes. Those from one item share them.
function fillRows(items, edges) {
  const rows = [];
  const place = (each) => {
    Object.assign(each, { above: [], below: [], lane: [] });
    each.centre = (rows[each.row] ??= []).push(each);
    return each;
  };
  const join = (upper, lower) => {
    upper.below.push(lower);
    lower.above.push(upper);
  };
  items.forEach(place);
  let waypoints = 0;
  for (const edge of edges) {
    const count = edge.to.row - edge.from.row - 1;
    edge.isFar = count > LONGEST_ROUTED || (count > 0 && waypoints > MOST_WAYPOINTS);
    edge.points = [];
    if (edge.isFar) continue;
    const lane = edge.isBack ? [] : edge.from.lane;
    for (; lane.length < count; waypoints++) {
      const point = place({ row: edge.from.row + lane.length + 1, width: 0, height: 0 });
      join(lane.at(-1) ?? edge.from, point);
      lane.push(point);
    }
    edge.points = lane.slice(0, count);
    join(edge.points.at(-1) ?? edge.from, edge.to);
  }
  return rows.filter((row) => row);
}

function meanCentre(neighbours, fallback) {
  return neighbours.length ? neighbours.reduce((sum, each) => sum + each.centre, 0) / neighbours.length : fallback;
}

// Sorts each row by where its neighbours are, which undoes most crossings.
function reorder(rows, isDownwards) {
  for (const row of isDownwards ? rows : [...rows].reverse()) {
    for (const each of row) each.key = meanCentre(isDownwards ? each.above : each.below, each.centre);
    row.sort((a, b) => a.key - b.key);
    row.forEach((each, i) => (each.centre = i - (row.length - 1) / 2));
  }
}

// Moves each row as near to its neighbours as its order allows: items that would overlap move as one block.
function align(rows, isDownwards) {
  for (const row of isDownwards ? rows : [...rows].reverse()) {
    const blocks = [];
    let end = 0;
    for (const each of row) {
      each.offset = end + each.width / 2;
      end += each.width + GAP_X;
      const neighbours = isDownwards ? each.above : each.below;
      const alike = neighbours.filter((other) => !other.width === !each.width);
      const wanted = meanCentre(alike.length ? alike : neighbours, each.centre);
      // Boxes hold their line, and waypoints give way.
      const weight = each.width ? 1 : 0.02;
      let block = { members: [each], weight, shift: wanted - each.offset };
      while (blocks.length && blocks.at(-1).shift > block.shift) {
        const last = blocks.pop();
        const both = last.weight + block.weight;
        const shift = (last.shift * last.weight + block.shift * block.weight) / both;
        block = { members: last.members.concat(block.members), weight: both, shift };
      }
      blocks.push(block);
    }
    for (const { members, shift } of blocks) members.forEach((each) => (each.centre = each.offset + shift));
  }
}

