// One step's backward graph, from the loss on the left, with a lane for each node.

class Graph {
  static MOST_VERTICES = 1500;
  static GUTTER = 84;
  static COLUMN = 132;
  static WIDTH = 104;
  static ROW = 26;

  constructor(trace, choose) {
    Object.assign(this, { trace, choose, shapes: new Map() });
  }

  // The ops and leaves that a span's gradients reached, through any other nodes.
  successorsOf(span) {
    const { trace } = this;
    const found = [];
    const seen = new Set();
    for (const pending = trace.fedBy(span); pending.length; ) {
      const next = pending.pop();
      if (seen.has(next)) continue;
      seen.add(next);
      if (trace.kindOf(next) === "backward" || !trace.peer[next]) found.push(next);
      else if (trace.receiptOf(next)) pending.push(...trace.fedBy(trace.receiptOf(next)));
    }
    return found;
  }

  collect(step) {
    const { trace } = this;
    const vertices = new Map();
    const add = (span) => vertices.size < Graph.MOST_VERTICES && !vertices.has(span) && vertices.set(span, { span, column: 0 });
    const isInStep = (span) => trace.node[span] === trace.node[step] && trace.thread[span] === trace.thread[step] && trace.start[span] <= trace.end[step];
    for (let span = step + 1; isInStep(span); span++) {
      if (trace.kindOf(span) === "backward") add(span);
      else if (trace.kindOf(span) === "gradient" && trace.receiptOf(span)) this.successorsOf(trace.receiptOf(span)).forEach(add);
    }
    for (const vertex of vertices.values()) (vertex.successors = this.successorsOf(vertex.span)).forEach(add);
    return vertices;
  }

  // A span starts after all that feed it, so the order of time is one that the edges agree with.
  layOut(vertices) {
    const { trace } = this;
    const inOrder = [...vertices.values()].sort((a, b) => trace.start[a.span] - trace.start[b.span]);
    for (const vertex of inOrder)
      for (const next of vertex.successors.map((span) => vertices.get(span)))
        if (next) next.column = Math.max(next.column, vertex.column + 1);
    const lanes = new Map([...new Set(inOrder.map(({ span }) => trace.node[span]))].sort((a, b) => a - b).map((node) => [node, { node, filled: [] }]));
    const isLeaf = ({ span }) => trace.kindOf(span) !== "backward";
    for (const vertex of inOrder.sort((a, b) => isLeaf(a) - isLeaf(b))) {
      const { filled } = (vertex.lane = lanes.get(trace.node[vertex.span]));
      vertex.row = filled[vertex.column] ?? 0;
      filled[vertex.column] = vertex.row + 1;
    }
    let top = 0;
    for (const lane of lanes.values()) {
      lane.top = top;
      lane.height = Math.max(...lane.filled.filter(Boolean)) * Graph.ROW + 8;
      top += lane.height + 4;
    }
    for (const vertex of inOrder) {
      vertex.x = Graph.GUTTER + vertex.column * Graph.COLUMN;
      vertex.y = vertex.lane.top + 4 + (vertex.row + 0.5) * Graph.ROW;
    }
    return { lanes, height: top, width: Math.max(...inOrder.map(({ x }) => x)) + Graph.WIDTH + 8 };
  }

  static shape(tag, attributes, ...children) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
    made.append(...children);
    return made;
  }

  drawVertex({ span, x, y }, critical) {
    const { trace } = this;
    const { shape, WIDTH } = Graph;
    const isLeaf = trace.kindOf(span) !== "backward";
    const time = isLeaf ? "" : showTime(trace.durationOf(span));
    const vertex = shape("g", { class: `vertex ${isLeaf ? "leaf" : ""} ${critical.has(span) ? "critical" : ""}`, transform: `translate(${x} ${y})` },
      shape("title", {}, trace.nameOf(span)),
      shape("rect", { y: -10, width: WIDTH, height: 20, rx: isLeaf ? 10 : 4 }),
      shape("text", { x: isLeaf ? 8 : 5, y: 4 }, shorten(trace.nameOf(span), isLeaf ? 15 : 15 - time.length)),
      shape("text", { x: WIDTH - 4, y: 4, "text-anchor": "end" }, time));
    vertex.onclick = () => this.choose(span);
    this.shapes.set(span, vertex);
    return vertex;
  }

  drawEdge(from, to, critical) {
    const left = from.x + Graph.WIDTH;
    const bend = to.x - (Graph.COLUMN - Graph.WIDTH) / 2;
    const kinds = `${from.lane === to.lane ? "" : "crossing"} ${critical.has(from.span) && critical.has(to.span) ? "critical" : ""}`;
    return Graph.shape("path", { class: kinds, d: `M${left} ${from.y} C${bend} ${from.y} ${bend} ${to.y} ${to.x} ${to.y}` });
  }

  draw(step, critical) {
    const { shape } = Graph;
    const vertices = this.collect(step);
    this.shapes.clear();
    byId("graph-note").textContent = !vertices.size ? "This step has no backward pass."
      : vertices.size === Graph.MOST_VERTICES ? `Only its first ${showCount(vertices.size, "op")} are shown.`
      : "Red is on the critical path, and dashes cross to another node.";
    if (!vertices.size) return byId("graph").replaceChildren();
    const { lanes, height, width: needed } = this.layOut(vertices);
    const room = byId("graph").clientWidth;
    const width = Math.max(needed, room);
    const shrink = needed < 1.3 * room ? room / width : 1;
    const picture = shape("svg", { viewBox: `0 0 ${width} ${height}`, width: width * shrink, height: height * shrink });
    for (const lane of lanes.values())
      picture.append(shape("rect", { class: "lane", y: lane.top, width, height: lane.height, rx: 4 }),
                     shape("text", { class: "lane-name", x: 6, y: lane.top + 21 }, shorten(this.trace.nodeName(lane.node), 10)));
    for (const vertex of vertices.values())
      for (const next of vertex.successors) if (vertices.has(next)) picture.append(this.drawEdge(vertex, vertices.get(next), critical));
    for (const vertex of vertices.values()) picture.append(this.drawVertex(vertex, critical));
    byId("graph").replaceChildren(picture);
  }

  mark(chosen) {
    for (const [span, vertex] of this.shapes) vertex.classList.toggle("chosen", span === chosen);
  }
}
