const learner = {
  charts: new Charts($("learner-charts"), [
    ["return", [["blue", (point) => point.meanReturn]]],
    ["success", [["green", (point) => point.successRate]], percent],
    ["taken over", [["violet", (point) => point.takeoverShare]], percent],
  ]),

  async update() {
    try {
      this.show(await ask("progress", { robot: live.namespace }));
    } catch (error) {
      if (error instanceof Refusal) $("learner").hidden = false;
      say($("learner-facts"), why(error));
    }
  },

  show(run) {
    $("learner").hidden = !run;
    if (!run) return;
    const steps = run.steps.at(-1) ?? 0;
    say($("learner-name"), run.name);
    Object.assign($("learner-bar"), { max: run.planned_steps, value: steps });
    const episodes = run.episodes ? `${whole(run.episodes)} episodes, the last ${ago(run.age_s)}` : "no episode yet";
    const means = run.episodes ? ` Means of the last ${run.recent_episodes}:` : "";
    say($("learner-facts"), `${whole(steps)} of ${whole(run.planned_steps)} steps; ${episodes}.${means}`);
    const points = run.steps.map((time, at) => ({
      time,
      meanReturn: run.returns[at],
      successRate: run.success_rates[at],
      takeoverShare: run.takeover_shares[at],
    }));
    this.charts.draw(points, run.steps[0], steps);
  },
};
