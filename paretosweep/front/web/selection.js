// The choice of `pick`, from what results/selection.py has worked out. Models are positions in page.models.
//
// Rankings, the balanced choice and the critical values are pick's own. Only the walk along the sequence of
// tests in front/certifying.py is repeated here, since it depends on the reader's bounds.

const valueOf = (model, split, name) => page.models[model].values[split][name];

function excess(bound, value) {
  return bound.sign.startsWith("<") ? value - bound.limit : bound.limit - value;
}

function holds(bound, model) {
  const past = excess(bound, valueOf(model, "val", bound.name));
  return bound.sign.endsWith("=") ? past <= 0 : past < 0;
}

function modelsWithin(bounds) {
  return positions(page.models.length).filter((model) => bounds.every((bound) => holds(bound, model)));
}

/**
 * Returns {model, certified}; {refusal} where pick refuses; or {unknown} where the page cannot know.
 * `goal` is null for the balanced choice, and `confidence` is a position in page.selection.confidences.
 */
function pick(bounds, goal, confidence) {
  const known = page.selection;
  const within = modelsWithin(bounds);
  if (!goal && !bounds.length) return known.balanced;
  if (!goal && JSON.stringify(bounds) === JSON.stringify(known.bounds)) return known.balancedInBounds[confidence];
  if (!within.length) return { refusal: "No model meets these bounds on validation. The command names the nearest." };
  if (!goal) return { unknown: true };
  if (!bounds.length || !known.certifying || !known.confidences[confidence]) {
    return { model: firstOf(goal, within), certified: false };
  }

  const skilled = skilful(within);
  const rows = skilled.includes(firstOf(goal, within)) ? skilled : within;
  const passed = certify(candidates(rows, bounds, goal), bounds, known.certifying.critical[confidence]);
  if (passed.length) return { model: firstOf(goal, passed), certified: true };
  return {
    refusal:
      "The calibration rows do not confirm these bounds for any model that meets them on validation. " +
      "The command says whether more rows would help.",
  };
}

function firstOf(goal, models) {
  const allowed = new Set(models);
  return goal.ranking.find((model) => allowed.has(model));
}

function skilful(models) {
  const { skills, minSkill } = page.selection.certifying;
  const least = skills.map((skill) => minSkill * Math.max(...models.map((model) => skill[model] || 0)));
  const kept = models.filter((model) => !skills.some((skill, i) => skill[model] < least[i]));
  return kept.length ? kept : models;
}

/** The median standard error, or else the span of the values. */
function typicalError(models, name) {
  const errors = models.map((model) => page.selection.certifying.valErrors[model][name]).sort((a, b) => a - b);
  const median = (errors[(errors.length - 1) >> 1] + errors[errors.length >> 1]) / 2;
  if (median > 0) return median;
  const values = models.map((model) => valueOf(model, "val", name));
  const size = Math.max(...values.map(Math.abs));
  const span = Math.max(...values) - Math.min(...values);
  return span > 1e-12 * size ? span : size || 1;
}

/** Safest first, and each better than all before it. */
function candidates(models, bounds, goal) {
  const units = bounds.map((bound) => typicalError(models, bound.name));
  const margins = (model) => bounds.map((bound, i) => -excess(bound, valueOf(model, "val", bound.name)) / units[i]);
  const sign = goal.direction === "min" ? 1 : -1;
  const ordered = models
    .map((model) => ({ model, safety: Math.min(...margins(model)), loss: sign * valueOf(model, "val", goal.name) }))
    .filter((one) => Number.isFinite(one.safety) && Number.isFinite(one.loss))
    .sort((a, b) => b.safety - a.safety || a.loss - b.loss);
  const sequence = [];
  for (const one of ordered) {
    if (!sequence.length || one.loss < sequence.at(-1).loss) sequence.push(one);
  }
  return sequence;
}

/** The models that pass. A test that passes hands its parts of the level on, and one that fails loses them. */
function certify(sequence, bounds, critical) {
  const { starts, safe, errors } = page.selection.certifying;
  const owners = starts[sequence.filter((one) => one.safety >= safe).length];
  const margin = (model, bound) =>
    -excess(bound, valueOf(model, "calibration", bound.name)) / errors[model][bound.name];
  const passed = [];
  let parts = 0;
  sequence.forEach(({ model }, position) => {
    parts += owners.filter((owner) => owner === position).length;
    if (parts && bounds.every((bound) => margin(model, bound) >= critical[parts - 1])) passed.push(model);
    else parts = 0;
  });
  return passed;
}
