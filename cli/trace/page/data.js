// The trace, as columns by span. Times are nanoseconds, and the span 0 stands for none.

async function unpack(base64) {
  const text = atob(base64);
  const packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function readColumns(bytes, lengths) {
  const wide = /^(start|end|arrived|amount|legDuration|edge(Queue|Wire|Compute|Waiting))$/;
  const columns = {};
  let at = 0;
  for (const [name, length] of Object.entries(lengths)) {
    const column = (columns[name] = wide.test(name) ? new Float64Array(length) : new Uint32Array(length));
    for (let i = 0, value = 0; i < length; i++) {
      const sign = bytes[at] & 1 ? -1 : 1;
      let change = (bytes[at] & 127) >> 1;
      for (let weight = 64; bytes[at++] > 127; weight *= 128) change += (bytes[at] & 127) * weight;
      column[i] = value += sign * change;
    }
  }
  return columns;
}

// The first index from 0 to `count` for which `isPast` holds.
function firstWhere(count, isPast, low = 0) {
  for (let high = count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

class Trace {
  static async load(base64) {
    const bytes = await unpack(base64);
    const cut = bytes.indexOf(10);
    const about = JSON.parse(new TextDecoder().decode(bytes.subarray(0, cut)));
    return Object.assign(new Trace(), about, readColumns(bytes.subarray(cut + 1), about.columns));
  }

  texts = new Map();

  textAt(offset) {
    if (!this.texts.has(offset)) {
      const bytes = Uint8Array.from(this.text.subarray(offset, this.text.indexOf(0, offset)));
      this.texts.set(offset, new TextDecoder().decode(bytes));
    }
    return this.texts.get(offset);
  }

  nameOf(span) { return this.textAt(this.name[span]); }
  kindOf(span) { return span ? this.kinds[this.kind[span]] : "program"; }
  durationOf(span) { return this.end[span] - this.start[span]; }
  nodeName(node) { return this.summary.nodes[node - 1]?.name ?? ""; }

  titleOf(span) {
    const kind = this.kindOf(span);
    const name = this.nameOf(span);
    if (!span) return "the program, between steps";
    if (kind === "step" && this.amount[span]) return `${name} ${this.amount[span]}`;
    const before = { call: "call ", wait: "wait for ", reply: "reply ", backward: "∇ " }[kind];
    return (before ?? "") + name;
  }

  within(span, kind) {
    while (span && this.kindOf(span) !== kind) span = this.parent[span];
    return span;
  }

  // Steps are ranked from the shortest to the longest.
  pathOf(rank) {
    const legs = [];
    let start = this.start[this.step[rank]];
    for (let i = rank ? this.pathEnd[rank - 1] : 0; i < this.pathEnd[rank]; i++) {
      const end = start + this.legDuration[i];
      legs.push({ start, end, span: this.legSpan[i], node: this.legNode[i], cause: this.causes[this.legKind[i]] });
      start = end;
    }
    return legs;
  }

  // Of a call, or of a span that serves, answers or waits for one; or -1.
  edgeOf(span) {
    const call = this.kindOf(span) === "call" ? span : this.origin[span];
    const edge = firstWhere(this.edgeCall.length, (i) => this.edgeCall[i] >= call);
    return this.edgeCall[edge] === call ? edge : -1;
  }

  // The spans that took their gradients from this one.
  fedBy(span) {
    const first = firstWhere(this.feedFrom.length, (i) => this.feedFrom[i] >= span);
    const last = firstWhere(this.feedFrom.length, (i) => this.feedFrom[i] > span, first);
    return [...new Set(this.feedTo.subarray(first, last))];
  }

  // Where a gradient that was sent came in, or 0.
  receiptOf(sent) {
    if (!this.receipts) {
      const gradient = this.kinds.indexOf("gradient");
      this.receipts = new Map();
      this.cause.forEach((cause, i) => cause && this.kind[i] === gradient && this.receipts.set(cause, i));
    }
    return this.receipts.get(sent) ?? 0;
  }
}
