const FILTERS = {
  All: () => true,
  Successes: (row) => row.success === true && !row.dropped,
  Failures: (row) => row.success === false && !row.dropped,
  "No verdict": (row) => row.success === null && !row.dropped,
  "Taken over": (row) => row.takeover_share > 0 && !row.dropped,
  Dropped: (row) => row.dropped,
};
const KEPT_BATCHES = 12; // of frames

// Plays one episode. Its frames come in batches, one request at a time.
class Player {
  constructor(id, signals) {
    Object.assign(this, signals, { id, at: 0, batches: new Map() });
    this.charts = signalCharts($("episode-charts"), signals.names);
    this.views = makeCameras($("episode-cameras"), signals.cameras);
    $("seek").max = this.points.length - 1;
    say($("stride"), this.stride > 1 ? `one step in ${this.stride}` : "");
    this.seek(0);
  }

  batchOf(at) {
    return at - (at % this.frames_at_once);
  }

  seek(at) {
    const point = this.points[($("seek").value = this.at = at)];
    const end = this.points.at(-1).time;
    say($("clock"), `${point.time.toFixed(1)} of ${end.toFixed(1)} s`);
    this.charts.draw(this.points, 0, end, point);
    const batch = this.batches.get(this.batchOf(at));
    this.views.forEach((view, camera) => {
      const picture = batch?.[camera][at % this.frames_at_once];
      if (picture) view.show(picture);
      else view.blank(batch ? "The bag lacks this frame" : this.problem ?? "Loading");
    });
    this.load();
  }

  async load() {
    const wanted = [this.at, this.at + this.frames_at_once].map((at) => this.batchOf(at));
    const first = wanted.find((at) => at < this.points.length && !this.batches.has(at));
    if (first === undefined || this.isLoading || this.problem || !this.views.length) return;
    this.isLoading = true;
    try {
      this.batches.set(first, await ask("frames", { id: this.id, first }));
      if (this.batches.size > KEPT_BATCHES) this.batches.delete(this.batches.keys().next().value);
    } catch (error) {
      this.problem = why(error);
    }
    this.isLoading = false;
    if (episodes.player === this) this.seek(this.at);
  }

  play(isPlaying) {
    clearInterval(this.timer);
    this.isPlaying = isPlaying;
    say($("play"), isPlaying ? "Pause" : "Play");
    if (!isPlaying) return;
    if (this.at === this.points.length - 1) this.seek(0);
    let [time, last] = [this.points[this.at].time, performance.now()];
    this.timer = setInterval(() => {
      const isReady = !this.views.length || this.problem || this.batches.has(this.batchOf(this.at));
      time += isReady ? (performance.now() - last) / 1000 : 0;
      last = performance.now();
      const at = this.points.findLastIndex((point) => point.time <= time);
      if (at > this.at) this.seek(at);
      if (this.at === this.points.length - 1) this.play(false);
    }, 25);
  }
}

const episodes = {
  rows: [],
  buttons: new Map(),
  changes: Promise.resolve(),

  async reload() {
    say($("list-note"), "Reading…");
    try {
      this.rows = await ask("episodes");
      this.showList();
    } catch (error) {
      say($("list-note"), why(error));
    }
  },

  showList() {
    this.listed = this.rows.filter(FILTERS[$("filter").value]);
    this.buttons = new Map(this.listed.map((row) => [row, this.describe(element("button"), row)]));
    const list = new DocumentFragment();
    for (const button of this.buttons.values()) list.append(button);
    $("list").replaceChildren(list);
    say($("list-note"), this.listed.length ? "" : "There is no such episode.");
    this.showTotals();
    this.choose(this.listed.find((row) => row.id === this.chosen?.id) ?? this.listed[0]);
  },

  describe(button, row) {
    const [tone, result] = { true: ["good", "Success"], false: ["bad", "Failure"], null: ["plain", row.cause] }[row.success];
    button.className = row.dropped ? "row dropped" : "row";
    button.onclick = () => this.choose(row);
    button.replaceChildren(
      element("span", "", row.number),
      element("span", row.dropped ? "" : tone, result, element("small", "", row.label === null ? "" : " labelled")),
      element("span", "", row.steps),
      element("span", "", figure(row.return)),
      element("span", "", row.takeover_share ? percent(Math.max(row.takeover_share, 0.01)) : "–"),
    );
    return button;
  },

  showTotals() {
    const kept = this.rows.filter((row) => !row.dropped);
    const sum = (read) => kept.reduce((total, row) => total + read(row), 0);
    const [judged, steps] = [sum((row) => row.success !== null), sum((row) => row.steps)];
    const [anybodys, policys] = [sum((row) => row.success), sum((row) => row.policy_success)];
    fillFigures($("totals"), [
      ["Episodes", whole(kept.length), `and ${whole(this.rows.length - kept.length)} dropped`],
      ["Success", percent(policys, judged), `${whole(policys)} of ${whole(judged)}, with no takeover`],
      ["Whoever drove", percent(anybodys, judged), `${whole(anybodys)} of ${whole(judged)} succeeded`],
      ["Taken over", percent(sum((row) => row.takeover_share * row.steps), steps), `of ${whole(steps)} steps`],
    ]);
  },

  choose(row) {
    this.buttons.get(this.chosen)?.removeAttribute("aria-current");
    this.player?.play(false);
    Object.assign(this, { chosen: row, player: null });
    $("episode").hidden = !row;
    if (!row) return;
    this.buttons.get(row).setAttribute("aria-current", true);
    this.showChosen();
    for (const image of $("episode-cameras").querySelectorAll("img")) image.removeAttribute("src");
    $("episode-charts").replaceChildren();
    this.loadChosen();
  },

  // One request at a time, so that a held key leaves no queue behind.
  async loadChosen() {
    const row = this.chosen;
    if (this.isLoading || !row) return;
    this.isLoading = true;
    const signals = await ask("episode", { id: row.id }).catch((error) => toast(why(error), false));
    this.isLoading = false;
    if (row !== this.chosen) this.loadChosen();
    else if (signals) this.player = new Player(row.id, signals);
  },

  showChosen() {
    const row = this.chosen;
    const start = row.start ? `${new Date(row.start * 1000).toLocaleString()} · ` : "";
    const unknown = row.unknown_steps ? ` · ${row.unknown_steps} with an unknown action` : "";
    say($("title"), `Episode ${row.number}`);
    say($("facts"), `${start}${row.steps} steps${unknown} · ended by: ${row.cause}`);
    $("label-success").setAttribute("aria-pressed", row.label === true);
    $("label-failure").setAttribute("aria-pressed", row.label === false);
    $("drop").setAttribute("aria-pressed", row.dropped);
    say($("drop"), row.dropped ? "Dropped" : "Drop");
  },

  // Changes keep their order. The page shows one only once it is on the disk.
  change(pick) {
    const row = this.chosen;
    if (!row) return;
    this.changes = this.changes.then(async () => {
      try {
        Object.assign(row, await ask(`episode/${pick(row)}`, { id: row.id }, { method: "POST" }));
      } catch (error) {
        return toast(`Episode ${row.number} was not changed. ${why(error)}`, false);
      }
      if (this.buttons.has(row)) this.describe(this.buttons.get(row), row);
      if (row === this.chosen) this.showChosen();
      this.showTotals();
    });
  },

  move(by) {
    const row = this.listed?.[this.listed.indexOf(this.chosen) + by];
    if (!row) return;
    this.choose(row);
    this.buttons.get(row).scrollIntoView({ block: "nearest" });
  },
};

$("filter").append(...Object.keys(FILTERS).map((name) => new Option(name)));
$("filter").onchange = () => episodes.showList();
$("reload").onclick = () => episodes.reload();
$("label-success").onclick = () => episodes.change((row) => (row.label === true ? "unlabel" : "success"));
$("label-failure").onclick = () => episodes.change((row) => (row.label === false ? "unlabel" : "failure"));
$("drop").onclick = () => episodes.change((row) => (row.dropped ? "keep" : "drop"));
$("play").onclick = () => episodes.player?.play(!episodes.player.isPlaying);
$("seek").oninput = () => {
  episodes.player?.play(false);
  episodes.player?.seek($("seek").valueAsNumber);
};
addEventListener("resize", () => episodes.player?.seek(episodes.player.at));
addEventListener("keydown", (event) => {
  if ($("episodes").hidden || event.ctrlKey || event.metaKey || event.altKey || event.target === $("filter")) return;
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const button = { s: "label-success", f: "label-failure", d: "drop", p: "play" }[event.key.toLowerCase()];
  if (by) episodes.move(by);
  else if (button && !event.repeat) $(button).click();
  if (by || button) event.preventDefault();
});
