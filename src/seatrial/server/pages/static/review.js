// Keeps a label on the answer that its giver is reading.

// The address names the answer, so that Back and reload return to it once the queue has moved on.
const shown = document.querySelector("[data-item]");
if (shown) {
  const address = new URL(location);
  address.searchParams.set("run", shown.dataset.run);
  address.searchParams.set("item", shown.dataset.item);
  history.replaceState(history.state, "", address);
}

// While the next page loads, a key or a click would label the answer that was just left.
const scale = document.querySelector(".scale");
let leaving = false;
addEventListener("beforeunload", () => {
  leaving = true;
  if (scale) scale.inert = true;
});
const resume = () => {
  leaving = false;
  if (scale) scale.inert = false;
};
// The browser's Stop ends a navigation and leaves this page showing.
window.navigation?.addEventListener("navigateerror", resume);
addEventListener("pageshow", (event) => event.persisted && location.reload());

const comment = scale?.querySelector("textarea");
addEventListener(
  "keydown",
  (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (leaving) event.stopPropagation();
    else if (event.key === "Escape") comment?.blur();
    else if (event.key === "c" && comment && !event.target.closest("input, select, textarea")) {
      event.preventDefault();
      comment.focus();
    }
  },
  { capture: true },
);
