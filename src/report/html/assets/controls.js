const subgraphMenu = getElement("subgraph", HTMLSelectElement);
const colorSchemeMenu = getElement("color-scheme", HTMLSelectElement);
const searchInput = getElement("search", HTMLInputElement);
const parentButton = getElement("parent", HTMLButtonElement);

const canvas = new Canvas(() => {
  subgraphMenu.value = String(canvas.subgraph);
  parentButton.disabled = getParentSubgraph() === null;
});
const details = new Details(canvas);
const stepper = new Stepper(canvas);

function getParentSubgraph() {
  if (canvas.subgraph === EXPANDED_INDEX) return null;
  return data.subgraphs[canvas.subgraph].parent ?? (data.expandedDrawing ? EXPANDED_INDEX : null);
}

/**
 * Applies the scheme `name` of `colorSchemes`, and renders its legend.
 * @param {string} name
 */
function selectColorScheme(name) {
  const colorScheme = colorSchemes[name];
  colorSchemeMenu.value = name;
  canvas.applyColorScheme(colorScheme);
  const buttons = colorScheme.legend.map(({ className, label }) => {
    const members = findIndices(data.transitions, (transition) => colorScheme.classify([transition]) === className);
    const button = createElement("button", className === "partial" ? label : `${label} (${formatNumber(members.length)})`);
    button.className = className;
    button.hidden = members.length === 0 && name === "usage" && !canvas.drawing.querySelector(`.${className}`);
    let clickCount = 0;
    if (members.length > 0) {
      button.title = "Go to the next such transition";
      button.addEventListener("click", () => details.showTransition(members[clickCount++ % members.length]));
    }
    return button;
  });
  getElement("legend", HTMLDivElement).replaceChildren(colorScheme.caption, ...buttons);
}

/** @param {MouseEvent} event */
function handleDiagramClick(event) {
  if (canvas.viewport.isDragged || !(event.target instanceof Element)) return;
  const element = event.target.closest("[data-t], [data-s]:not(.open)");
  if (!element) return details.close();
  const [subgraphs, states, transitions] = ["subgraphs", "s", "t"].map((name) => parseIds(element, name));
  if (subgraphs.length > 0) canvas.showSubgraph(subgraphs[0]);
  else if (states.length > 0) details.showState(states[0]);
  else if (transitions.length > 1) details.showBranches(transitions);
  else details.showTransition(transitions[0]);
}

/** @param {MouseEvent} event */
function handleLinkClick(event) {
  const link = event.target;
  if (!(link instanceof HTMLAnchorElement)) return;
  const { state, transition, test } = link.dataset;
  if (details.panel.contains(link)) event.preventDefault();
  if (state) details.showState(Number(state));
  if (transition) details.showTransition(Number(transition));
  if (test) {
    details.close();
    stepper.selectTest(Number(test));
  }
}

if (data.expandedDrawing) subgraphMenu.append(new Option("The whole model", String(EXPANDED_INDEX)));
data.subgraphs.forEach((subgraph, index) => subgraphMenu.append(new Option(subgraph.title, String(index))));
Object.entries(colorSchemes).forEach(([name, colorScheme]) => colorSchemeMenu.append(new Option(colorScheme.name, name)));
parentButton.hidden = data.subgraphs.length === 1;

subgraphMenu.addEventListener("change", () => canvas.showSubgraph(Number(subgraphMenu.value)));
parentButton.addEventListener("click", () => canvas.showSubgraph(getParentSubgraph() ?? canvas.subgraph));
colorSchemeMenu.addEventListener("change", () => selectColorScheme(colorSchemeMenu.value));
searchInput.addEventListener("input", () => details.showSearchResults(searchInput.value));
searchInput.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  details.showSearchResults(searchInput.value);
  if (!details.panel.hidden) details.panel.querySelector("a")?.click();
});
getElement("zoom-in", HTMLButtonElement).addEventListener("click", () => canvas.viewport.zoom(1.5));
getElement("zoom-out", HTMLButtonElement).addEventListener("click", () => canvas.viewport.zoom(1 / 1.5));
getElement("fit", HTMLButtonElement).addEventListener("click", () => canvas.viewport.fit());
canvas.svg.addEventListener("click", handleDiagramClick);
document.addEventListener("click", handleLinkClick);

canvas.showSubgraph(data.expandedDrawing ? EXPANDED_INDEX : 0);
if (data.transitions.some((transition) => transition.failureCount > 0)) selectColorScheme("failures");
else selectColorScheme(data.hasResults ? "coverage" : "usage");
