// Text as elements. Users' text reaches the page only through `element`.
"use strict";

// The same as in escaping.py, but for line breaks.
const HIDDEN = /[\0-\t\v-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\p{Cs}]/gu;
const KEPT = { alone: 400, amongOthers: 120 }; // Characters at each end of a long text that is shortened.

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en-US");
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

function escaped(character) {
  const code = character.charCodeAt(0).toString(16);
  return { 9: "\\t", d: "\\r" }[code] ?? (code.length <= 2 ? `\\x${code.padStart(2, "0")}` : `\\u${code.padStart(4, "0")}`);
}

const visible = (text) => text.replace(HIDDEN, escaped);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.map((child) => (typeof child === "string" ? visible(child) : child)));
  return made;
}

function commonest(values) {
  const counts = new Map();
  for (const value of values) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].sort((a, b) => b[1] - a[1]).map(([value]) => value);
}

const dot = (colour) => element("span", { className: "dot", style: `background: ${colour}` });
const chip = ([name, meaning, tone]) => element("span", { className: `chip ${tone}`, title: meaning }, name);
const textOf = (span) => (typeof span === "number" ? panel().shared[span] : typeof span === "string" ? span : span[0]);

// The spans of encoding.py. Long plain ones lose their middles, so that what is marked stays in view.
function spansOf(spans) {
  const kept = spans.some(Array.isArray) ? KEPT.amongOthers : KEPT.alone;
  return spans.map((span) => {
    if (Array.isArray(span)) return styled(...span);
    const isShared = typeof span === "number";
    return shortened(textOf(span), isShared ? KEPT.amongOthers : kept, isShared && spans.length > 1 ? "shared" : "");
  });
}

// White space gets a sign, which is no part of the text.
function styled(text, className, title = "") {
  if (className === "link") return link(text, { card: Number(text.replace("#", "")) });
  const made = element("span", { className, title: visible(title) }, text);
  if (!text.trim()) made.dataset.sign = text.includes("\n") ? "↵" : text ? "␣" : "∅";
  return made;
}

function shortened(text, kept, className) {
  const letters = text.length > 3 * kept ? [...text] : [];
  if (letters.length <= 3 * kept) return element("span", { className }, text);
  const button = element("button", { className: "link" }, `[show ${count(letters.length - 2 * kept)} more characters]`);
  const made = element("span", { className, tabIndex: -1 }, letters.slice(0, kept).join(""), " ", button, " ", letters.slice(-kept).join(""));
  button.addEventListener("click", () => {
    made.replaceChildren(visible(text));
    made.focus({ preventScroll: true });
  });
  return made;
}

function copyButton(text, label = "Copy") {
  const button = element("button", { hidden: !navigator.clipboard }, label); // A page served without TLS has none.
  button.addEventListener("click", () => navigator.clipboard.writeText(text).then(() => (button.textContent = "Copied")));
  return button;
}
