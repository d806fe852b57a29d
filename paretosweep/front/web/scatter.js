// Two names against each other: the large plot, and the small ones for each pair of axes.

const MAX_PAIRED_AXES = 8;

const shownSplits = () => (state.split === "both" ? ["val", "test"] : [state.split]);

function axisTitle(name) {
  const better = { min: " (lower is better)", max: " (higher is better)" };
  return nameOf(name) + (better[page.names[name].direction] ?? "");
}

/** Models that are drawn alike, from back to front. */
function layers() {
  const inside = page.models.filter((model, index) => view.within.has(index));
  const outside = page.models.filter((model, index) => !view.within.has(index));
  const ofGroups = (front) =>
    page.groups.map((_, group) => ({
      kind: front ? "front" : "dominated",
      models: inside.filter((model) => model.front === front && model.group === group),
      colour: front || page.groups.length > 1 ? colourOf(group) : "var(--muted)",
      opacity: front ? 1 : 0.5,
    }));
  return [
    { kind: "outside", models: outside, colour: "var(--faint)", opacity: 0.55 },
    ...ofGroups(false),
    ...ofGroups(true),
  ];
}

function intervalBars(model, split, names, { x, y }) {
  const [cx, cy] = names.map((name) => model.values[split][name]);
  const [dx, dy] = names.map((name) => model.widths[split][name]);
  const across = polyline([cx - dx, cx + dx].map((value) => [x(value), y(cy)]));
  return across + polyline([cy - dy, cy + dy].map((value) => [x(cx), y(value)]));
}

function drawScatter(host, width, height, names, isLarge) {
  const splits = shownSplits();
  const split = splits[0];
  const titles = names.map(isLarge ? axisTitle : nameOf);
  const plot = frame(width, height, ...names.map((name) => rangeOf(name, splits)), ...titles);
  const { root, inside, x, y } = plot;
  const place = (model, on = split) => [x(model.values[on][names[0]]), y(model.values[on][names[1]])];
  const size = (page.models.length > 100 ? 5.5 : 10) * (isLarge ? 1 : 0.75);
  const marks = [];

  if (isLarge && spansTheFront(names)) marks.push(frontLines(names, place), state.rays ? rayLines(names, plot) : null);
  for (const { kind, models, colour, opacity } of layers()) {
    if (state.intervals && kind === "front") {
      const bars = models.map((model) => intervalBars(model, split, names, plot));
      marks.push(stroke(bars.join(""), colour, 1.2, { opacity: 0.4, class: "intervals" }));
    }
    if (splits.length > 1 && kind === "front") {
      const links = models.map((model) => polyline([place(model), place(model, "test")]));
      marks.push(stroke(links.join(""), colour, 1, { opacity: 0.45, class: "dashed" }));
      marks.push(
        dots(
          models.map((model) => place(model, "test")),
          colour,
          size * 0.75,
          { opacity: 0.55, class: "square" },
        ),
      );
    }
    const points = models.map((model) => place(model));
    marks.push(dots(points, colour, kind === "front" ? size : size * 0.75, { opacity, class: kind }));
  }
  marks.push(landmarks(place, splits));
  if (view.chosen !== null) {
    const model = page.models[view.chosen];
    if (state.intervals) marks.push(stroke(intervalBars(model, split, names, plot), "var(--chosen)", 1.6));
    if (splits.length > 1) marks.push(dots([place(model, "test")], "var(--chosen)", size * 0.9, { class: "square" }));
    marks.push(
      dots([place(model)], "var(--chosen)", size),
      ring(place(model), "var(--chosen)", size / 2 + 5, "chosen"),
    );
  }
  fill(inside, {}, [names.map((name, dimension) => boundShades(name, dimension, plot)), marks]);
  if (isLarge) {
    const handles = (name, dimension, along, across) =>
      boundsOn(name).map((bound) => handle(host, bound, along, dimension, across));
    // Each handle runs along the other name's better edge, so that the two never rest in one corner.
    const edge = (name, along) => (defaultSign(name) === "<=" ? along.from : along.to);
    fill(root, {}, [handles(names[0], 0, x, edge(names[1], y)), handles(names[1], 1, y, edge(names[0], x))]);
  }
  replace(host, root);

  const distance = (model, [px, py]) => Math.hypot(place(model)[0] - px, place(model)[1] - py);
  makeInteractive(host, (pointer) => page.models.map((model) => distance(model, pointer)), zooming(plot, names));
}

const spansTheFront = (names) => page.axes === 2 && names.includes(0) && names.includes(1);

/** A sweep has one front; a comparison has one for each of its entries. */
function frontLines(names, place) {
  const front = page.models
    .filter((model) => model.front)
    .sort((a, b) => a.values.val[names[0]] - b.values.val[names[0]]);
  const line = (models, colour) =>
    stroke(polyline(models.map((model) => place(model))), colour, 1.2, { opacity: 0.45 });
  if (page.selection) return line(front, page.groups.length > 1 ? "var(--muted)" : colourOf(0));
  return page.groups.map((_, group) =>
    line(
      front.filter((model) => model.group === group),
      colourOf(group),
    ),
  );
}

function rayLines(names, { x, y }) {
  const lines = page.rays.map((ray) => polyline([0, 2].map((end) => [x(ray[end + names[0]]), y(ray[end + names[1]])])));
  return stroke(lines.join(""), "var(--faint)", 1, { class: "dashed rays" });
}

/** The baseline, and the equal-weight models. */
function landmarks(place, splits) {
  const shapes = (points, shape) =>
    points
      .filter(isPoint)
      .map(([x, y]) => `M${point(x, y)}${shape}`)
      .join("");
  const equal = page.models.filter((model) => model.equal).map((model) => place(model));
  const baseline = page.baseline ? splits.map((split) => place(page.baseline, split)) : [];
  const cross = "m-5 -5l10 10m0 -10l-10 10";
  return [
    stroke(shapes(equal, "m0 -9l9 9l-9 9l-9 -9z"), "var(--text)", 1.3),
    stroke(shapes(baseline.slice(0, 1), cross), "var(--text)", 2.5, { class: "baseline" }),
    stroke(polyline(baseline) + shapes(baseline.slice(1), cross), "var(--text)", 1, { opacity: 0.5 }),
  ];
}

function boundShades(name, dimension, { x, y }) {
  return view.bounds
    .filter((bound) => bound.name === name)
    .map((bound) => {
      const [at, end] = boundPixels(bound, dimension ? y : x);
      const corner = dimension ? [x.from, at] : [at, y.from];
      const line = polyline([corner, dimension ? [x.to, at] : [at, y.to]]);
      return [
        shade(corner, dimension ? [x.to, end] : [end, y.to]),
        stroke(line, "var(--bound)", 1.5, { class: "dashed" }),
      ];
    });
}

function shade([x0, y0], [x1, y1]) {
  const size = { width: Math.abs(x1 - x0), height: Math.abs(y1 - y0) };
  return svg("rect", { class: "shade", x: Math.min(x0, x1), y: Math.min(y0, y1), ...size });
}

function zooming({ inside, x, y }, names) {
  const box = inside.appendChild(svg("g"));
  const range = (along, a, b) => [along.toValue(a), along.toValue(b)].sort((p, q) => p - q);
  return {
    move: (start, pointer) => replace(box, shade(start, pointer)),
    end(start, end) {
      replace(box);
      if (Math.abs(end[0] - start[0]) < 6 || Math.abs(end[1] - start[1]) < 6) return;
      update({
        zoom: { ...state.zoom, [names[0]]: range(x, start[0], end[0]), [names[1]]: range(y, start[1], end[1]) },
      });
    },
  };
}

function toggleZoom() {
  const whole = (name) =>
    extent(
      page.models.flatMap((model) => shownSplits().map((split) => model.values[split][name])),
      0.08,
    );
  const isZoomed = Object.keys(state.zoom).length > 0;
  update({ zoom: isZoomed ? {} : { [state.x]: whole(state.x), [state.y]: whole(state.y) } });
}

function drawFront(width) {
  const names = [state.x, state.y];
  drawScatter(byId("front"), width, clamp(width * 0.52, 340, 440), names, true);

  const ranges = names.map((name) => rangeOf(name, shownSplits()));
  const isBeyond = (value, [low, high]) => value < low || value > high;
  const beyond = page.models.filter((model) =>
    names.some((name, i) => isBeyond(model.values[shownSplits()[0]][name], ranges[i])),
  );
  const isZoomed = Object.keys(state.zoom).length > 0;
  byId("zoom").textContent = isZoomed ? "Reset the zoom" : `Show ${beyond.length} more beyond the edge`;
  byId("zoom").hidden = !isZoomed && !beyond.length;

  const isOneGroup = page.groups.length === 1;
  const hasDominated = page.models.some((model) => !model.front);
  replace(
    byId("legend"),
    view.chosen === null ? null : legendItem("◉", "var(--chosen)", `trial ${page.models[view.chosen].trial}`),
    page.groups.map((group, i) => legendItem("●", colourOf(i), isOneGroup ? "front on validation" : group)),
    hasDominated ? legendItem("•", "var(--muted)", isOneGroup ? "dominated" : "small: dominated") : null,
    state.split === "both" ? legendItem("■", "var(--faint)", "on test") : null,
    page.models.some((model) => model.equal) ? legendItem("◇", "var(--text)", "equal weights") : null,
    page.baseline ? legendItem("✕", "var(--text)", "baseline") : null,
  );
}

const axisPairs = () => positions(page.axes).flatMap((y) => positions(y).map((x) => [x, y]));

function drawPairs(width) {
  axisPairs().forEach((names, i) => drawScatter(byId("pairs").children[i], width, 250, names, false));
}
