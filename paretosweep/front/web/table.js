// The sortable table of the models within the bounds.

const MORE_ROWS = 100;

function tableColumns() {
  const plain = (title, key) => ({ title, key, kind: "text", show: (model) => formatCell(key(model)) });
  const values = (name) =>
    tableSplits().map((split, i) => ({
      id: `${split} ${nameOf(name)}`,
      title: SPLIT_TITLES[split],
      kind: i ? "" : "starts",
      key: (model) => model.values[split][name],
      show: (model) => estimate(model, split, name),
    }));
  const trial = {
    title: "trial",
    key: (model) => model.trial,
    show: (model) => html("button", { type: "button" }, model.trial),
  };
  const front = page.selection ? [plain("front", (model) => (model.front ? "yes" : "no"))] : [];
  const about = page.columns.map((title, i) => plain(title, (model) => model.cells[i]));
  return {
    before: [trial, ...front, ...about.slice(0, page.leadingColumns)],
    values: positions(page.names.length).flatMap(values),
    after: about.slice(page.leadingColumns).map((column, i) => (i ? column : { ...column, kind: "text starts" })),
  };
}

const tableSplits = () => page.splits.filter((split) => split !== "calibration");
const formatCell = (cell) => (typeof cell === "number" && !Number.isInteger(cell) ? formatNumber(cell) : String(cell));
const columnId = (column) => column.id ?? column.title;

/** By default the front comes first, along its first axis. Missing values come last either way. */
function sortedModels(columns) {
  const models = [...view.within].map((index) => page.models[index]);
  const column = columns.find((one) => columnId(one) === state.sort?.column);
  if (!column) return models.sort((a, b) => b.front - a.front || a.values.val[0] - b.values.val[0]);
  const isMissing = (model) => Number.isNaN(column.key(model)) || column.key(model) === "";
  const order = (a, b) => (column.key(a) > column.key(b)) - (column.key(a) < column.key(b));
  return models.sort((a, b) => isMissing(a) - isMissing(b) || state.sort.sign * order(a, b));
}

function sortingHeader(column) {
  const id = columnId(column);
  const sign = state.sort?.column === id ? state.sort.sign : 0;
  const sort = () => {
    update({ sort: { column: id, sign: -sign || 1 } });
    byId("models").querySelector("[aria-sort] button").focus();
  };
  const button = html("button", { type: "button", "aria-label": `Sort by ${id}`, click: sort }, column.title);
  return html(
    "th",
    { class: column.kind ?? "", "aria-sort": sign ? (sign > 0 ? "ascending" : "descending") : null },
    button,
  );
}

function baselineRow(columns, values) {
  const content = (column, i) => (values.includes(column) ? column.show(page.baseline) : i ? "" : "baseline");
  return html(
    "tr",
    { class: "baseline" },
    columns.map((column, i) => html("td", { class: column.kind ?? "" }, content(column, i))),
  );
}

function drawTable() {
  const { before, values, after } = tableColumns();
  const columns = [...before, ...values, ...after];
  const models = sortedModels(columns);
  const chosen = page.models[view.chosen];
  const shown = models.filter((model, position) => position < state.rows || model === chosen);
  const names = page.names.map(({ name }) => html("th", { colspan: tableSplits().length, class: "starts" }, name));
  const row = (model) =>
    html(
      "tr",
      { class: model === chosen ? "chosen" : "", click: () => take(page.models.indexOf(model)) },
      columns.map((column) => html("td", { class: column.kind ?? "" }, column.show(model))),
    );
  const blanks = (plain) => plain.map((column) => html("th", { colspan: 1, class: column.kind ?? "" }));
  const head = [html("tr", {}, blanks(before), names, blanks(after)), html("tr", {}, columns.map(sortingHeader))];
  replace(
    byId("models"),
    html("thead", {}, head),
    html("tbody", {}, page.baseline ? baselineRow(columns, values) : null, shown.map(row)),
  );

  const within = `${models.length} of ${page.models.length} meet the bounds on validation`;
  byId("count").textContent = view.bounds.length ? within : `${models.length} in all`;
  byId("more").hidden = shown.length === models.length;
  byId("more").textContent = `Show ${Math.min(models.length - shown.length, MORE_ROWS)} more`;
}
