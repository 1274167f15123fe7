const POLL_MS = 80;
const SILENCE_MS = 800; // what the page shows is never older than this

const about = await ask("about");
let askedAt = performance.now(); // of the latest request that was answered

function showConnection(problem) {
  $("offline").hidden = !problem;
  say($("offline"), problem);
  if (problem && about.live) live.lose();
}

function checkSilence() {
  const isSilent = performance.now() - askedAt > SILENCE_MS;
  if (isSilent && $("offline").hidden) showConnection("No connection: the console does not answer.");
  return isSilent;
}

async function poll() {
  const [began, namespace] = [performance.now(), live.namespace];
  try {
    const options = { signal: AbortSignal.timeout(5000) };
    const state = await (about.live ? live.ask(options) : ask("about", {}, options));
    askedAt = began;
    if (checkSilence()) return;
    showConnection("");
    if (about.live && namespace === live.namespace) live.show(state);
  } catch (error) {
    showConnection(`No connection. ${why(error)}`);
  }
}

// A hidden page asks nothing, which spares the cameras.
async function repeat(action, ms) {
  for (;;) {
    if (!document.hidden) await action();
    await pause(ms);
  }
}

function showTab(name) {
  for (const tab of ["live", "episodes"]) {
    $(tab).hidden = tab !== name;
    $(`show-${tab}`).setAttribute("aria-pressed", tab === name);
  }
  $(name === "live" ? "figures" : "totals").after($("learner"));
  if (name === "episodes") episodes.reload();
  else episodes.player?.play(false);
  learner.update();
}

$("show-live").hidden = $("emergency_stop").hidden = !about.live;
$("show-episodes").hidden = about.recorded === null;
$("show-live").onclick = () => showTab("live");
$("show-episodes").onclick = () => showTab("episodes");
say($("bag"), about.recorded ?? "");
showTab(about.recorded === null ? "live" : "episodes");

setInterval(checkSilence, 100);
document.addEventListener("visibilitychange", checkSilence);
repeat(poll, about.live ? POLL_MS : 300);
repeat(() => learner.update(), 2000);
