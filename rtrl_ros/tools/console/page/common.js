// Text from robots and bags reaches the page only as text nodes: see `element` and `say`.
const $ = (id) => document.getElementById(id);
const token = new URLSearchParams(location.search).get("token");
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// It leaves unchanged text alone, so that a person can select it and a screen reader says it once.
function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

function fill(target, rows, make) {
  const key = JSON.stringify(rows);
  if (target.rowsKey !== key) target.replaceChildren(...rows.map((row) => make(...row)));
  target.rowsKey = key;
}

function fillFigures(target, rows) {
  fill(target, rows, (name, value, note) =>
    element("div", "", element("dt", "", name), element("dd", "", value, element("small", "", note))));
}

class Refusal extends Error {}

async function ask(path, query = {}, options = {}) {
  const response = await fetch(`/api/${path}?${new URLSearchParams({ ...query, token })}`, options);
  if (!response.ok) throw new Refusal(await response.text());
  return response.json();
}

const why = (error) => (error instanceof Refusal ? error.message : "The console does not answer.");

let toastTimer;
function toast(text, isGood) {
  Object.assign($("toast"), { textContent: text, className: isGood ? "good" : "bad", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), isGood ? 3000 : 15000);
}

const whole = (value) => value.toLocaleString("en");
const percent = (part, all = 1) => (part === null || !all ? "–" : `${Math.round((100 * part) / all)}%`);

function figure(value) {
  if (value === null || value === undefined) return "–";
  const size = Math.abs(value);
  if (size < 5e-4) return "0.000";
  return size >= 1e6 ? value.toExponential(2) : value.toFixed(size >= 100 ? 0 : size >= 1 ? 2 : 3);
}

function ago(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(0, Math.floor(seconds / size))} ${unit} ago`;
}

class Camera {
  constructor(name) {
    this.image = Object.assign(element("img"), { alt: name });
    this.note = element("p");
    this.root = element("figure", "", this.image, this.note, element("figcaption", "", name));
  }

  show(picture) {
    if (this.image.getAttribute("src") !== picture) this.image.src = picture;
    say(this.note, "");
  }

  // The old picture goes, so that nobody takes it for the present.
  blank(reason) {
    this.image.removeAttribute("src");
    say(this.note, reason);
  }
}

function makeCameras(target, names) {
  const cameras = names.map((name) => new Camera(name));
  target.replaceChildren(...cameras.map((camera) => camera.root));
  return cameras;
}
