// A lane for each node: the critical path on top, and below it the spans of its threads. Drawing
// skips from pixel to pixel, so it takes no longer for more spans.

class Timeline {
  static GUTTER = 84;
  static AXIS = 20;
  static BAND = 16;
  static ROW = 17;
  static GAP = 6;

  constructor(trace, choose) {
    Object.assign(this, { trace, canvas: byId("timeline"), scroller: byId("scroller") });
    Object.assign(this, { rows: [], legs: [], critical: new Set(), chosen: 0, from: 0, to: 1 });
    this.layOut();
    this.listen(choose);
  }

  // The spans at the top of each node's threads, in the order of time.
  rootsByNode() {
    const { trace } = this;
    const roots = new Map();
    for (let span = 1; span < trace.start.length; span++) {
      if (trace.parent[span] && !trace.loose[span]) continue;
      if (!roots.has(trace.node[span])) roots.set(trace.node[span], []);
      roots.get(trace.node[span]).push(span);
    }
    for (const spans of roots.values()) spans.sort((a, b) => trace.start[a] - trace.start[b]);
    return roots;
  }

  // A thread that takes steps has a stack of rows to itself. The node's many others share a few.
  stack(roots, stackOf) {
    const { trace } = this;
    const isScope = (span) => ["step", "label"].includes(trace.kindOf(span));
    const own = new Map(roots.filter(isScope).map((span) => [trace.thread[span], { rows: [] }]));
    const shared = [];
    for (const span of roots) {
      let stack = trace.loose[span] ? null : own.get(trace.thread[span]);
      stack ??= shared.find((each) => each.busyUntil <= trace.start[span]);
      if (!stack) shared.push((stack = { rows: [] }));
      stack.busyUntil = trace.end[span];
      stackOf[span] = stack;
    }
    return [...own.values(), ...shared];
  }

  layOut() {
    const { trace } = this;
    const stackOf = new Array(trace.start.length);
    const depth = new Uint16Array(trace.start.length);
    this.lanes = new Map();
    for (const [node, roots] of this.rootsByNode()) this.lanes.set(node, { node, stacks: this.stack(roots, stackOf) });
    for (let span = 1; span < stackOf.length; span++) {
      if (!stackOf[span]) depth[span] = depth[trace.parent[span]] + 1;
      stackOf[span] ??= stackOf[trace.parent[span]];
      (stackOf[span].rows[depth[span]] ??= []).push(span);
    }
    this.rowOf = stackOf;
    for (const lane of this.lanes.values()) {
      lane.rows = lane.stacks.flatMap((stack) => stack.rows).map((spans) => ({ spans }));
      for (const row of lane.rows) {
        row.spans.sort((a, b) => trace.start[a] - trace.start[b] || trace.end[a] - trace.end[b]);
        for (const span of row.spans) this.rowOf[span] = row;
      }
    }
  }

  // A row appears when it first has something in view, and stays until the view is next fitted.
  placeRows() {
    const { trace } = this;
    const { AXIS, BAND, ROW, GAP } = Timeline;
    const hasSomething = ({ spans }) => trace.start[spans[firstWhere(spans.length, (i) => trace.end[spans[i]] >= this.from)]] <= this.to;
    let top = AXIS;
    this.rows = [];
    for (const lane of this.lanes.values()) {
      lane.top = top;
      top += BAND;
      for (const row of lane.rows) {
        row.top = top;
        if (!(row.isShown ||= hasSomething(row))) continue;
        this.rows.push(row);
        top += ROW;
      }
      lane.bottom = top += GAP;
    }
    byId("extent").style.height = `${top}px`;
  }

  listen(choose) {
    const { canvas, trace } = this;
    let grip = null;
    canvas.onpointerdown = (event) => {
      grip = { x: event.clientX, y: event.clientY, from: this.from, to: this.to, scroll: this.scroller.scrollTop };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const span = grip ? 0 : this.spanAt(event);
      showTip(event, span ? `${trace.titleOf(span)}: ${showTime(trace.durationOf(span))}` : null);
      if (!grip || !(grip.hasMoved ||= Math.hypot(event.clientX - grip.x, event.clientY - grip.y) > 3)) return;
      const shift = (grip.x - event.clientX) / this.scale();
      this.scroller.scrollTop = grip.scroll + grip.y - event.clientY;
      this.show(grip.from + shift, grip.to + shift);
    };
    canvas.onpointerup = (event) => {
      if (grip && !grip.hasMoved && this.spanAt(event)) choose(this.spanAt(event));
      grip = null;
    };
    canvas.onpointerleave = (event) => showTip(event);
    canvas.ondblclick = (event) => this.spanAt(event) && this.fit(this.spanAt(event));
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaMode ? 30 : 1;
      if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.move((event.deltaX * pixels) / this.scale());
      else this.zoom(this.timeAt(event.offsetX), Math.exp((event.deltaY * pixels) / 400));
    }, { passive: false });
    addEventListener("keydown", (event) => {
      const width = this.to - this.from;
      const key = event.ctrlKey || event.metaKey ? "" : event.key;
      if (key === "w" || key === "s") this.zoom(this.from + width / 2, key === "w" ? 0.7 : 1 / 0.7);
      if (key === "a" || key === "d") this.move(key === "a" ? -width / 8 : width / 8);
    });
    this.scroller.onscroll = () => this.drawSoon();
  }

  scale() { return (this.canvas.clientWidth - Timeline.GUTTER) / (this.to - this.from); }
  timeAt(x) { return this.from + (x - Timeline.GUTTER) / this.scale(); }
  move(time) { this.show(this.from + time, this.to + time); }
  zoom(around, factor) { this.show(around - (around - this.from) * factor, around + (this.to - around) * factor); }

  show(from, to) {
    const whole = this.trace.summary.ms * 1e6;
    if (to - from < 200 || to - from > 4 * whole + 1000 || to < 0 || from > whole) return;
    Object.assign(this, { from, to });
    this.drawSoon();
  }

  showWithMargin(from, to) {
    const margin = Math.max((to - from) / 50, 200);
    for (const row of this.rows) row.isShown = false;
    this.show(from - margin, to + margin);
  }

  fit(span) { this.showWithMargin(this.trace.start[span], this.trace.end[span]); }

  reveal(span) {
    const { trace, scroller } = this;
    const width = this.to - this.from;
    if (trace.end[span] < this.from || trace.start[span] > this.to) this.move(trace.start[span] - width / 3 - this.from);
    this.placeRows();
    const top = this.rowOf[span].top - scroller.scrollTop;
    if (top < Timeline.AXIS || top > scroller.clientHeight - Timeline.ROW) scroller.scrollTop += top - scroller.clientHeight / 2;
  }

  spanAt({ offsetX, offsetY }) {
    const { trace } = this;
    const y = offsetY + this.scroller.scrollTop;
    const row = this.rows.find(({ top }) => y >= top && y < top + Timeline.ROW);
    if (!row || offsetX < Timeline.GUTTER) return 0;
    const time = this.timeAt(offsetX);
    const distance = (span) => (span ? Math.max(0, trace.start[span] - time, time - trace.end[span]) : Infinity);
    const next = firstWhere(row.spans.length, (i) => trace.end[row.spans[i]] >= time);
    const [before, after] = [row.spans[next - 1], row.spans[next]];
    const nearest = distance(before) < distance(after) ? before : after;
    return distance(nearest) * this.scale() < 3 ? nearest : 0;
  }

  drawSoon() {
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      this.draw();
    });
  }

  draw() {
    this.placeRows();
    this.canvas.style.height = `${this.scroller.clientHeight}px`;
    const { pen, width, height } = beginDrawing(this.canvas);
    const scroll = this.scroller.scrollTop;
    const scale = this.scale();
    const x = (time) => Math.max(-1e5, Math.min(1e5, Timeline.GUTTER + (time - this.from) * scale));
    const isSeen = (top, bottom) => bottom > scroll && top < scroll + height;
    const lanes = [...this.lanes.values()].filter(({ top, bottom }) => isSeen(top, bottom));
    pen.translate(0, -scroll);
    for (const lane of lanes) {
      pen.fillStyle = colour("line");
      pen.fillRect(0, lane.top, width, 1);
      pen.fillStyle = colour("ink");
      pen.font = `600 ${FONT}`;
      pen.fillText(shorten(this.trace.nodeName(lane.node), 12), 0, Math.max(lane.top, scroll + Timeline.AXIS) + 12, Timeline.GUTTER - 6);
    }
    pen.font = FONT;
    pen.save();
    pen.rect(Timeline.GUTTER, scroll, width, height);
    pen.clip();
    for (const row of this.rows) if (isSeen(row.top, row.top + Timeline.ROW)) this.drawRow(pen, row, x, width);
    this.drawPath(pen, x);
    this.drawChosen(pen, x);
    pen.restore();
    pen.translate(0, scroll);
    this.drawAxis(pen, x, width);
  }

  drawRow(pen, { top, spans }, x, width) {
    const { trace } = this;
    const [pathStart, pathEnd] = [this.legs[0]?.start, this.legs.at(-1)?.end];
    const showsPath = x(pathEnd) - x(pathStart) > width / 8 && pathEnd > this.from && pathStart < this.to;
    const pixel = 1 / this.scale();
    for (let i = 0, time = this.from; ; i++) {
      i = firstWhere(spans.length, (k) => trace.end[spans[k]] >= time, i);
      const span = spans[i];
      if (!span || trace.start[span] > this.to) break;
      const left = Math.max(x(trace.start[span]), Timeline.GUTTER);
      const size = Math.min(x(trace.end[span]), width) - left;
      pen.globalAlpha = !showsPath || this.critical.has(span) ? 1 : 0.4;
      pen.fillStyle = colourOfKind(trace.kindOf(span));
      pen.fillRect(left, top, Math.max(size - (size > 3), 1), Timeline.ROW - 1);
      if (size > 24) {
        pen.globalAlpha = Math.max(pen.globalAlpha, 0.6);
        pen.fillStyle = colour(trace.failed[span] ? "compute" : "on-span");
        pen.fillText(shorten(trace.titleOf(span), Math.floor((size - 6) / 6)), left + 3, top + Timeline.ROW / 2, size - 6);
      }
      time = Math.max(trace.end[span], time) + (size < 1 ? pixel : 0);
    }
    pen.globalAlpha = 1;
  }

  drawPath(pen, x) {
    const level = (node) => (this.lanes.get(node)?.top ?? 0) + Timeline.BAND / 2;
    for (const { start, end, span, node, cause } of this.legs) {
      if (end < this.from || start > this.to) continue;
      pen.strokeStyle = colour(cause);
      pen.lineWidth = cause === "wire" ? 2 : 6;
      pen.beginPath();
      pen.moveTo(x(start), level(cause === "wire" ? this.trace.node[span] : node));
      pen.lineTo(x(end) + 0.5, level(node));
      pen.stroke();
    }
  }

  drawChosen(pen, x) {
    const { trace, chosen } = this;
    const topOf = (span) => this.rowOf[span].top;
    if (!chosen) return;
    pen.strokeStyle = colour("chosen");
    pen.lineWidth = 2;
    const outline = (span) => pen.strokeRect(x(trace.start[span]), topOf(span), x(trace.end[span]) - x(trace.start[span]), Timeline.ROW - 1);
    outline(chosen);
    const source = trace.kindOf(chosen) === "backward" ? trace.origin[chosen] : trace.cause[chosen];
    if (!source) return;
    pen.setLineDash([4, 3]);
    pen.lineWidth = 1;
    outline(source);
    pen.beginPath();
    pen.moveTo(x(trace.end[source]), topOf(source) + Timeline.ROW / 2);
    pen.lineTo(x(trace.kindOf(chosen) === "wait" ? trace.end[chosen] : trace.start[chosen]), topOf(chosen) + Timeline.ROW / 2);
    pen.stroke();
  }

  drawAxis(pen, x, width) {
    const least = 110 / this.scale();
    const power = 10 ** Math.floor(Math.log10(least));
    const gap = power * [1, 2, 5, 10].find((factor) => power * factor >= least);
    const [unit, size] = gap >= 1e8 ? ["s", 1e9] : ["ms", 1e6];
    const digits = Math.max(0, -Math.floor(Math.log10(gap / size) + 1e-9));
    pen.fillStyle = colour("panel");
    pen.fillRect(0, 0, width, Timeline.AXIS);
    pen.fillStyle = colour("faint");
    for (let tick = Math.max(0, Math.ceil(this.from / gap)); tick * gap < this.to; tick++) {
      pen.fillRect(Math.round(x(tick * gap)), 4, 1, Timeline.AXIS - 4);
      pen.fillText(`${((tick * gap) / size).toFixed(digits)} ${unit}`, x(tick * gap) + 5, 10);
    }
  }
}
