// Filters that apply at once, and tables that sort. Without this script, filters have a button.

const filters = [...document.querySelectorAll('form.filters:not([method="post"])')];

for (const form of filters) {
  const isTyped = form.querySelector("input:not([type=hidden], [type=checkbox], [type=radio])");
  if (!isTyped) for (const button of form.querySelectorAll("button:not([name])")) button.hidden = true;

  // Arrow keys change a closed list at every step, so a choice by keyboard waits for Enter or for leaving it.
  let byKey = false;
  let waits = false;
  const apply = (field) => {
    waits = false;
    sessionStorage.filterInUse = field.name;
    form.requestSubmit();
  };
  form.addEventListener("pointerdown", () => (byKey = false));
  form.addEventListener("keydown", ({ key, target }) => {
    byKey = !["Enter", " ", "Tab"].includes(key);
    if (key === "Enter" && waits) apply(target);
  });
  form.addEventListener("focusout", ({ target, relatedTarget }) => {
    byKey = false;
    if (waits) apply(relatedTarget?.name ? relatedTarget : target);
  });
  form.addEventListener("change", ({ target }) => {
    if (!target.matches("select, [type=checkbox], [type=radio], [type=date]")) return;
    if (byKey) waits = true;
    else apply(target);
  });

  // A day is the reader's own, as the times on the page are, so it goes with its offset from UTC.
  form.addEventListener("formdata", ({ formData }) => {
    for (const { name, value, defaultValue, dataset } of form.querySelectorAll("[data-time]")) {
      const local = `${value}T${dataset.time}`;
      if (value && value === defaultValue) formData.set(name, new URLSearchParams(location.search).get(name));
      else if (value) formData.set(name, local + offsetOf(new Date(local)));
    }
    for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  });
}

function offsetOf(moment) {
  const minutes = moment.getTimezoneOffset();
  const parts = [Math.floor(Math.abs(minutes) / 60), Math.abs(minutes) % 60];
  return (minutes > 0 ? "-" : "+") + parts.map((each) => String(each).padStart(2, "0")).join(":");
}

// On Back, a browser shows the choice that led away from this page, and not the page's own.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of filters) form.reset();
  if (sessionStorage.filterInUse) filters[0]?.elements[sessionStorage.filterInUse]?.focus?.({ preventScroll: true });
  delete sessionStorage.filterInUse;
});

// A search of many runs comes back empty when its time is up. Go on until it finds something or ends.
async function searchOn(empty) {
  let address = empty.dataset.next;
  empty.firstElementChild.textContent = "Searching older runs…";
  while (address) {
    const page = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
    const next = page.querySelector(".empty");
    if (!next) return location.replace(address);
    address = next.dataset.next;
  }
  empty.firstElementChild.textContent = empty.dataset.ended;
  document.querySelector(".pager [rel=next]").remove();
}

for (const empty of document.querySelectorAll(".empty[data-next]")) {
  const said = empty.firstElementChild.textContent;
  searchOn(empty).catch(() => (empty.firstElementChild.textContent = said));
}

const UNITS = { s: 1000, ms: 1 };
const inOrder = new Intl.Collator(undefined, { numeric: true }).compare;

// A number, a text, or null for what is unknown. Small print does not count.
function valueOf(cell) {
  const time = cell.querySelector(":scope > time");
  if (time && !cell.dataset.sort) return Date.parse(time.dateTime);
  const own = [...cell.childNodes].filter((each) => each.nodeName !== "SMALL");
  const text = (cell.dataset.sort ?? own.map((each) => each.textContent).join("")).trim();
  if (["", "-", "unknown"].includes(text)) return null;
  const figure = cell.matches(".number, [data-sort]") && text.match(/^[*<\s]*([+-]?)\$?(\d[\d,]*\.?\d*)(?: (m?s)\b)?/);
  return figure ? Number(figure[1] + figure[2].replaceAll(",", "")) * (UNITS[figure[3]] ?? 1) : text;
}

function sort(table, column, order) {
  const sign = order === "ascending" ? 1 : -1;
  const rows = [...table.tBodies[0].rows].map((row) => [valueOf(row.cells[column]), row]);
  rows.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "number" && typeof b === "number" ? a - b : inOrder(a, b));
  });
  table.tBodies[0].append(...rows.map(([, row]) => row));
  for (const header of table.tHead.rows[0].cells) header.ariaSort = header.cellIndex === column ? order : null;
}

// The server sorts a table whose headers are links. One page of a longer list is left alone, as sorting it would mislead.
document.querySelectorAll(".table > table:has(thead)").forEach((table, place) => {
  const [headers, rows] = [table.tHead.rows[0].cells, [...table.tBodies[0].rows]];
  const isPart = table.parentElement.nextElementSibling?.matches(".pager");
  if (isPart || rows.length < 2 || table.tHead.querySelector("a") || rows.some((row) => row.cells.length !== headers.length)) return;
  for (const header of headers) {
    const column = header.cellIndex;
    if (!header.textContent.trim() || rows.every((row) => valueOf(row.cells[column]) === null)) continue;
    const button = Object.assign(document.createElement("button"), { type: "button" });
    button.append(...header.childNodes);
    header.append(button);
    button.onclick = () => {
      const order = header.ariaSort === "ascending" ? "descending" : "ascending";
      sort(table, column, order);
      history.replaceState({ ...history.state, [`table ${place}`]: [column, order] }, "");
    };
  }
  const kept = history.state?.[`table ${place}`];
  if (kept && kept[0] < headers.length) sort(table, ...kept);
});
