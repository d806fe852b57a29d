// What the plots share: scales, frames, marks, handles and the tooltip.

const REACH = 24; // pixels within which the pointer means a model
const LETTER = 7; // pixels

function scale([low, high], from, to) {
  const toPixel = (value) => clamp(from + ((value - low) / (high - low)) * (to - from), -1e5, 1e5);
  const toValue = (pixel) => low + ((pixel - from) / (to - from)) * (high - low);
  return Object.assign(toPixel, { low, high, from, to, toValue });
}

function extent(values, padding) {
  const finite = values.filter(Number.isFinite);
  if (!finite.length) return [0, 1];
  const low = finite.reduce((a, b) => Math.min(a, b));
  const high = finite.reduce((a, b) => Math.max(a, b));
  const span = high - low > 1e-9 * Math.abs(high) ? high - low : Math.abs(high) || 1;
  return [low - padding * span, high + padding * span];
}

const fittedRanges = new Map(); // they do not depend on the bounds, so filtering need not wait for them

function rangeOf(name, splits) {
  const key = String([name, splits, state.intervals, state.clicked]);
  if (!fittedRanges.has(key)) fittedRanges.set(key, fitRange(name, splits));
  return state.zoom[name] ?? fittedRanges.get(key);
}

/** Around the front and the models near it, so that one diverged trial cannot squeeze the front into a speck. */
function fitRange(name, splits) {
  const values = (models) => models.flatMap((model) => splits.map((split) => model.values[split][name]));
  const focus = page.models.filter((model, index) => model.front || model.equal || index === state.clicked);
  const core = values(page.baseline ? [...focus, page.baseline] : focus);
  const [low, high] = extent(core, 0.5);
  const near = values(page.models).filter((value) => value >= low && value <= high);
  const limits = (model) => [-1, 1].map((side) => model.values[splits[0]][name] + side * model.widths[splits[0]][name]);
  return extent([...core, ...near, ...(state.intervals ? focus.flatMap(limits) : [])], 0.06);
}

function ticks(along, spacing) {
  const rough = ((along.high - along.low) * spacing) / Math.abs(along.to - along.from);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.8);
  const first = Math.ceil(along.low / step);
  return positions(Math.max(Math.floor(along.high / step) - first + 1, 0)).map((i) => (first + i) * step);
}

function shorten(text, pixels) {
  const letters = Math.floor(pixels / LETTER);
  return text.length > letters ? `${text.slice(0, letters - 1)}…` : text;
}

function label(x, y, text, anchor = "start", kind = "") {
  return svg("text", { x, y, "text-anchor": anchor, class: kind }, text);
}

const point = (x, y) => `${x.toFixed(1)} ${y.toFixed(1)}`;
const isPoint = ([x, y]) => Number.isFinite(x + y);

function polyline(points) {
  return points
    .filter(isPoint)
    .map(([x, y], i) => (i ? "L" : "M") + point(x, y))
    .join("");
}

function stroke(d, color, width, more = {}) {
  return svg("path", { d, style: `color:${color}`, "stroke-width": width, ...more });
}

/** Thousands of dots are quick as one path of strokes without length. */
function dots(points, color, size, more = {}) {
  return stroke(
    points
      .filter(isPoint)
      .map(([x, y]) => `M${point(x, y)}h.01`)
      .join(""),
    color,
    size,
    more,
  );
}

function ring([cx, cy], color, r, kind = "") {
  return isPoint([cx, cy]) ? svg("circle", { cx, cy, r, class: `ring ${kind}`, style: `color:${color}` }) : null;
}

/** Axes with a grid. What is added to `inside` is cut off at their edges. */
function frame(width, height, xRange, yRange, xTitle, yTitle) {
  const top = 36;
  const y = scale(yRange, height - 46, top);
  const yTicks = ticks(y, Math.min(55, height / 7));
  const left = 16 + LETTER * Math.max(...yTicks.map((tick) => formatNumber(tick, 8).length), 3);
  const x = scale(xRange, left, width - 14);
  const xTicks = ticks(x, 85);
  const grid = [
    ...xTicks.map((tick) => `M${point(x(tick), y.from)}V${y.to}`),
    ...yTicks.map((tick) => `M${point(x.from, y(tick))}H${x.to}`),
  ];
  const box = { x: left, y: top, width: x.to - left, height: y.from - top };
  const inside = svg("svg", { ...box, viewBox: Object.values(box).join(" ") });
  const root = svg(
    "svg",
    { width, height, role: "img", "aria-label": `${yTitle} against ${xTitle}` },
    svg("path", { class: "grid", d: grid.join("") }),
    svg("path", { class: "axis", d: `M${left} ${top}V${y.from}H${x.to}` }),
    xTicks.map((tick) => label(x(tick), y.from + 20, formatNumber(tick, 8), "middle", "tick-x")),
    yTicks.map((tick) => label(left - 12, y(tick) + 4, formatNumber(tick, 8), "end", "tick-y")),
    label((left + x.to) / 2, height - 6, shorten(xTitle, box.width), "middle", "name"),
    label(0, 18, shorten(yTitle, width), "start", "name"),
    inside,
  );
  return { root, inside, x, y };
}

function pointerAt(event, host) {
  const box = host.getBoundingClientRect();
  return [event.clientX - box.left, event.clientY - box.top];
}

/** The host gets the events, since the element that was grabbed is drawn anew as it moves. */
function drag(start, host, onMove, onEnd) {
  const listeners = new AbortController();
  const end = (event) => {
    listeners.abort();
    onEnd(event.type === "pointerup" ? pointerAt(event, host) : null); // a finger that scrolls cancels
  };
  start.stopPropagation();
  byId("tooltip").hidden = true;
  host.setPointerCapture(start.pointerId);
  host.addEventListener("pointermove", (event) => onMove(pointerAt(event, host)), listeners);
  host.addEventListener("pointerup", end, listeners);
  host.addEventListener("pointercancel", end, listeners);
}

/** The bounds on a name, and one without a limit in its natural direction if there is none. */
function boundsOn(name) {
  const set = view.bounds.filter((bound) => bound.name === name);
  const sign = defaultSign(name);
  return set.some((bound) => bound.sign[0] === sign[0]) ? set : [...set, { name, sign, limit: null }];
}

/** Where a bound lies along a scale, and the end of the scale that it cuts off. */
function boundPixels(bound, along) {
  const end = along(bound.sign.startsWith("<") ? along.high : along.low);
  return [bound.limit === null ? end : along(clamp(bound.limit, along.low, along.high)), end];
}

/** It moves along x (dimension 0) or y (1), at `across` on the other. Back at its end, the bound is removed. */
function handle(host, bound, along, dimension, across) {
  const [at, end] = boundPixels(bound, along);
  const decimals = clamp(Math.ceil(-Math.log10((along.high - along.low) / 200)), 0, 100);
  const move = (pointer) => {
    const pixel = clamp(pointer[dimension], Math.min(along.from, along.to), Math.max(along.from, along.to));
    const limit = Number(along.toValue(pixel).toFixed(decimals));
    dragBound(bound.name, bound.sign, Math.abs(pixel - end) < 3 ? null : limit);
  };
  return svg(
    "g",
    {
      class: bound.limit === null ? "handle" : "handle set",
      "data-name": nameOf(bound.name),
      transform: dimension ? `translate(${across} ${at}) rotate(90)` : `translate(${at} ${across})`,
      pointerdown: (event) => drag(event, host, move, writeAddress),
      touchstart: (event) => event.preventDefault(), // or the page would scroll
    },
    svg("title", {}, `Drag to bound ${nameOf(bound.name)}`),
    svg("rect", { x: -18, y: -16, width: 36, height: 32, fill: "transparent" }),
    svg("rect", { class: "grip", x: -6, y: -9, width: 12, height: 18, rx: 4 }),
    svg("path", { d: "M-1.5 -4v8M1.5 -4v8" }),
  );
}

/** `distances` gives each model's distance from a point, in pixels. */
function nearest(distances, pointer) {
  let found = null;
  let least = REACH;
  distances(pointer).forEach((distance, model) => {
    if (distance < least) {
      found = model;
      least = distance;
    }
  });
  return found;
}

function titleOf(model) {
  return `Trial ${model.trial}${page.groups.length > 1 ? `, ${page.groups[model.group]}` : ""}`;
}

function showTooltip(event, host, distances) {
  const tooltip = byId("tooltip");
  const found = event.buttons || event.pointerType === "touch" ? null : nearest(distances, pointerAt(event, host));
  tooltip.hidden = found === null;
  host.style.cursor = found === null ? "" : "pointer";
  if (found === null) return;
  const model = page.models[found];
  const command = html("p", { class: "hint" }, commandFor(model.folder, [["--trial", model.trial]]).join(" "));
  replace(tooltip, html("strong", {}, titleOf(model)), valuesTable(model, namesInUse()), command);
  tooltip.style.left = "0";
  const fitsRight = event.clientX + 16 + tooltip.offsetWidth < innerWidth;
  tooltip.style.left = `${fitsRight ? event.clientX + 16 : Math.max(event.clientX - 16 - tooltip.offsetWidth, 4)}px`;
  tooltip.style.top = `${Math.max(Math.min(event.clientY + 12, innerHeight - tooltip.offsetHeight - 4), 4)}px`;
}

/** Hovering shows a model and a click takes it. With `zooming`, a mouse that moves on draws a box instead. */
function makeInteractive(host, distances, zooming) {
  host.onpointermove = (event) => showTooltip(event, host, distances);
  host.onpointerleave = () => (byId("tooltip").hidden = true);
  host.onpointerdown = (event) => {
    if (event.button) return;
    const start = pointerAt(event, host);
    const canZoom = zooming && event.pointerType === "mouse";
    const onEnd = (end) => {
      if (!end) return;
      const found = nearest(distances, end);
      const isClick = Math.hypot(end[0] - start[0], end[1] - start[1]) < 6;
      if (isClick && found !== null) take(found);
      else if (canZoom) zooming.end(start, end);
    };
    drag(event, host, (pointer) => canZoom && zooming.move(start, pointer), onEnd);
  };
}
