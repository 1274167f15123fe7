const EVENT_TONES = { fault: "bad", bounds: "warning", stall: "warning", warning: "warning", takeover: "person" };
const VERDICTS = ["success", "failure", "discard"];

const live = {
  namespace: "",
  run: "",
  serial: 0,
  seen: 0, // the server's time of what the page shows
  points: [],
  cameras: [],

  ask(options) {
    return ask("live", { robot: this.namespace, run: this.run, after: this.serial }, options);
  },

  show({ time, where, is_latched, robots, robot }) {
    this.seen = time;
    $("robot").hidden = !robot;
    $("robots").hidden = robots.length < 2;
    fill($("robots"), robots.map(([name]) => [name]), (name) => new Option(name, name));
    robots.forEach(([name, state], at) => say($("robots").options[at], `${name}: ${state}`));
    const latch = is_latched ? " The emergency stop is latched on this host." : "";
    if (!robot) {
      return this.headline("plain", "No robot yet", `Looking ${where}. One shows at its first reset.${latch}`);
    }
    if (robot.run !== this.run) {
      this.points = [];
      this.charts = signalCharts($("live-charts"), robot.names);
      this.cameras = makeCameras($("live-cameras"), robot.cameras.map(([name]) => name));
    }
    if ($("robots").value !== robot.namespace) $("robots").value = robot.namespace;
    Object.assign(this, { namespace: robot.namespace, run: robot.run, serial: robot.serial });
    const about = [robot.instruction, robot.namespace].filter(Boolean).join(" · ");
    this.headline(robot.tone, robot.state, (robot.reason || about) + (robot.tone === "lost" ? latch : ""), robot);
    robot.cameras.forEach(([, { problem, picture }], at) => {
      if (problem) this.cameras[at].blank(problem);
      else if (picture) this.cameras[at].show(picture);
    });
    this.points = [...this.points, ...robot.points].filter((point) => point.time > time - robot.window_s);
    say($("live-window"), `the last ${robot.window_s} s`);
    this.charts.draw(this.points, time - robot.window_s, time);
    this.showFigures(robot);
  },

  showFigures(robot) {
    fillFigures($("figures"), [
      ["Success", percent(robot.successes, robot.judged), `${robot.successes} of ${robot.judged} episodes`],
      ["Taken over", percent(robot.takeover_steps, robot.steps), `of ${whole(robot.steps)} steps`],
      ["Step", whole(robot.step), "of this episode"],
      ["Return", figure(robot.return), "of this episode"],
    ]);
    const events = robot.events.map(([age, text]) => [EVENT_TONES[text.split(":")[0]], text, ago(age)]);
    const sensors = robot.sensors.map(([name, { message, rate_hz }]) =>
      message === "ok" ? ["", name, rate_hz ? `${rate_hz} Hz` : ""] : ["bad", `${name}: ${message}`, ""]);
    const item = (tone, text, note) => element("li", tone, element("span", "", text), element("small", "", note));
    fill($("events"), events.length ? events : [["plain", "None so far.", ""]], item);
    fill($("sensors"), sensors, item);
  },

  headline(tone, state, reason, robot = {}) {
    $("headline").className = tone;
    $("live").classList.toggle("is-lost", tone === "lost");
    say($("state"), state);
    say($("reason"), reason);
    document.title = `${state} · rtrl console`;
    for (const name of VERDICTS) $(name).disabled = !robot.in_episode;
    $("confirm").disabled = !robot.waits_for_person;
  },

  lose() {
    this.headline("lost", "No connection to the console", "The robot may be moving.");
    for (const camera of this.cameras) camera.blank("No connection");
  },

  async order(name) {
    const isStop = name === "emergency_stop";
    const instead = isStop ? " The robot may NOT have stopped: use its own emergency stop." : "";
    const late = setTimeout(() => toast(`No answer yet.${instead}`, false), 1000);
    try {
      const { done, text } = await ask(`live/${name}`, { robot: this.namespace, seen: this.seen }, { method: "POST" });
      toast(isStop ? text : `${$(name).textContent}: ${text}`, done);
    } catch (error) {
      toast(why(error) + instead, false);
    }
    clearTimeout(late);
  },
};

for (const name of [...VERDICTS, "confirm"]) {
  $(name).onclick = (event) => event.detail > 1 || live.order(name); // a double click is one order
}
$("emergency_stop").onclick = () => live.order("emergency_stop");
$("robots").onchange = () => {
  live.namespace = $("robots").value;
  live.headline("plain", "Changing the robot", "");
};
