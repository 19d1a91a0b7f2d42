// Draws one graph. Text from the model only ever becomes a text node, never markup.

const CHARACTER = 6.65; // its width
const BOX_HEIGHT = 38;
const TITLE_HEIGHT = 22;
const PADDING = 12;
const MOST_CHARACTERS = 34;
const FIRST_BOXES = 60;

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const showTime = (ms) => (ms < 1 ? `${(1000 * ms).toFixed(ms < 0.01 ? 1 : 0)} \u00b5s` : `${ms.toFixed(2)} ms`);

function shortened(text) {
  return text.length > MOST_CHARACTERS ? text.slice(0, 10) + "\u2026" + text.slice(11 - MOST_CHARACTERS) : text;
}

// A box's two lines.
function captions(item) {
  const time = item.ms ? `  ${showTime(item.ms)}` : "";
  const { node } = item;
  if (!node) {
    const loops = item.nodes.some((each) => /^(Stateless)?While$|NextIteration$/.test(each.op));
    const title = `${item.isOpen ? "\u2212" : "+"} ${shortened(item.label)}${loops ? " \u21bb" : ""}`;
    return [title, counted(item.nodes.length, "node") + time];
  }
  const others = node.side === "run" && node.links.length > 1 ? ` +${node.links.length - 1}` : "";
  const shape = node.outputs[0]?.match(/^\w+\[(.+)\]$/)?.[1].replaceAll(", ", "\u00d7");
  return [shortened(node.op) + others + time, [shortened(item.label), shape].filter(Boolean).join("  ")];
}

function markOf(item) {
  if (item.node) return item.node.mark;
  return ["unsupported", "repaired"].find((mark) => item.nodes.some((node) => node.mark === mark)) ?? "";
}

function measure(item) {
  const [main, rest] = (item.captions = captions(item));
  if (!item.children || !item.isOpen) {
    item.width = Math.max(main.length, rest.length) * CHARACTER + 16;
    item.height = BOX_HEIGHT;
    return;
  }
  item.children.forEach(measure);
  item.inside = layOut(item.children);
  item.width = Math.max(item.inside.width, (main.length + rest.length + 2) * CHARACTER) + 2 * PADDING;
  item.height = item.inside.height + TITLE_HEIGHT + 2 * PADDING;
}

function slowestBox(item) {
  return item.children && item.isOpen ? Math.max(...item.children.map(slowestBox)) : item.ms;
}

function drawEdges(edges) {
  const paths = { "edges": "", "edges back": "", "edges far": "", "arrows": "" };
  for (const { from, to, points, isBack, isFar } of edges) {
    // Edges that go back run beside those that go on.
    const aside = isBack ? 10 : 0;
    let [x, y] = [from.centre + aside, from.rowEnd];
    let path = `M${x} ${from.y + from.height}V${y}`;
    for (const point of [...points, to]) {
      const next = point.centre + (point === to ? aside : 0);
      const middle = (y + point.y) / 2;
      path += `C${x} ${middle} ${next} ${middle} ${next} ${point.y}` + (point === to ? "" : `V${point.rowEnd}`);
      [x, y] = [next, point.rowEnd];
    }
    paths[isBack ? "edges back" : isFar ? "edges far" : "edges"] += path;
    paths.arrows += isBack ? `M${from.centre + aside} ${from.y + from.height}l-3 5h6z` : `M${x} ${to.y}l-3-5h6z`;
  }
  return Object.entries(paths).map(([kind, d]) => d && svg("path", { class: kind, d }));
}

class View {
  constructor(section, title, nodes, choose) {
    Object.assign(this, { nodes, choose, zoom: 1, marked: [] });
    const button = (text, help, click) => html("button", { click, title: help }, text);
    const setAll = (isOpen) => () => {
      setAllOpen(this.root, isOpen);
      this.draw();
    };
    this.constants = html("input", { type: "checkbox", change: () => this.build() });
    this.constants.checked = nodes.every((node) => node.isConstant);
    this.canvas = html("div", { class: "canvas" });
    fill(section, {}, [
      html("div", { class: "bar" },
        html("h2", {}, title),
        html("span", { class: "faint" }, counted(nodes.length, "node")),
        nodes.some((node) => node.isConstant) && html("label", {}, this.constants, "constants "),
        button("open", "Open every scope", setAll(true)),
        button("close", "Close every scope", setAll(false)),
        button("\u2212", "Zoom out (Ctrl and the wheel)", () => this.zoomBy(1 / 1.4)),
        button("+", "Zoom in", () => this.zoomBy(1.4)),
        button("fit", "Fit the width", () => this.fit(0))),
      this.canvas,
    ]);
    this.listen();
  }

  listen() {
    const { canvas } = this;
    canvas.addEventListener("mousemove", (event) => {
      if (event.buttons === 1) canvas.scrollBy(-event.movementX, -event.movementY);
    });
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey) return;
      event.preventDefault();
      const { left, top } = canvas.getBoundingClientRect();
      this.zoomBy(Math.exp(-event.deltaY / 400), event.clientX - left, event.clientY - top);
    }, { passive: false });
  }

  build() {
    this.root = buildScopes(this.nodes.filter((node) => this.constants.checked || !node.isConstant));
    openSome(this.root, FIRST_BOXES);
    this.draw();
    this.fit(0.7);
    this.canvas.scrollTop = 0;
    const first = this.root.children.reduce((best, item) => (item.row < best.row ? item : best));
    this.canvas.scrollLeft = (first.centre + PADDING) * this.zoom - this.canvas.clientWidth / 2;
  }

  draw() {
    const { root } = this;
    root.children.forEach(measure);
    root.inside = layOut(root.children);
    this.mostMs = slowestBox(root);
    this.size = [root.inside.width + 2 * PADDING, root.inside.height + 2 * PADDING];
    this.picture = svg("svg", { viewBox: `${-PADDING} ${-PADDING} ${this.size.join(" ")}` }, this.drawInside(root));
    this.resize();
    this.canvas.replaceChildren(this.picture);
    this.mark(this.marked, this.markedAs);
  }

  drawInside(scope) {
    return [drawEdges(scope.inside.edges), scope.children.map((child) => this.drawItem(child))];
  }

  // The bar under a box is its time beside the slowest that shows.
  drawItem(item) {
    const { width, height, node } = item;
    const isOpen = item.children && item.isOpen;
    const [main, rest] = item.captions;
    // A wide scope has its title in the middle, where its edges arrive.
    const x = isOpen ? (width - (main.length + rest.length + 2) * CHARACTER) / 2 : 8;
    const activate = () => (node ? this.choose(node) : this.toggle(item));
    item.box = svg("g", {
      class: `box ${node ? "" : "scope"} ${isOpen ? "" : markOf(item)}`, tabindex: 0, role: "button",
      click: activate, keydown: (event) => event.key === "Enter" && activate(),
    },
      svg("title", {}, node ? node.name : item.label),
      svg("rect", { class: "face", width, height: isOpen ? TITLE_HEIGHT : height, rx: node ? 4 : 10 }),
      svg("text", { class: "main", x, y: 15 }, main),
      svg("text", isOpen ? { x: x + (main.length + 2) * CHARACTER, y: 15 } : { x, y: 29 }, rest),
      !isOpen && item.ms > 0 &&
        svg("rect", { class: "heat", x: 6, y: height - 5, width: ((width - 12) * item.ms) / this.mostMs, height: 3 }));
    const inside = `translate(${(width - item.inside?.width) / 2} ${TITLE_HEIGHT + PADDING})`;
    return svg("g", { transform: `translate(${item.x} ${item.y})` },
      isOpen && svg("rect", { class: "frame", width, height, rx: 10 }),
      // An edge from outside the scope ends at the scope, so a stub shows where it goes on.
      item.readsOutside && svg("path", { class: "edges", d: "M10 0v-6a2.5 2.5 0 1 1 .01 0" }),
      item.box,
      isOpen && svg("g", { transform: inside }, this.drawInside(item)));
  }

  // The scope's title stays where it was on the screen.
  toggle(scope) {
    const before = scope.box.getBoundingClientRect();
    scope.isOpen = !scope.isOpen;
    this.draw();
    const after = scope.box.getBoundingClientRect();
    this.canvas.scrollBy((after.left + after.right - before.left - before.right) / 2, after.top - before.top);
    scope.box.focus({ preventScroll: true });
  }

  resize() {
    fill(this.picture, { width: this.size[0] * this.zoom, height: this.size[1] * this.zoom }, []);
  }

  zoomBy(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    const { scrollLeft, scrollTop } = this.canvas;
    const before = this.zoom;
    this.zoom = Math.min(3, Math.max(0.02, before * factor));
    this.resize();
    this.canvas.scrollTo(((scrollLeft + x) * this.zoom) / before - x, ((scrollTop + y) * this.zoom) / before - y);
  }

  fit(leastZoom) {
    this.zoomBy(Math.max(leastZoom, Math.min(1, this.canvas.clientWidth / this.size[0])) / this.zoom);
  }

  // Outlines these nodes, or the closed scopes that they are in.
  mark(nodes, kind) {
    for (const box of this.picture.querySelectorAll(".chosen, .linked")) box.classList.remove("chosen", "linked");
    [this.marked, this.markedAs] = [nodes, kind];
    for (const node of nodes.filter((each) => this.constants.checked || !each.isConstant)) {
      let shown = node.item;
      for (let item = shown; item.parent; item = item.parent) if (!item.parent.isOpen) shown = item.parent;
      shown.box.classList.add(kind);
    }
  }

  // Also opens their scopes, and scrolls to the first.
  show(nodes, kind) {
    if (!this.constants.checked && nodes.some((node) => node.isConstant)) {
      this.constants.checked = true;
      this.build();
    }
    let hasOpened = false;
    for (const node of nodes) {
      for (let scope = node.item.parent; scope; scope = scope.parent) {
        hasOpened ||= !scope.isOpen;
        scope.isOpen = true;
      }
    }
    if (hasOpened) this.draw();
    this.mark(nodes, kind);
    if (!nodes.length) return;
    const box = nodes[0].item.box.getBoundingClientRect();
    const frame = this.canvas.getBoundingClientRect();
    if (box.top < frame.top || box.bottom > frame.bottom || box.left < frame.left || box.right > frame.right || hasOpened)
      nodes[0].item.box.scrollIntoView({ block: "center", inline: "center" });
  }
}

