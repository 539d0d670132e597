// The fields only look answers up: each was worked out by the code behind `bolab report`.
const asked = JSON.parse(document.getElementById("answers").textContent);
const form = document.getElementById("ask"), reply = document.getElementById("reply");

function seconds(text) {
  if (!text) return null;
  const pattern = new RegExp(asked.part, "g"), spelt = text.toLowerCase();
  const parts = [...spelt.matchAll(pattern)];
  if (!parts.length || spelt.replace(pattern, "")) return NaN;
  const unit = name => asked.units[name || (parts.length === 1 ? "s" : "")];
  return parts.reduce((sum, [, number, name]) => sum + number * unit(name), 0);
}

// The text at a deadline, `share` of the way from one timeline to the next.
function lookUp(objective, deadline, line, next = line, share = 0) {
  const between = (from, to) => from + share * (to - from);
  deadline ??= between(line.known_until, next.known_until);
  const place = line.deadlines.findLastIndex((from, i) => between(from, next.deadlines[i]) <= deadline);
  return objective.texts[line.findings[place]];
}

function answer(objective, time, deadline) {
  const [recorded, ...lines] = objective.timelines;
  if (!recorded) return "This study is too large to answer here; run the command below.";
  if (time === null) return lookUp(objective, deadline, recorded);
  const place = lines.findLastIndex(line => line.eval_time <= time);
  const line = lines[place], next = lines[place + 1];
  if (line.eval_time === time) return lookUp(objective, deadline, line);
  if (line.reaches_next) {
    const share = (time - line.eval_time) / (next.eval_time - line.eval_time);
    return lookUp(objective, deadline, line, next, share);
  }
  // Here overhead changes the order of the results, so only the round times are known.
  const near = [line, next].filter(Boolean);
  const texts = near.map(known => `At ${known.eval_time} s: ${lookUp(objective, deadline, known)}`);
  return `For this very time, run the command below. ${texts.join(" ")}`;
}

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// A time as it was understood, so that "1m" is seen to be a minute.
function duration(time) {
  const [unit] = ["h", "min", "s", "ms", "µs"].filter(name => asked.units[name] <= time || name === "µs");
  return time ? `${+(time / asked.units[unit]).toPrecision(4)} ${unit}` : "0 s";
}

function update() {
  const texts = [form.time.value.trim(), form.deadline.value.trim()], times = texts.map(seconds);
  if (times.some(time => time !== null && !Number.isFinite(time))) {
    return reply.replaceChildren(element("p", "Give a time such as 90s, 40min or 1h30m."));
  }
  if (times.every(time => time === null)) return reply.replaceChildren();
  const lines = asked.objectives.map(objective => element(
    "li", element("strong", objective.name), ` (${objective.metric}): `,
    element("span", answer(objective, ...times))));
  const price = times[0] ?? asked.priced, deadline = times[1];
  const terms = element("p", `At ${price === null ? "the recorded evaluation times" : `${duration(price)} an evaluation`}` +
    `${deadline === null ? ", when the first run has used its budget" : ` and a deadline of ${duration(deadline)}`}:`);
  if (!texts[0] && price !== null) texts[0] = `${price}s`;
  const flags = ["--eval-time", "--deadline"].map(
    (flag, i) => texts[i] && ` ${flag} ${texts[i].replace(/\s/g, "")}`).join("");
  const hint = element("p", "For tables and figures on these terms, run this in the report's folder:");
  reply.replaceChildren(terms, element("ul", ...lines), hint, element("pre", `${asked.command}${flags} output=asked`));
}

form.addEventListener("input", update);
form.addEventListener("submit", event => event.preventDefault());
addEventListener("pageshow", update);
