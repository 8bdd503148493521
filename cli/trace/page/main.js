// Ties the panels to one chosen step and one chosen span.

class Page {
  constructor(trace) {
    this.trace = trace;
    this.timeline = new Timeline(trace, (span) => this.chooseSpan(span));
    this.graph = new Graph(trace, (span) => this.chooseSpan(span));
    this.chart = new StepChart(trace, (rank) => this.chooseStep(rank));
    this.ranks = { typical: (trace.step.length - 1) >> 1, slowest: trace.step.length - 1 };
    for (const [name, rank] of Object.entries(this.ranks)) byId(name).onclick = () => this.chooseStep(rank);
    byId("earlier").onclick = () => this.chooseNeighbour(-1);
    byId("later").onclick = () => this.chooseNeighbour(1);
    byId("fit-step").onclick = () => this.timeline.fit(trace.step[this.rank]);
    byId("fit-all").onclick = () => this.timeline.showWithMargin(0, trace.summary.ms * 1e6);
    byId("legend").append("Critical path:", ...["compute", "wire", "queue"].map((cause) => element("li", {}, swatch(cause), cause)));
    addEventListener("resize", () => this.redraw());
    matchMedia("(prefers-color-scheme: dark)").onchange = () => this.redraw();
    this.showTotals();
    this.showEdges();
    byId("details").append("Click a span.");
    for (const id of ["steps-panel", "graph-panel", "causes-panel", "fit-step", "legend"]) byId(id).hidden = !trace.step.length;
    if (trace.step.length) this.chooseStep(this.ranks.typical);
    else byId("fit-all").click();
  }

  showTotals() {
    const { summary, title } = this.trace;
    const nodes = summary.nodes.filter((node) => node.spans).length;
    document.title = `${title} – gradwire`;
    byId("title").textContent = title;
    byId("totals").textContent = `${showCount(summary.steps, "step")} and ${showCount(summary.spans, "span")} on ${showCount(nodes, "node")}, over ${showTime(summary.ms * 1e6)}`;
    const notes = summary.stragglers.map(({ node, reason, ms }) => reason === "is_slow"
      ? `Straggler: ${node} takes ${showTime(ms * 1e6)} a step, far longer than the others.`
      : `Straggler: ${node} holds up each step of the others by ${showTime(ms * 1e6)}.`);
    const unfinished = summary.nodes.filter((node) => !node.complete).map((node) => node.name);
    if (summary.dropped_spans) notes.push(`Dropped for want of room: ${showCount(summary.dropped_spans, "span")}.`);
    if (unfinished.length) notes.push(`The last spans of ${shorten(unfinished.join(", "), 200)} are missing.`);
    byId("notes").append(...notes.map((note) => element("li", {}, note)));
  }

  showEdges() {
    const edges = this.trace.summary.edges.slice(0, 10);
    const longest = Math.max(...edges.map((edge) => edge.mean_ms));
    const parts = ["queue", "wire", "compute", "waiting"];
    fillTable(byId("edges"), ["function", "edge", "#calls", "#mean", " ", ...parts.map((part) => `#${part}`)], edges.map((edge) => ({
      cells: [edge.function, `${edge.from} → ${edge.to}`, edge.calls.toLocaleString("en"), showTime(edge.mean_ms * 1e6),
              splitBar(Object.fromEntries(parts.map((part) => [part, edge[`${part}_ms`]])), longest),
              ...parts.map((part) => showTime(edge[`${part}_ms`] * 1e6))],
    })));
  }

  // Legs that would be described alike, as one, the longest first. Each stands for its longest.
  causesOf(legs) {
    const { trace } = this;
    const causes = new Map();
    for (const leg of legs.toSorted((a, b) => b.end - b.start - (a.end - a.start))) {
      const where = (leg.cause === "wire" ? `${trace.nodeName(trace.node[leg.span])} → ` : "") + trace.nodeName(leg.node);
      const what = trace.titleOf(leg.span);
      const key = JSON.stringify([leg.cause, where, what]);
      if (!causes.has(key)) causes.set(key, { ...leg, where, what, time: 0 });
      causes.get(key).time += leg.end - leg.start;
    }
    return [...causes.values()].sort((a, b) => b.time - a.time);
  }

  chooseStep(rank) {
    const { trace, timeline } = this;
    const step = trace.step[(this.rank = rank)];
    timeline.legs = trace.pathOf(rank);
    timeline.critical = new Set();
    for (const leg of timeline.legs)
      for (let span = leg.span; span && !timeline.critical.has(span); span = trace.parent[span]) timeline.critical.add(span);
    for (const [name, own] of Object.entries(this.ranks)) byId(name).ariaPressed = own === rank;
    const causes = this.causesOf(timeline.legs);
    const share = (time) => `${Math.round((100 * time) / trace.durationOf(step))}%`;
    const largest = causes[0];
    byId("verdict").replaceChildren(
      element("b", {}, `${trace.nodeName(trace.node[step])}, ${trace.titleOf(step)}: ${showTime(trace.durationOf(step))}.`),
      largest ? ` Largest cause: ${showTime(largest.time)} (${share(largest.time)}) of ${largest.cause} on ${largest.where}, in ${largest.what}` : "");
    fillTable(byId("causes"), ["#time", "#share", "cause", "where", "what"], causes.slice(0, 10).map((each) => ({
      cells: [showTime(each.time), share(each.time), [swatch(each.cause), each.cause], each.where, each.what],
      onclick: each.span ? () => this.chooseSpan(each.span) : null,
    })));
    timeline.fit(step);
    this.redraw();
    this.chooseSpan(largest?.span || step);
  }

  // Spans are in the order of their threads, and then of time.
  chooseNeighbour(direction) {
    const { step, node } = this.trace;
    const now = step[this.rank];
    const distance = (rank) => (node[step[rank]] === node[now] && (step[rank] - now) * direction > 0 ? Math.abs(step[rank] - now) : Infinity);
    this.chooseStep(step.reduce((best, _, rank) => (distance(rank) < distance(best) ? rank : best), this.rank));
  }

  chooseSpan(span) {
    this.timeline.chosen = span;
    this.timeline.reveal(span);
    this.timeline.drawSoon();
    this.graph.mark(span);
    describeSpan(this.trace, span, this.timeline.legs, (other) => this.chooseSpan(other));
  }

  redraw() {
    colours.clear();
    this.timeline.drawSoon();
    if (!this.trace.step.length) return;
    this.chart.draw(this.rank);
    this.graph.draw(this.trace.step[this.rank], this.timeline.critical);
    this.graph.mark(this.timeline.chosen);
  }
}

let page;
Trace.load(byId("trace").textContent).then((trace) => {
  byId("trace").remove();
  document.querySelector("main").hidden = false;
  page = new Page(trace);
}).catch((error) => {
  byId("totals").textContent = `This page is damaged, or this browser is too old for it: ${error}`;
  throw error;
});
