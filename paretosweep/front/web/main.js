// Connects the controls to the state, and draws the page from it.

function onChange(id, changes) {
  byId(id).addEventListener("change", ({ target }) => update(changes(target)));
}

function setUpPlots() {
  for (const id of ["x", "y"]) {
    replace(byId(id), nameOptions());
    onChange(id, ({ value }) => ({ [id]: Number(value) }));
  }
  for (const id of ["intervals", "rays"]) onChange(id, ({ checked }) => ({ [id]: checked }));
  replace(
    byId("split"),
    options([
      ["val", "Validation"],
      ["test", "Test"],
      ["both", "Both splits"],
    ]),
  );
  onChange("split", ({ value }) => ({ split: value }));
  byId("split").hidden = !page.splits.includes("test");
  byId("intervals").parentNode.hidden = !page.models.some((model) => model.widths.val.some((width) => width > 0));
  byId("zoom").onclick = toggleZoom;
  byId("more").onclick = () => update({ rows: state.rows + MORE_ROWS });
  byId("parallel-card").hidden = page.axes < 3;
  if (page.axes > 2 && page.axes <= MAX_PAIRED_AXES) {
    replace(
      byId("pairs"),
      axisPairs().map(() => html("div", { class: "plot" })),
    );
    Object.assign(byId("pairs-card"), { hidden: false, open: page.axes <= 4, ontoggle: draw });
  }
}

function setUpChoice() {
  byId("explorer").onsubmit = (event) => event.preventDefault();
  byId("add-bound").onclick = addBound;
  byId("goal-fields").hidden = !page.selection;
  if (!page.selection) return;
  const { goals, confidences } = page.selection;
  const goalTitle = (goal) => `${goal.direction === "min" ? "Lowest" : "Highest"} ${nameOf(goal.name)}`;
  replace(byId("goal"), options([[BALANCED, "Balanced"], ...goals.map((goal, i) => [i, goalTitle(goal)])]));
  onChange("goal", ({ value }) => asking({ goal: Number(value) }));
  const confidenceTitle = (confidence) => (confidence ? `Certified at ${percent(confidence)}` : "On validation alone");
  replace(byId("confidence"), options(confidences.map((confidence, i) => [i, confidenceTitle(confidence)])));
  onChange("confidence", ({ value }) => asking({ confidence: Number(value) }));
  for (const node of [byId("confidence"), ...byId("confidence").labels]) node.hidden = !page.selection.certifying;

  const trials = page.trials.map(({ trial, stored }) => [trial, `Trial ${trial}${stored ? "" : " (no model)"}`]);
  replace(byId("trial"), options(trials));
  onChange("trial", ({ value }) => {
    const model = page.models.findIndex((one) => one.trial === Number(value));
    return model < 0 ? { curves: Number(value) } : { clicked: model, curves: null };
  });
}

function draw() {
  derive();
  // Widths are read before anything changes, so that the browser lays the page out once.
  const plotWidth = byId("front").clientWidth;
  const pairWidth = byId("pairs-card").open ? byId("pairs").firstChild.clientWidth : 0;
  const curveWidth = byId("losses")?.clientWidth;

  for (const id of ["x", "y", "split", "confidence"]) byId(id).value = state[id];
  for (const id of ["intervals", "rays"]) byId(id).checked = state[id];
  byId("goal").value = view.goal;
  byId("rays").parentNode.hidden = !page.rays?.length || !spansTheFront([state.x, state.y]);
  drawBounds();
  drawSelection();
  drawFront(plotWidth);
  drawTable();
  if (page.axes > 2) drawParallel(plotWidth);
  if (pairWidth) drawPairs(pairWidth);
  if (curveWidth) drawCurves(curveWidth);
}

function drawAll() {
  draw();
  drawHistory();
}

function restore() {
  readAddress();
  drawAll();
}

if (page.models.length) {
  setUpPlots();
  setUpChoice();
  restore();
  history.scrollRestoration = "manual";
  addEventListener("popstate", restore);
  addEventListener("pageshow", restore);
  let width = document.body.clientWidth;
  new ResizeObserver(() => {
    if (width !== document.body.clientWidth) requestAnimationFrame(drawAll);
    width = document.body.clientWidth;
  }).observe(document.body);
}
document.body.dataset.ready = "true";
