const search = document.querySelector("#filters input");
const buttons = [...document.querySelectorAll("#filters button")];
const rows = [...document.querySelectorAll(".scenario")].map((element) => ({
  element,
  text: [...element.firstElementChild.children].map((part) => part.textContent.toLowerCase()).join(" "),
}));
let kind = "";

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  for (const { element, text } of rows) {
    const ofKind = kind === "" || element.classList.contains(kind);
    element.toggleAttribute("hidden", !ofKind || !words.every((word) => text.includes(word)));
  }
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === kind);
  document.getElementById("nothing").hidden = rows.some(({ element }) => !element.hidden);
}

/** Scrolls a diagram to its failing check, and stderr to its end. */
function showEvidence(scenario) {
  for (const box of scenario.querySelectorAll(".scroll")) {
    const mark = box.querySelector(".mark");
    if (mark) box.scrollTop = mark.offsetTop + mark.offsetHeight - box.clientHeight * 0.85;
    else if (box.matches(".stderr")) box.scrollTop = box.scrollHeight;
  }
}

function reveal(hash) {
  const scenario = document.getElementById(decodeURIComponent(hash.slice(1)));
  if (!scenario?.matches(".scenario")) return;
  if (scenario.hidden) {
    kind = search.value = "";
    filter();
  }
  scenario.open = true;
  scenario.scrollIntoView();
}

search.addEventListener("input", filter);
for (const button of buttons) {
  button.addEventListener("click", () => {
    kind = button.value === kind ? "" : button.value;
    filter();
  });
}
document.addEventListener("click", ({ target }) => reveal(target.closest("a")?.getAttribute("href") ?? ""));
for (const { element } of rows) element.addEventListener("toggle", () => showEvidence(element));
addEventListener("hashchange", () => reveal(location.hash));
document.querySelectorAll(".scenario[open]").forEach(showEvidence);
reveal(location.hash);
