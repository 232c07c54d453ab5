// Draws each [data-plot] with plotly, in the stylesheet's colours.

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
// plotly reads tags, links included, in any text that it is given.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const axis = (more) => ({ gridcolor: colour("line"), zeroline: false, fixedrange: true, automargin: true, ticklabelstandoff: 6, ...more });
const RATE = { tickformat: ".3~%" };
const DOLLARS = { tickprefix: "$", exponentformat: "none" };
const UNITS = { pass_rate: RATE, safety: RATE, latency_ms: { ticksuffix: " ms" }, cost_usd: DOLLARS };

const series = (points, more) => ({
  x: points.map((point, place) => point.x ?? place),
  y: points.map((point) => point.y),
  hovertext: points.map((point) => point.lines.map(asText).join("<br>")),
  hoverinfo: "text",
  customdata: points.map((point) => point.href),
  cliponaxis: false,
  ...more,
});

function trend(points, metric) {
  const stride = Math.ceil(points.length / 4);
  const ticks = [...points.keys()].filter((place) => place % stride === 0);
  const [first, last] = [points[0], points.at(-1)].map((point) => new Date(point.at));
  const form = first.toDateString() === last.toDateString() ? { timeStyle: "short" } : { month: "short", day: "numeric" };
  const when = (place) => new Date(points[place].at).toLocaleString(undefined, form);
  const top = Math.max(...points.map((point) => point.y));
  const bottom = Math.min(...points.map((point) => point.y ?? 1), 0.95);
  const range = UNITS[metric] === RATE ? [Math.max(bottom - 0.05, -0.02), Math.min(top + 0.05, 1.02)] : [-0.03 * top, 1.15 * top];
  const marker = {
    color: points.map((point) => colour(point.marked ? "bad" : "accent")),
    size: points.map((point) => (point.marked ? 11 : 7)),
    symbol: points.map((point) => (point.marked ? "diamond" : "circle")),
    opacity: 1,
    line: { width: 0 },
  };
  const edit = (x) => ({ type: "line", x0: x, x1: x, y0: 0, y1: 1, yref: "paper", line: { color: colour("doubt"), dash: "dot", width: 1.5 } });
  const worse = (x) => ({ type: "rect", x0: x, x1: points.length - 0.5, y0: 0, y1: 1, yref: "paper", layer: "below", fillcolor: colour("bad-wash"), line: { width: 0 } });
  return {
    data: [series(points, { mode: "lines+markers", line: { color: colour("accent"), width: 1.5 }, marker })],
    xaxis: axis({ showgrid: false, tickvals: ticks, ticktext: ticks.map(when) }),
    yaxis: axis({ ...UNITS[metric], range }),
    shapes: points.flatMap((point, place) => [...(point.edited ? [edit(place - 0.5)] : []), ...(point.began ? [worse(place - 0.5)] : [])]),
  };
}

function cost(points) {
  const dots = (some, tone, more) =>
    series(some, {
      marker: { color: colour(tone), size: 10 },
      error_y: {
        array: some.map((point) => point.high - point.y),
        arrayminus: some.map((point) => point.y - point.low),
        color: `${colour(tone)}55`,
        thickness: 1,
        width: 3,
      },
      ...more,
    });
  const frontier = points.filter((point) => point.marked).sort((one, other) => one.x - other.x);
  const costs = points.map((point) => point.x);
  const isWide = Math.min(...costs) > 0 && Math.max(...costs) > 10 * Math.min(...costs);
  // Left to itself, plotly spreads equal costs over a dollar either way, below zero too.
  const most = Math.max(...costs) || 0.01;
  const scale = isWide ? { type: "log", dtick: "D2", minorloglabels: "complete" } : { range: [-0.1 * most, 1.1 * most] };
  return {
    data: [
      dots(points.filter((point) => !point.marked), "quiet", { mode: "markers" }),
      dots(frontier, "accent", { mode: "lines+markers", line: { width: 1, dash: "dot" } }),
    ],
    xaxis: axis({ title: { text: "Mean cost of a trial" }, ...DOLLARS, ...scale }),
    yaxis: axis({ title: { text: "Pass rate", standoff: 12 }, ...RATE }),
  };
}

const overlap = (one, other) => Math.abs(one.x - other.x) < (one.width + other.width) / 2 && Math.abs(one.y - other.y) < (one.height + other.height) / 2;

// Names each point in the nearest free space. Where a name has no room it gets its number in the list under the plot.
function name(element, points) {
  const { xaxis, yaxis, font } = element._fullLayout;
  const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: `${font.size}px ${font.family}` });
  const dots = points.map((point) => ({ x: xaxis.d2p(point.x), y: yaxis.d2p(point.y), width: 10, height: 10 }));
  const taken = [...dots];
  const fits = (box) =>
    Math.abs(box.x - xaxis._length / 2) <= (xaxis._length - box.width) / 2 &&
    Math.abs(box.y - yaxis._length / 2) <= (yaxis._length - box.height) / 2 &&
    !taken.some((other) => overlap(box, other));

  function space(dot, text, reach) {
    const [width, height] = [ruler.measureText(text).width + 6, font.size + 6];
    for (let gap = 7; gap <= reach; gap += 9) {
      for (const [across, down] of [[1, 0], [-1, 0], [1, -1], [-1, -1], [1, 1], [-1, 1], [0, -1], [0, 1]]) {
        const box = { x: dot.x + across * (gap + width / 2), y: dot.y + down * (gap + height / 2 - Math.abs(across) * 6), width, height };
        if (fits(box)) return { ...box, text, isFar: gap > 7 };
      }
    }
  }

  let isNumbered = false;
  const order = [...points.keys()].sort((one, other) => points[other].marked - points[one].marked);
  const annotations = order.flatMap((place) => {
    const [point, dot] = [points[place], dots[place]];
    const named = points.length * 30 < xaxis._length && space(dot, point.lines[0], 45);
    const box = named || space(dot, `${place + 1}`, 120);
    isNumbered ||= !named;
    if (!box) return [];
    taken.push(box);
    const shade = colour(point.marked ? "accent" : "quiet");
    const arrow = { ax: box.x - dot.x, ay: box.y - dot.y, arrowhead: 0, arrowwidth: 0.5, standoff: 5, arrowcolor: box.isFar ? shade : "transparent" };
    return [{ x: xaxis.d2l(point.x), y: point.y, text: asText(box.text), font: { color: shade }, borderpad: 0, ...arrow }];
  });
  element.parentElement.querySelector(".key").hidden = !isNumbered;
  return Plotly.relayout(element, { annotations, "xaxis.range": xaxis.range, "yaxis.range": yaxis.range });
}

async function draw(element) {
  const [plot, points] = [element.dataset.plot, JSON.parse(element.dataset.points)];
  const { data, ...layout } = (plot === "frontier" ? cost : trend)(points, plot);
  const look = {
    margin: { l: 8, r: 12, t: 12, b: 16 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    font: { family: getComputedStyle(element).fontFamily, color: colour("quiet") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") } },
    showlegend: false,
  };
  await Plotly.react(element, data, { ...look, ...layout, width: element.clientWidth }, { displayModeBar: false });
  if (plot === "frontier") await name(element, points);
}

for (const element of document.querySelectorAll("[data-plot]")) {
  await draw(element);
  element.on("plotly_click", ({ points }) => location.assign(points[0].customdata));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => draw(element));
  new ResizeObserver(() => element.clientWidth !== element.layout.width && draw(element)).observe(element);
}
