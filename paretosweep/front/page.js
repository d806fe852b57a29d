const menu = document.getElementById("trial");

function showTrial() {
  const trial = page.trials[menu.value];
  document.getElementById("command").textContent = trial.command;
  for (const id of ["losses", "alpha"]) {
    Plotly.restyle(id, { x: trial[id].map(() => trial.steps), y: trial[id] });
  }
}

function choose(event) {
  const found = /^trial (\d+)/.exec(event.points[0].text || "");
  if (menu && found && found[1] in page.trials) {
    menu.value = found[1];
    showTrial();
  }
}

const drawn = Object.entries(page.figures).map(([id, figure]) =>
  Plotly.newPlot(id, figure.data, figure.layout, { responsive: true, displaylogo: false }).then((plot) =>
    plot.on("plotly_click", choose),
  ),
);

Promise.all(drawn).then(() => {
  if (menu) {
    menu.onchange = showTrial;
    showTrial();
  }
  document.body.dataset.ready = "true";
});
