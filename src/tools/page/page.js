// The page: both graphs, the search, and the details of the chosen node.

const MOST_ROWS = 100;
const SLOWEST = 12;

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const totalMs = data.run.reduce((sum, node) => sum + (node.ms ?? 0), 0);
const views = {};

// Turns numbers into the nodes that they stand for.
function resolve(side, other) {
  for (const node of data[side]) Object.assign(node, { side, readers: [] });
  for (const node of data[side]) {
    node.inputs = [...new Set(node.inputs)].map((number) => data[side][number]);
    node.links = node.links.map((number) => data[other][number]);
    node.owner = data[side][node.owner];
    for (const input of node.inputs) input.readers.push(node);
  }
}

function markOfNode(node) {
  if (node.problem) return "unsupported";
  if (node.repairs) return "repaired";
  if (node.isEnd) return "end";
  if ((node.side === "run" ? [node] : node.links).some((worker) => worker.links.length > 1)) return "fused";
  return node.side === "saved" && data.run.length && !node.links.length ? "idle" : "";
}

function rows(nodes, note = (node) => node.ms && showTime(node.ms)) {
  const row = (node) => html("button", { class: "row", click: () => choose(node) },
    html("span", { class: "faint" }, note(node)), html("b", {}, node.op), node.name);
  const hidden = nodes.length - MOST_ROWS;
  return [nodes.slice(0, MOST_ROWS).map(row), hidden > 0 && html("p", { class: "faint" }, `and ${hidden} more`)];
}

const lines = (texts, tag = "code") => (texts ?? []).slice(0, MOST_ROWS).map((text) => html(tag, {}, text));

function part(title, content) {
  return content.flat().some(Boolean) && html("div", {}, html("h3", {}, title), content);
}

function showDetails(...parts) {
  byId("details").replaceChildren(html("div", {}, ...parts));
}

function showOverview() {
  for (const view of Object.values(views)) view.mark([]);
  const slowest = data.run.filter((node) => node.ms).sort((a, b) => b.ms - a.ms).slice(0, SLOWEST);
  showDetails(
    data.failure && html("p", { class: "alarm" }, data.failure),
    part("Unsupported", rows(data.saved.filter((node) => node.problem))),
    part("Repaired", rows(data.saved.filter((node) => node.repairs))),
    part("Slowest", rows(slowest)),
    part("Model", [html("pre", {}, data.report)]));
}

function timingOf(node) {
  if (node.ms === undefined) return [];
  return [
    `${showTime(node.ms)}, ${((100 * node.ms) / totalMs).toFixed(1)}% of a run, in ${counted(node.calls, "call")}`,
    `kernel: ${node.kernel}`,
    node.gflops && `${node.gflops.toFixed(1)} GFLOP/s, ${(100 * node.ofPeak).toFixed(0)}% of the measured peak`,
  ];
}

function choose(node) {
  const isSaved = node.side === "saved";
  views[node.side].show([node], "chosen");
  views[isSaved ? "run" : "saved"]?.show(node.links, "linked");
  const isIdle = isSaved && data.run.length > 0 && !node.links.length;
  showDetails(
    html("p", {}, html("button", { class: "back", click: showOverview }, "\u2190 model")),
    html("h2", {}, node.name),
    html("p", { class: "faint" }, `${node.op}, as ${node.side}`),
    node.problem && html("p", { class: "alarm" }, `Unsupported: ${node.problem}`),
    isIdle && html("p", {}, "No node of its own runs: it is a constant, was worked out or merged at load, or only hands a value on."),
    part("Repairs", lines(node.repairs, "p")),
    part("Time", lines(timingOf(node).filter(Boolean), "p")),
    part(isSaved ? "Runs as" : "Does the work of", rows(node.links)),
    part("Operands", lines(node.operands)),
    part("Outputs", lines(node.outputs)),
    part("Weights", lines(node.weights && [node.weights.toLocaleString("en")])),
    part("Attributes", lines(node.attributes)),
    part("Inside", rows(node.owner ? [node.owner] : [])),
    part("Reads", rows(node.inputs)),
    part("Read by", rows(node.readers)));
}

// Every word must occur. A whole name comes first.
function search() {
  const query = byId("search").value.trim().toLowerCase();
  const words = query.split(/\s+/);
  const found = !query ? [] : data.saved.concat(data.run).filter((node) => words.every((word) => node.text.includes(word)));
  const isExact = (node) => node.name.toLowerCase() === query;
  found.sort((a, b) => isExact(b) - isExact(a));
  byId("found").replaceChildren();
  if (query) fill(byId("found"), {}, [html("p", { class: "faint" }, counted(found.length, "node")), rows(found, (node) => node.side)]);
  return found;
}

function start() {
  resolve("saved", "run");
  resolve("run", "saved");
  for (const node of data.saved.concat(data.run)) {
    node.mark = markOfNode(node);
    node.text = `${node.name} ${node.op} ${node.kernel ?? ""} ${node.mark}`.toLowerCase();
  }
  const problems = data.saved.filter((node) => node.problem);
  document.title = byId("model").textContent = data.model;
  const verdict = problems.length ? `cannot run: ${counted(problems.length, "unsupported node")}`
    : data.failure ? "cannot run" : totalMs && `${showTime(totalMs)} a run`;
  fill(byId("verdict"), {}, [data.format, verdict && [", ", html("span", { class: data.run.length ? "" : "alarm" }, verdict)]]);

  for (const side of ["saved", "run"]) {
    byId(side).hidden = !data[side].length;
    if (data[side].length) views[side] = new View(byId(side), `As ${side}`, data[side], choose);
  }
  for (const view of Object.values(views)) view.build();
  if (problems.length) views.saved.show([problems[0]], "chosen");
  showOverview();

  fill(byId("search"), {
    input: search,
    keydown: (event) => event.key === "Enter" && search().slice(0, 1).forEach(choose),
  }, []);
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") showOverview();
    if (event.key !== "/" || event.target === byId("search")) return;
    event.preventDefault();
    byId("search").select();
  });
}

start();
