"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const writes = new Set(data.writes);
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const count = (number) => number.toLocaleString("en");

// `append` makes a text node of a string, and nothing here parses HTML, so text from the logs stays text.
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter(Boolean));
  return made;
}

// The address holds the slider and the episode, so that a reload, a new tab and Back all show the same page.
const address = () => new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");

function remember(changes) {
  const kept = Object.entries({ ...Object.fromEntries(address()), ...changes }).filter(([, value]) => value !== null);
  history.replaceState(null, "", `#${new URLSearchParams(kept)}`);
}

function showThreshold() {
  const slider = byId("threshold");
  const [width, height, mostRisk] = data.axes;
  const total = data.sweep[0][0];
  const [taken, wrong, wrongWrites] = data.sweep.map((column) => column[Math.round(slider.value / slider.step)]);
  const risk = taken && wrong / taken;
  byId("at").value = slider.valueAsNumber.toFixed(3);
  byId("coverage").value = percent(taken / total);
  byId("risk-at").value = taken ? percent(risk) : "–";
  byId("wrong").value = count(wrong);
  byId("wrong-writes").value = count(wrongWrites);
  const [across, up] = [(width * taken) / total, height * Math.min(risk / mostRisk, 1)];
  byId("marker").setAttribute("transform", `translate(${across} ${-up})`);

  const gap = (bill) => Math.abs(bill.tau - slider.value);
  const nearest = data.bills.reduce((best, bill) => (gap(bill) < gap(best) ? bill : best));
  byId("tau").value = nearest.tau;
  byId("bill").value = percent(nearest.bill_saved);
  byId("turns").value = percent(nearest.turns_saved);
  byId("needless").value = percent(nearest.needless);
  byId("command").textContent = `nextmove proxy MODEL --upstream URL --tau ${nearest.tau}`;
}

function makeSortable(table) {
  const titles = [...table.tHead.rows[0].cells];
  const figure = (cell) => parseFloat(cell.textContent.replaceAll(",", "").replace("–", "-1"));
  titles.forEach((title, column) => {
    title.firstChild.onclick = () => {
      const ascends = title.ariaSort ? title.ariaSort === "descending" : column === 0;
      const compare = (a, b) => (column ? figure(a) - figure(b) : a.textContent.localeCompare(b.textContent));
      const rows = [...table.tBodies[0].rows];
      table.tBodies[0].append(...rows.sort((a, b) => compare(a.cells[column], b.cells[column]) * (ascends ? 1 : -1)));
      for (const other of titles) other.ariaSort = null;
      title.ariaSort = ascends ? "ascending" : "descending";
    };
  });
}

const EXCERPT = 240; // characters
const KINDS = { call: "Call", narrow: "Narrow", reply: "Reply", escalate: "Escalate" };
const TAKERS = { gate: "by the gate", cheap: "by the cheap LLM", strong: "by the strong LLM" };
const GROUPS = { live: "As logged", replay: "Replayed" };

const tool = (name) =>
  element("span", "tool", element("bdi", "", name), " ", writes.has(name) && element("span", "write", "write"));
const remark = (words) => element("small", "", words);

// JSON with its strings unescaped, and perhaps a value a line. It is not parsed, which would round long numbers.
function readable(text, indented) {
  if (!/^\s*([[{]\s*["[{]|")/.test(text)) return text;
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(Math.max(depth, 0), 12))}`;
  return text.replace(/"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|[[{,]\s*|\s*[\]}]/g, (token) => {
    if (token[0] === '"') return token.replace(/\\(u[\da-fA-F]{4}|["\\/bfnrt])/g, (mark) => JSON.parse(`"${mark}"`));
    const mark = token.trim();
    depth += "[{".includes(mark) - "]}".includes(mark);
    return !indented ? token : "]}".includes(mark) ? line() + mark : mark + line();
  });
}

function excerpt(text, before = "", className = "excerpt") {
  if (!text) return null;
  const label = element("b", "", before);
  if (text.length <= EXCERPT) return element("div", className, label, element("bdi", "", readable(text)));
  const start = element("bdi", "", `${readable(text.slice(0, 2 * EXCERPT)).slice(0, EXCERPT)}…`);
  const whole = element("bdi", "whole", readable(text, true));
  return element("details", className, element("summary", "", label, start), whole);
}

function meter(share) {
  const bar = element("i", "");
  bar.style.width = percent(share);
  return element("span", "meter", bar);
}

function topFive(row) {
  if (!row.top.length) return [remark("The backend gave no answer")];
  return row.top.map(([name, share]) =>
    element("div", row.actions.includes(name) ? "option taken" : "option", tool(name), meter(share), share.toFixed(2)),
  );
}

function ruling({ gate, text }) {
  if (!gate) return [remark("Not asked: the turn was with an LLM")];
  const kind = element("span", `kind ${gate.kind}`, KINDS[gate.kind]);
  const verdict = gate.right ? element("span", "right", "✓ right") : element("span", "wrong", "✗ wrong");
  return [
    element("div", "", kind, gate.right !== null && verdict, gate.withheld && remark("withheld")),
    gate.gated && remark("The done gate overruled a reply"),
    ...gate.tools.map(tool),
    excerpt(text.arguments),
    text.reason && remark(text.reason),
  ];
}

function deed({ actions, text, by }) {
  if (!actions.length) return [remark("The log does not show it")];
  return [...actions.map(tool), by && remark(TAKERS[by]), excerpt(text.wrote), excerpt(text.got, "Result: ")];
}

function step(row, number, turn) {
  const cells = {
    top: topFive(row),
    done: row.done === null ? ["–"] : [row.done.toFixed(2), meter(row.done)],
    gate: ruling(row),
    agent: deed(row),
  };
  const columns = Object.entries(cells).map(([name, children]) => element("div", name, ...children));
  return element(
    "article",
    `${row.gate?.right === false ? "erred" : ""} ${row.joined ? "joined" : ""}`,
    excerpt(row.text.user, "User ", "user"),
    element("div", "turn", row.joined ? `Turn ${turn}, continued` : `Turn ${turn}`),
    element("div", "step", element("div", "number", String(number)), ...columns),
  );
}

function title({ episode, start, rows, text }) {
  const wrong = rows.filter((row) => row.gate?.right === false).length;
  const steps = rows.length > 1 ? `steps ${start + 1}–${start + rows.length}` : `step ${start + 1}`;
  return [`Episode ${episode}`, steps, wrong && `gate wrong in ${wrong}`, text].filter(Boolean).join(" · ");
}

const timelines = data.groups.flatMap((group) => group.timelines);
const picker = byId("episode");

function showEpisode(place) {
  const { rows, start } = timelines[place];
  let turn = timelines[place].turns;
  picker.selectedIndex = place;
  byId("previous").disabled = place === 0;
  byId("next").disabled = place === timelines.length - 1;
  byId("steps").replaceChildren(...rows.map((row, order) => step(row, start + order + 1, (turn += !row.joined))));
}

function chooseEpisode(place) {
  showEpisode(place);
  remember({ episode: timelines[place].key, step: null });
}

// What the address leaves out stays as it is.
function followAddress() {
  const { episode, step, threshold } = Object.fromEntries(address());
  const place = timelines.findIndex((each) => each.key === episode);
  showEpisode(place < 0 ? picker.selectedIndex : place);
  if (data.sweep) {
    byId("threshold").value = threshold ?? byId("threshold").value;
    showThreshold();
    if (episode) remember({ threshold: byId("threshold").value });
  }
  const target = byId("steps").children[parseInt(step)];
  if (!target) return;
  target.classList.add("target");
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: "center" });
}

for (const group of data.groups) {
  const before = data.groups.length > 1 ? `${GROUPS[group.name]}: ` : "";
  picker.append(...group.timelines.map((each) => new Option(before + title(each), each.key)));
}
picker.onchange = () => chooseEpisode(picker.selectedIndex);
byId("previous").onclick = () => chooseEpisode(picker.selectedIndex - 1);
byId("next").onclick = () => chooseEpisode(picker.selectedIndex + 1);
if (data.sweep) {
  byId("threshold").oninput = () => {
    showThreshold();
    remember({ threshold: byId("threshold").value });
  };
}
for (const quote of document.querySelectorAll("#mistakes q bdi")) quote.textContent = readable(quote.textContent);
document.querySelectorAll(".sortable").forEach(makeSortable);
onhashchange = onpageshow = followAddress;
followAddress();
