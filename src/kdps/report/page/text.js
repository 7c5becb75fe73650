// Numbers as words, and text as elements. Users' text reaches the page only through `element`.
"use strict";

const LONG_TEXT = 400; // Characters. A longer text is folded.

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const short = (number) => String(Number(number.toPrecision(3)));

// The ratio of probabilities that a gap stands for. The same rule as `ratio` in report/ratios.py.
function ratio(gap) {
  if (gap > Math.log(1e6)) return "over a million";
  const value = Math.exp(gap);
  if (value >= 9.95) return count(Math.round(value));
  return value.toFixed(value < 1.005 ? 3 : value < 1.15 ? 2 : 1);
}

const timesAsLikely = (gap) => `${ratio(gap)} times as likely`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const dot = (colour) => element("span", { className: "dot", style: `background: ${colour}` });
const quiet = (...children) => element("p", { className: "quiet" }, ...children);
const pairs = (entries) => entries.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));

// The content, with a button that opens it in full if it is long.
function foldable(content) {
  const body = element("div", { className: "text" }, content);
  if (body.textContent.length <= LONG_TEXT) return body;
  const button = element("button", { className: "link" }, "Show all");
  button.addEventListener("click", () => {
    button.textContent = body.classList.toggle("folded") ? "Show all" : "Show less";
  });
  body.classList.add("folded");
  return element("div", {}, body, button);
}
