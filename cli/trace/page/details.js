// All that is known of one span.

function describeSpan(trace, span, legs, choose) {
  const kind = trace.kindOf(span);
  const facts = [];
  const add = (name, ...value) => value.at(-1) && facts.push(element("dt", {}, name), element("dd", {}, ...value));
  const link = (other) => other && element("button", { className: "link", onclick: () => choose(other) },
                                           `${trace.titleOf(other)} on ${trace.nodeName(trace.node[other])}`);
  const onPath = legs.filter((leg) => leg.span === span).reduce((sum, leg) => sum + leg.end - leg.start, 0);
  add("Kind", kind === "call" ? `${trace.styles[trace.style[span]]} call` : kind);
  add("Outcome", trace.failed[span] && "failed");
  add("Node", `${trace.nodeName(trace.node[span])}, thread ${trace.thread[span]}`);
  add("Peer", trace.nodeName(trace.peer[span]));
  add("Began", `${(trace.start[span] / 1e6).toFixed(3)} ms`);
  add("Took", showTime(trace.durationOf(span)));
  add("On the path", onPath && showTime(onPath));
  add("Shapes", trace.textAt(trace.details[span]));
  add(["call", "reply"].includes(kind) ? "Message" : "Memory", kind !== "step" && trace.amount[span] && showBytes(trace.amount[span]));
  add("Within", link(trace.parent[span]));
  add(kind === "wait" ? "Ended by" : "Caused by", link(trace.cause[span]));
  if (kind === "backward") {
    add("Forward op", link(trace.origin[span]));
    add("Forward call", link(trace.origin[trace.within(trace.origin[span], "serve")]));
  }
  const edge = trace.edgeOf(span);
  if (edge >= 0) {
    add("Call", kind !== "call" && trace.edgeCall[edge] !== trace.cause[span] && link(trace.edgeCall[edge]));
    add("Function", kind !== "serve" && link(trace.edgeServe[edge]));
    for (const part of ["Queue", "Wire", "Compute", "Waiting"]) add(part, swatch(part.toLowerCase()), showTime(trace[`edge${part}`][edge]));
  }
  byId("details").replaceChildren(element("h3", {}, trace.titleOf(span)), element("dl", {}, ...facts));
}
