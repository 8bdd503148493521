// Every step as a dot, by when it began and, on a logarithmic scale, how long it took.

class StepChart {
  static LEFT = 64;
  static MARGIN = 7;

  constructor(trace, choose) {
    this.trace = trace;
    this.canvas = byId("steps");
    this.canvas.onclick = (event) => choose(this.nearest(event));
    this.canvas.onpointerleave = (event) => showTip(event);
    this.canvas.onpointermove = (event) => {
      const step = trace.step[this.nearest(event)];
      showTip(event, `${trace.nodeName(trace.node[step])}, ${trace.titleOf(step)}: ${showTime(trace.durationOf(step))}`);
    };
  }

  placeAll(width, height) {
    const { trace } = this;
    const { LEFT, MARGIN } = StepChart;
    const level = (step) => Math.log(trace.durationOf(step) + 1);
    const lowest = level(trace.step[0]);
    const range = level(trace.step.at(-1)) - lowest || 1;
    this.x = Float32Array.from(trace.step, (step) => LEFT + ((width - LEFT - MARGIN) * trace.start[step]) / (trace.summary.ms * 1e6 || 1));
    this.y = Float32Array.from(trace.step, (step) => height - MARGIN - ((height - 2 * MARGIN) * (level(step) - lowest)) / range);
    this.placedFor = width;
  }

  nearest({ offsetX, offsetY }) {
    const distance = (rank) => (this.x[rank] - offsetX) ** 2 + (this.y[rank] - offsetY) ** 2;
    return this.x.reduce((best, _, rank) => (distance(rank) < distance(best) ? rank : best), 0);
  }

  draw(chosen) {
    const { trace } = this;
    const { pen, width, height } = beginDrawing(this.canvas);
    if (this.placedFor !== width) this.placeAll(width, height);
    pen.textAlign = "right";
    for (const rank of [0, trace.step.length - 1]) {
      pen.fillStyle = colour("line");
      pen.fillRect(StepChart.LEFT, Math.floor(this.y[rank]), width, 1);
      pen.fillStyle = colour("faint");
      pen.fillText(showTime(trace.durationOf(trace.step[rank])), StepChart.LEFT - 10, this.y[rank]);
    }
    const drawn = new Set();
    pen.globalAlpha = 0.55;
    trace.step.forEach((step, rank) => {
      const pixel = (this.x[rank] >> 1) * 1024 + (this.y[rank] >> 1);
      if (drawn.has(pixel)) return;
      drawn.add(pixel);
      pen.fillStyle = colour(trace.failed[step] ? "compute" : "faint");
      pen.fillRect(this.x[rank] - 1.5, this.y[rank] - 1.5, 3, 3);
    });
    pen.globalAlpha = 1;
    pen.fillStyle = colour("chosen");
    pen.arc(this.x[chosen], this.y[chosen], 5, 0, 2 * Math.PI);
    pen.fill();
  }
}
