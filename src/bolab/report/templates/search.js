// Pointing at a trial's dot, curve or row lights it up in every chart and table.
function light(trial) {
  for (const part of document.querySelectorAll(".lit")) part.classList.remove("lit");
  for (const part of document.querySelectorAll(`[data-trial="${trial}"]`)) part.classList.add("lit");
}

addEventListener("pointerover", event => {
  const part = event.target.closest("[data-trial]");
  if (part) light(part.dataset.trial);
});

addEventListener("click", async ({ target }) => {
  if (target.matches("svg [data-trial]")) {
    light(target.dataset.trial);
    document.querySelector("tr.lit")?.scrollIntoView({ block: "center" });
  } else if (target.matches("button.copy")) {
    // Where a browser refuses, the text is left selected, ready for Ctrl-C.
    const text = target.parentElement.querySelector("pre");
    text.hidden = false;
    await navigator.clipboard.writeText(text.textContent + "\n").then(
      () => { target.textContent = "Copied"; }, () => getSelection().selectAllChildren(text));
  }
});

// A page from a file may not read that file again, so it reloads, unless some text is selected.
if (document.getElementById("running")) {
  setInterval(() => document.hidden || String(getSelection()) || location.reload(), 3000);
}
