// Draws the report from the JSON that contents.py makes.
// Users' text reaches the page only as text nodes, and a chart only through `plain`.
"use strict";

const COLORS = ["#3b6fe0", "#f08c1c", "#16a085", "#e2445c", "#8e5bd9", "#2bb3dd", "#d4b106",
  "#e36fb5", "#6aab2e", "#a3683f", "#6b7c93", "#a4308f"];
const ROWS_AT_ONCE = 200, OVERVIEW_CLUSTERS = 8, REFRESH_MS = 10000;

const $ = id => document.getElementById(id);
const whole = value => value.toLocaleString("en", {maximumFractionDigits: 0});
const short = value => Number(value.toPrecision(4)).toLocaleString("en", {maximumSignificantDigits: 4});
const percent = share => share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
const sum = values => values.reduce((total, value) => total + value, 0);
const utc = ms => new Date(ms).toISOString().slice(0, 19);
const cut = (text, most) => [...text].length > most ? `${[...text].slice(0, most - 1).join("")}…` : text;
// Plotly reads some tags, and %{...}, in its texts.
const plain = text => text.replace(/[&<>%]/g, mark => `&#${mark.charCodeAt(0)};`);
const colorOf = id => COLORS[id % COLORS.length];

let data = JSON.parse($("data").textContent), byId, period, rowLimit = ROWS_AT_ONCE;
const opened = new Set();

function el(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(child => child !== "" && child != null && child !== false));
  return element;
}

function chart(element, traces, {xaxis, yaxis, ...layout}) {
  const style = name => getComputedStyle(document.body).getPropertyValue(name);
  const axis = {gridcolor: style("--line"), zeroline: false, automargin: true, fixedrange: true};
  return Plotly.react(element, traces, {
    margin: {l: 8, r: 8, t: 8, b: 8}, paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)",
    font: {family: "system-ui, sans-serif", color: style("--muted")}, showlegend: false,
    legend: {orientation: "h", y: -0.2}, xaxis: {...axis, ...xaxis}, yaxis: {...axis, ...yaxis}, ...layout,
  }, {displayModeBar: false, responsive: true});
}

function showFacts(element, facts) {
  element.replaceChildren(...facts.flatMap(([name, value]) => [el("dt", "", name), el("dd", "", value)]));
}

const hasSteps = () => period.edges_ms.length > 2;

function overTime(element, traces, layout) {
  const [first, second] = period.edges_ms, minutes = (second - first) / 60000;
  const [unit, length] = [["day", 1440], ["hour", 60], ["minute", 1]].find(one => minutes % one[1] === 0);
  const step = minutes === length ? unit : `${minutes / length} ${unit}s`, x = period.edges_ms.map(utc);
  // A line is flat within a step, so the last count stands at both ends of its own.
  const lines = traces.map(({y, color, ...trace}) =>
    ({x, y: [...y, y.at(-1)], mode: "lines", line: {shape: "hv", width: 1, color}, ...trace}));
  chart(element, lines, {xaxis: {type: "date", showgrid: false}, hovermode: "x unified",
    yaxis: {title: {text: `Records per ${step}`}, rangemode: "tozero", hoverformat: ",d"}, ...layout});
}

function sparkline(cluster, largest) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const timed = hasSteps(), mark = document.createElementNS(svg.namespaceURI, timed ? "polyline" : "rect");
  const set = (element, values) => Object.entries(values).forEach(pair => element.setAttribute(...pair));
  set(svg, {class: "spark", viewBox: "0 0 100 20", preserveAspectRatio: "none", "aria-hidden": "true"});
  if (timed) {
    const {counts} = cluster, top = Math.max(...counts) || 1;
    set(mark, {points: counts.map((count, step) => [100 * step / (counts.length - 1), 20 - 20 * count / top]).join(" ")});
  } else set(mark, {y: 7, height: 6, width: 100 * cluster.size / largest});
  svg.append(mark);
  return svg;
}

function example({text, fields}) {
  const kept = Object.entries(fields).map(([name, value]) => `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`);
  return el("li", "", el("bdi", "", text), kept.length > 0 && el("small", "", el("bdi", "", kept.join(" · "))));
}

function inside(cluster) {
  const timeline = hasSteps() && el("div", "chart");
  const telling = cluster.telling.map(([name, value, usual]) =>
    el("li", "", el("bdi", "", name), ` is ${value > usual ? "high" : "low"}: ${short(value)}, where ${short(usual)} is usual`));
  const about = [`Cluster ${cluster.id}`, ...cluster.notes].join(" · ");
  const element = el("div", "inside", el("p", "", about),
    cluster.keywords.length > 0 && el("p", "", "Keywords: ", el("bdi", "", cluster.keywords.join(", "))),
    timeline, el("ul", "", ...telling, ...cluster.examples.map(example)));
  const draw = () => timeline && overTime(timeline, [{y: cluster.counts, fill: "tozeroy", name: "", color: colorOf(cluster.id)}]);
  return [element, draw];
}

function row(cluster, total, largest) {
  const kinds = new Set(period.changes.filter(change => change.cluster === cluster.id).map(change => change.kind));
  const badges = [...kinds].map(kind => el("span", `badge ${kind}`, kind));
  const details = el("details", "", el("summary", "",
    el("span", "", el("i", "dot"), el("bdi", "name", cluster.name), ...badges, cluster.copies && el("span", "badge", "copies")),
    sparkline(cluster, largest), el("span", "number count", whole(cluster.size)), el("span", "number", percent(cluster.size / (total || 1)))));
  details.id = `cluster-${cluster.id}`;
  details.style.setProperty("--color", colorOf(cluster.id));
  details.open = opened.has(cluster.id);
  details.addEventListener("toggle", () => {
    opened[details.open ? "add" : "delete"](cluster.id);
    if (!details.open || details.children.length > 1) return;
    const [element, draw] = inside(cluster);
    details.append(element);
    draw();
  });
  return details;
}

function showClusters() {
  const words = $("search").value.toLowerCase().split(/\s+/), order = $("sort").value;
  const themes = new Map(data.themes), themeSizes = new Map(), total = sum(data.clusters.map(one => one.size));
  for (const {theme, size} of data.clusters) themeSizes.set(theme, size + (themeSizes.get(theme) ?? 0));
  const bySize = (a, b) => b.size - a.size, change = cluster => period.growth[cluster.id] ?? 0;
  const compare = {
    size: bySize, name: (a, b) => a.name.localeCompare(b.name), change: (a, b) => change(b) - change(a),
    theme: (a, b) => themeSizes.get(b.theme) - themeSizes.get(a.theme) || a.theme - b.theme || bySize(a, b),
  }[order];
  const found = data.clusters.filter(cluster => {
    cluster.words ??= [cluster.name, themes.get(cluster.theme), ...cluster.keywords, ...cluster.telling.map(one => one[0]),
      ...cluster.examples.flatMap(one => [one.text, ...Object.values(one.fields)])].join(" ").toLowerCase();
    return words.every(word => cluster.words.includes(word));
  }).sort(compare);
  const largest = found.reduce((most, one) => Math.max(most, one.size), 0) || 1;
  const rows = found.filter((cluster, at) => at < rowLimit || opened.has(cluster.id)).flatMap((cluster, at, all) => {
    const first = order === "theme" && themes.has(cluster.theme) && cluster.theme !== all[at - 1]?.theme;
    const share = el("small", "", ` · ${percent(themeSizes.get(cluster.theme) / (total || 1))}`);
    return [...(first ? [el("h3", "", el("bdi", "", themes.get(cluster.theme)), share)] : []), row(cluster, total, largest)];
  });
  $("cluster-list").querySelectorAll(".chart").forEach(element => Plotly.purge(element));
  $("cluster-list").replaceChildren(...(rows.length ? rows : [el("p", "", "No cluster matches.")]));
  $("more").hidden = found.length <= rowLimit;
  $("more").textContent = `Show more: ${whole(found.length - rowLimit)} are left`;
}

function reveal(id) {
  opened.add(id);
  $("search").value = "";
  showClusters();
  $(`cluster-${id}`).scrollIntoView({block: "start"});
}

function showChanges() {
  $("changes").hidden = !data.timed;
  $("no-change").textContent = period.changes.length ? "" : "Nothing is new, spiking, rising or falling in this period.";
  $("change-cards").replaceChildren(...period.changes.map(({kind, cluster, name, detail, quote}) => {
    const title = el(byId.has(cluster) ? "button" : "strong", "", el("bdi", "", name));
    if (byId.has(cluster)) title.addEventListener("click", () => reveal(cluster));
    return el("article", `change ${kind}`, el("span", "badge", kind), title, el("p", "", detail), quote && el("q", "", el("bdi", "", quote)));
  }));
  $("overview").hidden = !hasSteps();
  if ($("overview").hidden) return;
  const changed = new Set(period.changes.map(change => change.cluster));
  const ranked = [...data.clusters].sort((a, b) => changed.has(b.id) - changed.has(a.id) || b.size - a.size);
  const rest = ranked.splice(Math.min(OVERVIEW_CLUSTERS, ranked.filter(one => changed.has(one.id)).length || Infinity)), others = rest.map(one => one.counts);
  const traces = ranked.map((one, at) => ({y: one.counts, name: plain(cut(one.name, 28)), color: COLORS[at]}));
  if (rest.length) {
    // Where the others would dwarf these, the legend switches them on.
    const visible = sum(rest.map(one => one.size)) < sum(ranked.map(one => one.size)) || "legendonly";
    const y = others[0].map((_, step) => sum(others.map(one => one[step])));
    traces.push({y, name: `${whole(rest.length)} others`, color: "#b6bdcc", visible});
  }
  const narrow = $("overview").clientWidth < 600;
  $("overview").style.height = narrow ? "440px" : "320px";
  overTime($("overview"), traces.map(trace => ({...trace, stackgroup: "all"})), {showlegend: true, legend: narrow ? {orientation: "h", y: -0.3, traceorder: "normal"} : {}});
}

// The largest clusters are named first, and a name that would cover another is left to the hover.
function captions(element) {
  const {xaxis, yaxis} = element._fullLayout, taken = [], pen = document.createElement("canvas").getContext("2d");
  pen.font = "600 11px system-ui, sans-serif";
  const ink = getComputedStyle(document.body).getPropertyValue("--ink"), card = getComputedStyle(document.body).getPropertyValue("--card");
  return [...data.plane.clusters].sort((a, b) => byId.get(b.id).weight - byId.get(a.id).weight).flatMap(({id, place: [x, y]}) => {
    const words = cut(byId.get(id).name, 30).split(" "), half = Math.ceil(words.length / 2);
    const lines = words.join(" ").length > 12 && words.length > 1 ? [words.slice(0, half).join(" "), words.slice(half).join(" ")] : [words.join(" ")];
    const w = Math.max(...lines.map(line => pen.measureText(line).width)) / 2 + 1, h = 7 * lines.length;
    const left = xaxis.l2p(x), xshift = Math.max(0, w - left) - Math.max(0, left + w - xaxis._length);
    const free = box => !taken.some(other => Math.abs(other.x - box.x) < other.w + box.w && Math.abs(other.y - box.y) < other.h + box.h);
    const box = [0, h, -h, 2 * h, -2 * h].map(up => ({x: left + xshift, y: yaxis.l2p(y) - up, w, h, up})).find(free);
    if (!box || left < 0 || left > xaxis._length) return [];
    taken.push(box);
    return [{x, y, xshift, yshift: box.up, text: lines.map(plain).join("<br>"), showarrow: false, borderpad: 0,
      font: {size: 11, weight: 600, color: ink, shadow: `0 0 2px ${card}, 0 0 3px ${card}, 0 0 4px ${card}`}}];
  });
}

async function showMap() {
  const {clusters, true_to_scale: real} = data.plane, element = $("plane");
  $("map-note").textContent = (real ? "Each dot stands for records that lie close together."
    : "Each disc is a cluster, with an area that follows its size. Like clusters lie near one another, and typical records near the middle.")
    + (clusters.length < data.clusters.length ? ` These are the ${clusters.length} largest.` : "") + " Choose one to open it.";
  const traces = clusters.map(({id, dots: [x, y]}) => ({
    x, y, mode: "markers", meta: id, marker: {color: colorOf(id), size: 5, opacity: 0.55},
    hovertemplate: `${plain(cut(byId.get(id).name, 60))}<extra></extra>`,
  }));
  const axis = at => real ? {title: {text: plain(data.dimensions[at] ?? "")}} : {visible: false};
  await chart(element, traces, {xaxis: axis(0), yaxis: {...axis(1), ...(real ? {} : {scaleanchor: "x"})}, hovermode: "closest"});
  const {xaxis, yaxis} = element._fullLayout;
  Plotly.relayout(element, {annotations: captions(element), "xaxis.range": [...xaxis.range], "yaxis.range": [...yaxis.range]});
  element.removeAllListeners("plotly_click");
  element.on("plotly_click", ({points}) => reveal(points[0].data.meta));
}

function showEngineering() {
  const {facts, curve, agreement} = data;
  showFacts($("facts"), facts);
  $("elbow").hidden = !curve, $("agreement").hidden = !agreement;
  if (curve) {
    $("elbow-note").textContent = curve.note;
    const marker = {size: curve.ks.map(k => k === curve.k ? 13 : 5), color: COLORS[0]};
    chart($("curve"), [{x: curve.ks, y: curve.costs, mode: "lines+markers", marker, hovertemplate: "k = %{x}: %{y:.4~g}<extra></extra>"}],
      {xaxis: {type: "log", title: {text: "Clusters (k)"}}, yaxis: {type: "log", title: {text: "Cost"}}});
  }
  if (!agreement) return;
  showFacts($("scores"), agreement.scores);
  const heading = text => Object.assign(el("th", "", el("bdi", "", text)), {title: text});
  $("crossed").replaceChildren(el("tr", "", heading("Cluster"), ...agreement.labels.map(heading)),
    ...agreement.rows.map(([id, total, cells]) => el("tr", "", heading(byId.get(id).name), ...cells.map(count => {
      const cell = el("td", "", count ? whole(count) : "");
      cell.style.setProperty("--share", count / total);
      return cell;
    }))));
}

function showPeriod() {
  period = data.periods.find(one => one.label === $("period").value) ?? data.periods[0];
  data.clusters.forEach((cluster, at) => {
    cluster.counts = period.counts[at];
    cluster.size = hasSteps() ? sum(cluster.counts) : cluster.weight;
  });
  showChanges();
  showClusters();
}

function show() {
  byId = new Map(data.clusters.map(cluster => [cluster.id, cluster]));
  document.title = `${data.title} · ksharp report`;
  $("title").textContent = data.title, $("summary").textContent = data.summary, $("k-note").textContent = data.k_note;
  const chosen = $("period").value;
  $("period").replaceChildren(...data.periods.map(({label}) => new Option(label, label, false, label === chosen)));
  $("period-choice").hidden = data.periods.length < 2, $("model-choice").hidden = data.models.length < 2;
  if ($("models").children.length !== data.models.length) $("models").replaceChildren(...data.models.map(name => new Option(name, name)));
  $("model").placeholder = data.model;
  showPeriod();
  showMap();
  showEngineering();
}

async function refresh(model) {
  try {
    const answer = await fetch(`data?${new URLSearchParams({model})}`);
    if (!answer.ok) throw new Error(await answer.text());
    const fresh = await answer.json(), other = fresh.model !== data.model;
    $("live").textContent = `Live, as of ${utc(Date.now()).slice(11)} UTC`;
    if (model !== wanted || (!other && fresh.version === data.version)) return;
    if (other) opened.clear(), history.replaceState(null, "", `?${new URLSearchParams({model})}`);
    data = fresh;
    show();
  } catch (error) {
    $("live").textContent = `Not up to date: ${error.message}`;
  }
}

let wanted = data.model;
$("search").addEventListener("input", showClusters);
$("sort").addEventListener("change", showClusters);
$("period").addEventListener("change", showPeriod);
$("more").addEventListener("click", () => (rowLimit += ROWS_AT_ONCE, showClusters()));
$("model").addEventListener("change", ({target}) => {
  if (data.models.includes(target.value)) refresh(wanted = target.value), target.value = "";
});
show();
if (data.live) {
  $("live").textContent = "Live";
  (function again() { setTimeout(() => refresh(wanted).then(again), REFRESH_MS); })();
}
