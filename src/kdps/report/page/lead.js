// The top of the page: the answer to the run's question, and the findings.

const pair = (name, value, className = "") => element("div", {}, element("dt", {}, name), element("dd", { className }, value));

function filterLink(text, filter) {
  return link(text, { filter, search: "", page: 0, card: DEFAULTS.card }, () => {
    $("listing").scrollIntoView();
    if (view.order.length) focusRow(0, { preventScroll: true });
  });
}

function drawLead() {
  const { subject, heading, method, tiles, marks, lead, settings } = panel();
  document.title = visible(`${subject}: ${heading}`);
  for (const [id, text] of Object.entries({ eyebrow: `kdps · ${subject}`, heading, method })) $(id).textContent = visible(text);
  $("tiles").replaceChildren(...tiles.map(([value, label, tone]) => pair(label, value, tone)));
  $("counts").replaceChildren(...marks.filter(([, , , total]) => total).map(([name, , , total]) => filterLink(`${count(total)} ${name}`, name)));
  $("findings").replaceChildren(...lead.map(blockOf));
  $("settings").replaceChildren(...settings.map(([name, value]) => fieldOf([name, [value]])));
}
