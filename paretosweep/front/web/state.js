// What the reader has set. Everything is drawn from it, and the address holds it, so Back and reloading work.

const BALANCED = -1;
let state;
let view; // what follows from the state: the bounds that have a limit, the models within them, and the choice

function initialState() {
  const bounds = structuredClone(page.selection?.bounds ?? []);
  const bounded = bounds.length && page.axes > 1 && bounds[0].name < page.axes ? bounds[0].name : 0;
  return {
    bounds,
    goal: null, // a position in page.selection.goals, or BALANCED; with null, it follows the bounds
    confidence: 0,
    clicked: null, // a model that the reader has taken by hand
    curves: null, // a trial without a model, whose curves are shown
    x: bounded,
    y: bounded ? 0 : Math.min(1, page.names.length - 1),
    split: "val",
    intervals: page.models.length <= 100,
    rays: false,
    zoom: {}, // ranges by name, which all plots share
    sort: null,
    rows: 15,
    names: page.names.map((one) => one.name),
    models: page.models.length,
  };
}

/** An address that was made for other models, as before a sweep went on, is set aside. */
function readAddress() {
  state = initialState();
  try {
    const stored = JSON.parse(decodeURIComponent(location.hash.slice(1)));
    if (stored.models === state.models && String(stored.names) === String(state.names)) Object.assign(state, stored);
  } catch {
    // it holds no state
  }
}

function writeAddress() {
  const hash = `#${encodeURIComponent(JSON.stringify(state))}`;
  if (hash !== location.hash) history.pushState(null, "", location.href.split("#")[0] + hash);
}

/** While the reader drags or types, the page follows, but the browser's history does not. */
function preview(changes) {
  Object.assign(state, changes);
  draw();
}

function update(changes) {
  preview(changes);
  writeAddress();
}

/** Changes that make the page ask pick again. */
const asking = (changes) => ({ clicked: null, curves: null, ...changes });

const take = (model) => update({ clicked: model, curves: null });

const defaultSign = (name) => (page.names[name].direction === "max" ? ">=" : "<=");

/** Sets the bound on this name in this direction; a limit of null removes it. */
function dragBound(name, sign, limit) {
  const bounds = [...state.bounds];
  const found = bounds.findIndex((bound) => bound.name === name && bound.sign[0] === sign[0]);
  const replacement = limit === null ? [] : [{ name, sign, limit }];
  bounds.splice(found < 0 ? bounds.length : found, 1, ...replacement);
  preview(asking({ bounds }));
}

/** Under the reader's own bounds the page cannot know the balanced choice, so it offers the axis that they cost. */
function currentGoal(bounds) {
  if (state.goal !== null) return state.goal;
  if (!bounds.length || JSON.stringify(bounds) === JSON.stringify(page.selection.bounds)) return BALANCED;
  return page.selection.goals.findIndex((goal) => goal.name === page.names[bounds[0].name].rival);
}

function derive() {
  const bounds = state.bounds.filter((bound) => bound.limit !== null);
  const goal = page.selection ? currentGoal(bounds) : BALANCED;
  const picked = page.selection ? pick(bounds, page.selection.goals[goal] ?? null, state.confidence) : {};
  const chosen = state.clicked ?? picked.model ?? null;
  view = { bounds, goal, picked, chosen, within: new Set(modelsWithin(bounds)) };
}

/** The front's axes, and the other names that the reader has turned to. */
function namesInUse() {
  const goal = page.selection?.goals[view.goal];
  const turnedTo = [...view.bounds.map((bound) => bound.name), goal?.name ?? 0, state.x, state.y];
  return [...new Set([...positions(page.axes), ...turnedTo])];
}
