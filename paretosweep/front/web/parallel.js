// Parallel coordinates. The axes lie one below the other, so that any number fits a phone.

const MAX_LINES = 250; // more would make a solid band, and slow the page down

/** An even sample of the models within the bounds, and a smaller one of the others. */
function modelsWithLines() {
  const sample = (models, most) => models.filter((_, i) => i % Math.ceil(models.length / most) === 0);
  const within = sample([...view.within], MAX_LINES);
  const outside = positions(page.models.length).filter((model) => !view.within.has(model));
  const isSample = within.length < view.within.size;
  byId("parallel-note").textContent = isSample
    ? `A line for ${within.length} of ${view.within.size} models`
    : "A line for each model";
  return new Set([...within, ...sample(outside, MAX_LINES / 4)].map((model) => page.models[model]));
}

function drawParallel(width) {
  const host = byId("parallel");
  const names = namesInUse();
  const isWide = width > 560;
  const gap = isWide ? clamp(480 / names.length, 36, 70) : 52;
  const left = isWide ? clamp(LETTER * Math.max(...names.map((name) => nameOf(name).length)) + 20, 50, 170) : 8;
  const top = isWide ? 20 : 30;
  const level = (row) => top + row * gap;
  const scales = names.map((name) => {
    const ends = [left, width - 20];
    return scale(rangeOf(name, ["val"]), ...(page.names[name].direction === "max" ? ends.reverse() : ends));
  });
  const pixel = (model, row) => clamp(scales[row](model.values.val[names[row]]), left, width - 20);
  const line = (model) => polyline(names.map((name, row) => [pixel(model, row), level(row)]));

  const drawn = modelsWithLines();
  const lines = layers().map(({ kind, models: all, colour, opacity }) => {
    const models = all.filter((model) => drawn.has(model));
    const faded = opacity * clamp(2.2 / Math.sqrt(models.length), 0.12, 0.7);
    const paths = models.map((model) => svg("path", { d: line(model) }));
    const thickness = models.length > 20 ? 1 : 1.5;
    return svg(
      "g",
      { class: kind, style: `color:${colour}`, "stroke-opacity": faded, "stroke-width": thickness },
      paths,
    );
  });
  if (page.baseline) lines.push(stroke(line(page.baseline), "var(--text)", 2, { class: "dashed" }));
  if (view.chosen !== null) lines.push(stroke(line(page.models[view.chosen]), "var(--chosen)", 3));

  const axes = names.map((name, row) => {
    const along = scales[row];
    const y = level(row);
    const title = shorten(nameOf(name), isWide ? left - 12 : width - 40);
    const cut = (bound) => polyline(boundPixels(bound, along).map((x) => [x, y]));
    return [
      svg("path", { class: "axis", d: `M${along.from} ${y}H${along.to}` }),
      ticks(along, isWide ? 100 : 60).map((tick) =>
        label(along(tick), y + 17, formatNumber(tick, 8), "middle", "halo"),
      ),
      isWide ? label(left - 12, y + 4, title, "end", "name") : label(left, y - 8, title, "start", "name halo"),
      boundsOn(name).map((bound) => stroke(cut(bound), "var(--bound)", 5, { opacity: 0.45 })),
      boundsOn(name).map((bound) => handle(host, bound, along, 0, y)),
    ];
  });
  const height = level(names.length - 1) + 22;
  replace(host, svg("svg", { width, height, role: "img", "aria-label": "Parallel coordinates" }, lines, axes));

  makeInteractive(host, ([px, py]) => {
    const position = clamp((py - top) / gap, 0, names.length - 1);
    const row = Math.min(Math.floor(position), names.length - 2);
    const at = (model) => pixel(model, row) + (position - row) * (pixel(model, row + 1) - pixel(model, row));
    return page.models.map((model, index) =>
      view.within.has(index) && drawn.has(model) ? Math.abs(at(model) - px) : Infinity,
    );
  });
}
