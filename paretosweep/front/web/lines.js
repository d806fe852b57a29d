// A trial's curves, and the hypervolume over time.

/** Each series has x and y, and may have a `mark`: one point that gets a ring. */
function drawLines(host, width, series, xTitle, yTitle) {
  const all = (key, index) => series.flatMap((one) => (one.mark ? [...one[key], one.mark[index]] : one[key]));
  const { root, inside, x, y } = frame(width, 250, extent(all("x", 0), 0.04), extent(all("y", 1), 0.1), xTitle, yTitle);
  series.forEach((one, i) => {
    const points = one.x.map((value, k) => [x(value), y(one.y[k])]);
    fill(inside, {}, [
      stroke(polyline(points), colourOf(i), 1.6, { class: i >= COLOURS ? "dashed" : "" }),
      dots(points, colourOf(i), points.length > 60 ? 0 : 4),
      one.mark ? ring([x(one.mark[0]), y(one.mark[1])], colourOf(i), 6, "stored") : null,
    ]);
  });
  replace(host, root);
}

function linesLegend(names) {
  return names.map((name, i) => legendItem(i >= COLOURS ? "┅" : "━", colourOf(i), name));
}

let drawnCurves = null; // which trial's, at which width

function drawCurves(width) {
  const number = state.curves ?? page.models[view.chosen]?.trial ?? "";
  const trial = page.trials.find((one) => one.trial === number);
  byId("trial").value = number;
  if (drawnCurves === `${number} ${width}`) return;
  drawnCurves = `${number} ${width}`;
  byId("curve-note").textContent = trial ? trial.note : "No model is selected.";
  if (!trial?.steps.length) {
    for (const id of ["losses", "alpha", "curve-legend"]) replace(byId(id));
    return;
  }
  const { steps, stored } = trial;
  const losses = trial.losses.map((y, i) => ({ x: steps, y, mark: stored && [stored.step, stored.losses[i]] }));
  drawLines(byId("losses"), width, losses, "step", "validation loss");
  drawLines(
    byId("alpha"),
    width,
    trial.alpha.map((y) => ({ x: steps, y })),
    "step",
    "α, the weight of each gradient",
  );
  replace(byId("curve-legend"), linesLegend(page.objectives));
}

function drawHistory() {
  const host = byId("history");
  drawLines(
    host,
    host.clientWidth,
    page.history,
    "seconds of training, summed over trials",
    "hypervolume on validation",
  );
  replace(byId("history-legend"), page.history.length > 1 ? linesLegend(page.history.map((one) => one.name)) : null);
}
