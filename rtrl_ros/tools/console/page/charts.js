// Small line charts. A point has a `time`, and may have `takeover` and `begins`, which breaks the line.
class Charts {
  // Each kind is [name, lines, format], and each line [colour, a function from a point to its value].
  constructor(target, kinds) {
    this.charts = kinds.map(([name, lines, format = figure]) => {
      const [value, canvas] = [element("b"), element("canvas")];
      const label = element("span", "", ...name.split(/(?<=[._])/).flatMap((part) => [part, element("wbr")]));
      return { lines, format, value, canvas, root: element("figure", "", element("figcaption", "", label, value), canvas) };
    });
    target.replaceChildren(...this.charts.map((chart) => chart.root));
  }

  // The figures are those of `marked`, which gets a cursor, or else of the last point.
  draw(points, from, to, marked) {
    const style = getComputedStyle(document.body);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    const boxes = this.charts.map((chart) => chart.canvas.getBoundingClientRect());
    const shown = marked ?? points.at(-1);
    this.charts.forEach(({ lines, format, value, canvas }, index) => {
      say(value, shown ? format(lines.at(-1)[1](shown)) : "–");
      const { width, height } = boxes[index];
      if (!width) return;
      [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
      const pen = canvas.getContext("2d");
      pen.scale(devicePixelRatio, devicePixelRatio);
      const x = (time) => 1 + ((time - from) / (to - from || 1)) * (width - 2);
      const values = lines.flatMap(([, read]) => points.map(read)).filter(Number.isFinite);
      const [low, high] = [Math.min(...values), Math.max(...values)];
      const span = Math.max(high - low, 1e-3); // or noise would fill the chart
      const y = (value) => height / 2 - ((value - (low + high) / 2) / span) * (height - 10);

      pen.beginPath();
      points.forEach((point, at) => {
        if (point.takeover && at && !point.begins) {
          const left = x(points[at - 1].time);
          pen.rect(left, 0, x(point.time) - left, height);
        }
      });
      pen.fillStyle = `${colour("violet")}38`;
      pen.fill();

      Object.assign(pen, { lineWidth: 1.5, lineJoin: "round", lineCap: "round" });
      for (const [name, read] of lines) {
        let isDown = false;
        pen.beginPath();
        for (const point of points) {
          const value = read(point);
          if (Number.isFinite(value)) {
            if (!isDown || point.begins) pen.moveTo(x(point.time), y(value));
            pen.lineTo(x(point.time), y(value));
          }
          isDown = Number.isFinite(value);
        }
        pen.strokeStyle = colour(name);
        pen.stroke();
      }
      pen.fillStyle = colour("ink");
      if (marked) pen.fillRect(x(marked.time) - 0.5, 0, 1, height);
    });
  }
}

function signalCharts(target, names) {
  const line = (colour, part, index) => [colour, (point) => point[part][index]];
  return new Charts(target, [
    ["reward", [["green", (point) => point.reward]]],
    ...names.action.map((name, at) => [name, [line("grey", "asked", at), line("amber", "applied", at)]]),
    ...names.observation.map((name, at) => [name, [line("blue", "observation", at)]]),
  ]);
}

for (const legend of document.querySelectorAll(".legend")) {
  const tones = { observed: "calm", asked: "plain", applied: "warning", "taken over": "person" };
  legend.append(...Object.entries(tones).map(([name, tone]) => element("span", tone, name)));
}
