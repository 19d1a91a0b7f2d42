// Sorts a graph's nodes into a tree of scopes. An item of that tree has either a `node` or `children`.

const MOST_DEPTH = 16;
const MOST_CHILDREN = 250; // more are split into runs
const RUN_LENGTH = 100;

// Each node after those that it reads, but for the edges that close a loop.
function inFlowOrder(nodes) {
  const ordered = [];
  const left = new Set(nodes);
  for (const start of nodes) {
    const path = left.has(start) ? [{ node: start, next: 0 }] : [];
    while (path.length) {
      const top = path.at(-1);
      left.delete(top.node);
      const input = top.node.inputs[top.next++];
      if (!input) ordered.push(path.pop().node);
      else if (left.has(input) && !closesLoop(input, top.node)) path.push({ node: input, next: 0 });
    }
  }
  return ordered;
}

function closesLoop(from, to) {
  return from.op.endsWith("NextIteration") || from.owner === to;
}

// The scopes that a name lies in, and then its last part. The nodes of a region lie under its owner.
function pathOf(node) {
  const parts = node.name.split("/");
  const own = [...parts.slice(0, -1).slice(0, MOST_DEPTH), parts.at(-1)];
  if (!node.owner) return own;
  const outer = node.owner.name.split("/");
  let shared = 0;
  while (shared < own.length - 1 && own[shared] === outer[shared]) shared++;
  return [...node.owner.path, ...own.slice(shared)];
}

function buildScopes(nodes) {
  const newScope = (label) => ({ label, children: [], inner: new Map() });
  const root = newScope("");
  const scopeAt = (path) => path.reduce((scope, label) => {
    if (!scope.inner.has(label)) {
      scope.inner.set(label, newScope(label));
      scope.children.push(scope.inner.get(label));
    }
    return scope.inner.get(label);
  }, root);

  for (const node of nodes) node.path = pathOf(node);
  for (const node of nodes) scopeAt(node.path.slice(0, -1));
  inFlowOrder(nodes).forEach((node, order) => {
    const label = node.path.at(-1);
    const scope = scopeAt(node.path.slice(0, -1));
    node.item = { node, label, order };
    // A call or a loop belongs with the nodes that are named after it.
    (scope.inner.get(label) ?? scope).children.push(node.item);
  });
  tidy(root);
  adopt(root, 0);
  connect(nodes);
  return root;
}

// Joins a scope with its only child, and splits one with too many.
function tidy(scope) {
  scope.children = scope.children.map((child) => {
    if (child.node) return child;
    tidy(child);
    if (child.children.length > 1) return child;
    const only = child.children[0];
    only.label = child.label + "/" + only.label;
    return only;
  });
  scope.children.sort((a, b) => a.order - b.order);
  while (scope.children.length > MOST_CHILDREN) scope.children = splitIntoRuns(scope.children);
  // The middle node's, as a scope's first may be a constant and its last an update.
  scope.order = scope.children[scope.children.length >> 1]?.order;
}

function splitIntoRuns(items) {
  const runs = [];
  for (let i = 0; i < items.length; i += RUN_LENGTH) {
    const children = items.slice(i, i + RUN_LENGTH);
    runs.push({ label: `${children[0].label} \u2026 ${children.at(-1).label}`, children, order: children[0].order });
  }
  return runs;
}

// Gives each item its parent, its depth, and the nodes inside it.
function adopt(item, depth) {
  item.depth = depth;
  item.edges = new Map();
  item.children?.forEach((child) => {
    child.parent = item;
    adopt(child, depth + 1);
  });
  item.nodes = item.node ? [item.node] : item.children.flatMap((child) => child.nodes);
  item.ms = item.nodes.reduce((sum, node) => sum + (node.ms ?? 0), 0);
}

// An edge is drawn between the two items around its ends that share a parent. `edges` maps the item that it
// comes from to whether it closes a loop.
function connect(nodes) {
  const isShown = new Set(nodes);
  for (const node of nodes) {
    for (const input of node.inputs.filter((each) => isShown.has(each))) {
      let [from, to] = [input.item, node.item];
      while (from.parent !== to.parent) {
        if (from.depth > to.depth) from = from.parent;
        else [to.readsOutside, to] = [true, to.parent];
      }
      to.edges.set(from, (to.edges.get(from) ?? true) && closesLoop(input, node));
    }
  }
}

// Opens scopes, those that hold most for each box first, while about `budget` boxes show.
function openSome(root, budget) {
  root.isOpen = true;
  let shown = root.children.length;
  let closed = root.children.filter((child) => child.children);
  while (closed.length) {
    closed.sort((a, b) => a.nodes.length - b.nodes.length);
    const scope = closed.pop();
    const isMostOfAll = scope.nodes.length > root.nodes.length / 2;
    if (shown + scope.children.length > budget && !isMostOfAll) break;
    scope.isOpen = true;
    shown += scope.children.length;
    closed = closed.concat(scope.children.filter((child) => child.children));
  }
}

function setAllOpen(item, isOpen) {
  item.isOpen = isOpen || !item.parent;
  item.children?.forEach((child) => setAllOpen(child, isOpen));
}

