// Elements and numbers. Strings become text nodes, so a user's names stay text.

const SPLIT_TITLES = { val: "validation", calibration: "calibration", test: "test" };
const COLOURS = 8;

const byId = (id) => document.getElementById(id);
const colourOf = (index) => `var(--c${index % COLOURS})`;
const nameOf = (name) => page.names[name].name;
const positions = (count) => [...Array(count).keys()];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function fill(node, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(key, value);
    else if (value !== null) node.setAttribute(key, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== null));
  return node;
}

function html(tag, attributes = {}, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function replace(node, ...children) {
  node.replaceChildren();
  fill(node, {}, children);
}

function options(pairs) {
  return pairs.map(([value, text]) => html("option", { value }, text));
}

function legendItem(symbol, colour, text) {
  return html("span", {}, html("i", { style: `color:${colour}` }, symbol), text);
}

function formatNumber(value, digits = 4) {
  if (Number.isNaN(value)) return "";
  const size = Math.abs(value);
  if (size >= 1e9 || (size > 0 && size < 1e-4)) return Number(value.toPrecision(digits)).toExponential();
  if (size >= 1e4) return Math.round(value).toLocaleString("en");
  return String(Number(value.toPrecision(digits)));
}

function estimate(model, split, name) {
  const value = model.values[split][name];
  const width = model.widths[split][name];
  const { decimals } = page.names[name];
  if (decimals === null || !Number.isFinite(value)) return [formatNumber(value)];
  const interval = Number.isNaN(width)
    ? null
    : html("small", {}, ` ± ${width < Infinity ? width.toFixed(decimals) : "∞"}`);
  return [value.toFixed(decimals), interval];
}

function valuesTable(model, names) {
  const splits = page.splits.filter((split) => split !== "calibration");
  const titles = splits.map((split) => html("th", {}, SPLIT_TITLES[split]));
  const cells = (name) => splits.map((split) => html("td", {}, estimate(model, split, name)));
  const rows = names.map((name) => html("tr", {}, html("td", {}, nameOf(name)), cells(name)));
  return html("table", {}, html("tr", {}, html("th"), titles), rows);
}

function shellWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`;
}
