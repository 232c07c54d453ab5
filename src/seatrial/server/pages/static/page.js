// What every page shares: local times, keys, and long bodies on demand.

const local = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
for (const time of document.querySelectorAll("time")) {
  time.title = time.textContent;
  time.textContent = local.format(new Date(time.dateTime));
}
for (const option of document.querySelectorAll("option[data-at]")) {
  option.text = option.text.replace(/[\d-]+ [\d:]+ UTC$/, local.format(new Date(option.dataset.at)));
}

let leaving = false;
addEventListener("pageshow", () => (leaving = false));
const isSending = () => document.querySelector("form[aria-busy]");

document.addEventListener("keydown", (event) => {
  // A key that is held down, or pressed before the next page has come, must not label an answer unread.
  if (leaving || isSending() || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, select, textarea")) return;
  const control = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  control.click();
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  leaving = !event.defaultPrevented && event.target.method === "get";
});
