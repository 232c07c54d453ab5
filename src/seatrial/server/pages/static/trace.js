// What a trace gains from a script: values and requests that open in place, and a key for the next failing step.

// The server has escaped all that users and agents wrote.
async function fetched(address, view) {
  const response = await fetch(`${address}&view=${view}`).catch(() => null);
  if (!response?.ok || response.redirected) return null;
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  return [...template.content.childNodes];
}

const swapped = new WeakMap();

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (link.ariaBusy) return;
  link.ariaBusy = "true";
  const nodes = swapped.get(link) ?? (await fetched(link.href, link.dataset.swap));
  link.ariaBusy = null;
  if (!nodes) return location.assign(link.href);
  const value = link.previousElementSibling;
  swapped.set(link, [...value.childNodes]);
  value.replaceChildren(...nodes);
  [link.textContent, link.dataset.back] = [link.dataset.back, link.textContent];
  if (link.dataset.swap !== "whole" || !value.classList.toggle("whole")) return;
  value.tabIndex = 0;
  value.focus({ preventScroll: true });
  value.querySelector("mark")?.scrollIntoView({ block: "center" });
});

async function load({ target }) {
  const address = target.dataset?.load;
  if (!address || !target.open) return;
  delete target.dataset.load;
  const nodes = await fetched(address, "whole");
  if (nodes) target.lastElementChild.prepend(...nodes);
  else target.dataset.load = address;
}
document.addEventListener("toggle", load, true);

const next = document.querySelector("a[data-steps]");

function pointAtNextStep() {
  const steps = JSON.parse(next.dataset.steps);
  const number = (address) => Number(/#\w+-(\d+)$/.exec(address)?.[1] ?? NaN);
  const first = document.querySelector(".timeline > .event");
  const here = document.querySelector(".event:target") ? number(location.hash) : number(`#${first?.id}`) - 1;
  const step = steps.find((each) => number(each) > here) ?? steps[0];
  const hash = step.slice(step.indexOf("#"));
  next.href = document.getElementById(hash.slice(1)) ? hash : step;
}

if (next) {
  pointAtNextStep();
  next.addEventListener("click", pointAtNextStep);
}
