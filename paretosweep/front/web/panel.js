// The bounds as the reader types them, and the model that follows from them.

const SIGNS = [
  ["<=", "≤"],
  ["<", "<"],
  [">=", "≥"],
  [">", ">"],
];

const nameOptions = () => options(page.names.map(({ name }, i) => [i, name]));
const percent = (confidence) => `${Math.round(100 * confidence)}%`;

function boundRow(index) {
  const changed = (changes) => asking({ bounds: state.bounds.with(index, { ...state.bounds[index], ...changes }) });
  const rename = ({ target }) => {
    const name = Number(target.value);
    update(changed({ name, sign: defaultSign(name) }));
  };
  const type = ({ target }) =>
    preview(changed({ limit: Number.isFinite(target.valueAsNumber) ? target.valueAsNumber : null }));
  const remove = () => update(asking({ bounds: state.bounds.toSpliced(index, 1) }));
  return html(
    "div",
    { class: "bound" },
    html("select", { "aria-label": "Bounded name", change: rename }, nameOptions()),
    html(
      "select",
      { "aria-label": "Sign", change: ({ target }) => update(changed({ sign: target.value })) },
      options(SIGNS),
    ),
    html("input", {
      type: "number",
      step: "any",
      placeholder: "limit",
      "aria-label": "Limit",
      input: type,
      change: writeAddress,
    }),
    html("button", { type: "button", "aria-label": "Remove the bound", click: remove }, "×"),
  );
}

function addBound() {
  const isFree = (name) => state.bounds.every((bound) => bound.name !== name);
  const name = [state.x, state.y, ...positions(page.names.length)].find(isFree) ?? state.x;
  update({ bounds: [...state.bounds, { name, sign: defaultSign(name), limit: null }] });
  byId("bounds").lastChild.querySelector("input").focus();
}

/** The rows stay in place, so that typing goes on undisturbed. */
function drawBounds() {
  const host = byId("bounds");
  while (host.children.length > state.bounds.length) host.lastChild.remove();
  while (host.children.length < state.bounds.length) host.append(boundRow(host.children.length));
  state.bounds.forEach((bound, index) => {
    const [name, sign, limit] = host.children[index].children;
    name.value = bound.name;
    sign.value = bound.sign;
    if (!Object.is(limit.valueAsNumber, bound.limit ?? NaN)) limit.value = bound.limit ?? "";
  });
}

/** In pieces, each an option with its value. */
function commandFor(folder, choice) {
  const words = [["paretosweep", "pick", folder], ...choice, ["--save", "model.safetensors"]];
  return words.map((piece) => piece.map((word) => shellWord(String(word))).join(" "));
}

function pickCommand() {
  const { goals, confidences } = page.selection;
  const choice = view.bounds.map(({ name, sign, limit }) => ["--where", `${nameOf(name)}${sign}${limit}`]);
  if (view.goal !== BALANCED) choice.push(["--best", goals[view.goal].best]);
  if (view.bounds.length && state.confidence) choice.push(["--confidence", confidences[state.confidence]]);
  return commandFor(page.models[0].folder, choice);
}

function commandBox(pieces) {
  const code = html(
    "code",
    { id: "command" },
    pieces.map((piece, i) => [i ? " " : "", html("span", {}, piece)]),
  );
  const copy = ({ target }) => {
    getSelection().selectAllChildren(code);
    target.textContent = document.execCommand("copy") ? "Copied" : "Selected"; // this works in MLflow's frame too
  };
  return html("div", { class: "command" }, code, html("button", { type: "button", click: copy }, "Copy"));
}

function verdict(title, badge, tone, ...lines) {
  const mark = badge ? html("span", { class: `badge ${tone}` }, badge) : null;
  return [html("h3", {}, html("span", { id: "chosen" }, title), mark), lines.map((line) => html("p", {}, line))];
}

function describePick() {
  const { model: index, certified, refusal, unknown } = view.picked;
  if (unknown) {
    const why = "The balanced choice under these bounds takes a run of the command. Or set another goal.";
    return verdict("This page cannot know", "", "", why);
  }
  if (refusal) return verdict("No model", "pick refuses", "warn", refusal);
  const model = page.models[index];
  if (!view.bounds.length) return verdict(titleOf(model), "pick's choice", "");
  if (certified) {
    const names = [...new Set(view.bounds.map((bound) => bound.name))];
    const measured = names.map((name, i) => [
      i ? ", " : "",
      `${nameOf(name)} is `,
      estimate(model, "calibration", name),
    ]);
    const badge = `certified at ${percent(page.selection.confidences[state.confidence])}`;
    return verdict(titleOf(model), badge, "good", ["On the calibration rows, ", measured, "."]);
  }
  const why = page.selection.certifying ? "" : " The problem has no calibration rows to test that on.";
  return verdict(titleOf(model), "not certified", "warn", `It meets the bounds on validation, which chose it.${why}`);
}

function describeClicked() {
  const model = page.models[state.clicked];
  const back = html("button", { type: "button", class: "link", click: () => take(null) }, "Back to pick's choice");
  const lines = [];
  if (!view.within.has(state.clicked)) lines.push("It breaks the bounds on validation.");
  else if (view.bounds.length) lines.push("It meets the bounds on validation, but is not certified.");
  return verdict(titleOf(model), "taken by hand", "", ...lines, ...(page.selection ? [back] : []));
}

/** Test values play no part in the choice, but the reader should know when they speak against it. */
function testWarnings(model) {
  if (!model.values.test) return [];
  const broken = view.bounds.filter((bound) => excess(bound, model.values.test[bound.name]) > 0);
  return broken.map(({ name, limit }) => {
    const isNoise = Math.abs(model.values.test[name] - limit) <= model.widths.test[name];
    return html(
      "p",
      { class: "warn" },
      `On test, ${nameOf(name)} is past its bound${isNoise ? ", within noise" : ""}.`,
    );
  });
}

function drawSelection() {
  const model = page.models[view.chosen];
  const parts = [];
  if (state.clicked !== null)
    parts.push(describeClicked(), commandBox(commandFor(model.folder, [["--trial", model.trial]])));
  else if (page.selection) parts.push(describePick(), commandBox(pickCommand()));
  else parts.push(html("p", { class: "hint" }, "Click a model for its values and its command."));
  if (model) {
    const others = positions(page.names.length).slice(0, 6);
    parts.push(
      testWarnings(model),
      html("div", { class: "scroll" }, valuesTable(model, [...new Set([...namesInUse(), ...others])])),
    );
    if (page.baseline) parts.push(html("p", {}, `${page.columns[0]}: ${model.cells[0]}.`));
  }
  replace(byId("selection"), parts);
  const hasActed = state.clicked !== null || view.bounds.length > 0;
  const heading = hasActed ? [...byId("selection").querySelectorAll("h3 > span")] : [];
  byId("status").textContent = heading.map((part) => part.textContent).join(" · ");
}
