// What the panels share. Users' text only ever becomes text nodes, or is drawn.

const byId = (id) => document.getElementById(id);
const FONT = "11px system-ui, sans-serif";

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const colours = new Map();
function colour(name) {
  if (!colours.has(name))
    colours.set(name, getComputedStyle(document.documentElement).getPropertyValue(`--${name}`));
  return colours.get(name);
}

function colourOfKind(kind) {
  const alike = { step: "scope", label: "scope", reply: "call", handoff: "call",
                  continuation: "serve", pass: "scope", gradient: "backward" };
  return colour(alike[kind] ?? kind);
}

function swatch(name) {
  return element("span", { className: "swatch", style: `background: var(--${name})` });
}

function showTime(nanoseconds) {
  const [unit, size] = nanoseconds < 999.5e3 ? ["µs", 1e3] : nanoseconds < 999.5e6 ? ["ms", 1e6] : ["s", 1e9];
  const number = nanoseconds / size;
  return `${number.toFixed(!number || number >= 99.95 ? 0 : number >= 9.995 || number < 1 ? 1 : 2)} ${unit}`;
}

function showBytes(bytes) {
  const unit = Math.min(3, Math.floor(Math.log2(bytes) / 10));
  return `${unit ? (bytes / 1024 ** unit).toFixed(1) : bytes} ${["B", "KiB", "MiB", "GiB"][unit]}`;
}

const showCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const shorten = (text, most) => (text.length > most ? `${text.slice(0, Math.max(0, most - 1))}…` : text);

// Clears it, at the screen's own resolution.
function beginDrawing(canvas) {
  const { clientWidth: width, clientHeight: height } = canvas;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  pen.textBaseline = "middle";
  return { pen, width, height };
}

function showTip(event, text) {
  const tip = byId("tip");
  tip.hidden = !text;
  tip.textContent = text ?? "";
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${event.clientY + 16}px`;
}

// A column whose heading starts with "#" holds numbers.
function fillTable(table, headings, rows) {
  const cell = (tag, content, i) => element(tag, { className: headings[i][0] === "#" ? "number" : "" }, ...[content].flat());
  table.replaceChildren(
    element("tr", {}, ...headings.map((heading, i) => cell("th", heading.replace("#", ""), i))),
    ...rows.map(({ cells, onclick }) =>
      element("tr", { onclick, className: onclick ? "choosable" : "" }, ...cells.map((content, i) => cell("td", content, i)))));
}

// A bar of times by cause, of which `whole` would fill it.
function splitBar(times, whole) {
  const part = ([cause, time]) => element("span", { style: `width: ${(100 * time) / whole}%; background: var(--${cause})` });
  return element("div", { className: "split" }, ...Object.entries(times).map(part));
}
