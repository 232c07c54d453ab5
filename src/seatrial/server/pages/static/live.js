// Follows a run over its WebSocket, and loads the verdict when it ends.

const MOST_ROWS = 20;
const panel = document.querySelector("[data-live]");
const rows = document.querySelector("#latest tbody");
const blank = document.querySelector("#row").content;
const lost = document.querySelector("#lost");
let after = Math.max(Number(panel.dataset.done) - MOST_ROWS, 0);

function addRow({ case: id, repeat, status, reason }) {
  const row = document.importNode(blank, true);
  const [link, badge, why] = row.querySelectorAll("a, .badge, .long");
  link.textContent = id;
  link.search = new URLSearchParams({ case: id, repeat });
  const { firstExtra } = panel.dataset;
  if (firstExtra && repeat >= firstExtra) link.after(Object.assign(document.createElement("small"), { textContent: "extra trial" }));
  badge.textContent = status[0].toUpperCase() + status.slice(1);
  badge.classList.add(status);
  why.textContent = reason.slice(0, 300);
  rows.prepend(row);
  rows.children[MOST_ROWS]?.remove();
}

function show({ planned, totals, trials, verdict, nearness }) {
  if (verdict) return location.reload();
  Object.assign(panel.querySelector("progress"), { max: planned, value: totals.total });
  if (nearness) {
    const [ship, block] = [nearness.ship, nearness.block].map((share) => Math.round(share * 100));
    Object.assign(panel.querySelector("progress"), { max: 100, value: Math.max(ship, block) });
    panel.querySelector("[data-extra]").textContent =
      `${totals.reruns.toLocaleString("en")} extra trials: ${ship}% of the evidence to ship, ${block}% of that to block.`;
  }
  for (const count of document.querySelectorAll("[data-count]")) {
    count.textContent = { planned, ...totals }[count.dataset.count].toLocaleString("en");
  }
  for (const trial of trials.slice(-MOST_ROWS)) addRow(trial.result);
  after = trials.at(-1)?.number ?? after;
}

function follow() {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}${panel.dataset.live}?after=${after}`);
  socket.onopen = () => (lost.hidden = true);
  socket.onmessage = (message) => show(JSON.parse(message.data));
  socket.onclose = ({ code }) => {
    if (code === 1000) return;
    lost.hidden = false;
    setTimeout(follow, 2000);
  };
}

follow();
