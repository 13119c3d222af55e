for (const section of document.querySelectorAll("section")) {
  const reveal = (pane) => {
    const first = [".chosen[data-vector]", ".chosen", "[data-vector]"].map((s) => pane.querySelector(s)).find(Boolean);
    if (first) pane.scrollTop = first.offsetTop - pane.clientHeight / 4;
  };
  const follow = (event) => {
    const row = event.target.closest("[data-line]");
    if (!row) return;
    for (const each of section.querySelectorAll("[data-line]"))
      each.classList.toggle("chosen", each.dataset.line === row.dataset.line);
    for (const pane of section.querySelectorAll(".pane")) if (!pane.contains(row)) reveal(pane);
  };
  section.querySelectorAll(".pane").forEach(reveal);
  section.addEventListener("click", follow);
  section.addEventListener("focusin", follow);
  section.addEventListener("change", (event) => {
    for (const pane of section.querySelectorAll("[data-stage]")) {
      pane.hidden = pane.dataset.stage !== event.target.value;
      reveal(pane);
    }
  });
}
