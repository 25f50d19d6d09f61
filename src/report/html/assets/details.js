const MAX_LINKS = 40;

/** The panel over the diagram: the statistics of the selected item, or the results of a search. */
class Details {
  /** @param {Canvas} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    this.panel = getElement("details", HTMLDivElement);
  }

  /** @param {number} id */
  showState(id) {
    const outgoing = findIndices(data.transitions, (transition) => transition.from === id);
    const incoming = findIndices(data.transitions, (transition) => transition.to === id);
    this.open(
      renderStatistics(data.states[id]),
      renderLinks("Outgoing", "transition", outgoing),
      renderLinks("Incoming", "transition", incoming),
    );
    this.canvas.setHighlight("selected", { states: [id] });
    this.canvas.scrollToState(id);
  }

  /** @param {number} id */
  showTransition(id) {
    const { from, to } = data.transitions[id];
    const tests = findIndices(data.tests, (test) => test.steps.some((step) => step.transitions.includes(id)));
    this.open(
      renderStatistics(data.transitions[id]),
      renderLinks("States", "state", from === null || from === to ? [to] : [from, to]),
      renderLinks("Listed tests", "test", tests),
    );
    this.canvas.setHighlight("selected", { transitions: [id] });
    this.canvas.scrollToTransition(id);
  }

  /** @param {number[]} ids */
  showBranches(ids) {
    this.open(renderLinks("Branches", "transition", ids));
    this.canvas.setHighlight("selected", { transitions: ids });
  }

  /** @param {string} text */
  showSearchResults(text) {
    const query = text.trim().toLowerCase();
    if (query === "") return this.close();
    const matchesQuery = (/** @type {Item} */ item) => item.name.toLowerCase().includes(query);
    const states = findIndices(data.states, matchesQuery);
    states.sort((left, right) => data.states[left].name.length - data.states[right].name.length);
    const results = [...renderLinks("States", "state", states), ...renderLinks("Transitions", "transition", findIndices(data.transitions, matchesQuery))];
    this.open(results.length > 0 ? results : [createElement("h3", "Nothing has that name")]);
  }

  close() {
    this.panel.hidden = true;
    this.canvas.setHighlight("selected", {});
  }

  /** @param {...HTMLElement[]} parts */
  open(...parts) {
    const closeButton = createElement("button", "✕");
    closeButton.ariaLabel = "Close";
    closeButton.addEventListener("click", () => this.close());
    this.panel.replaceChildren(closeButton, ...parts.flat());
    this.panel.hidden = false;
  }
}

/** @param {Item} item */
function renderStatistics(item) {
  const metrics = [
    ["times a test", item.expectedVisitsText],
    ["tests through it", formatNumber(item.testCount)],
  ];
  if (data.hasResults) metrics.push(["failures", formatNumber(item.failureCount)]);
  if (item.line !== null) metrics.push(["line", String(item.line)]);
  return [createElement("h3", item.name), createElement("dl", ...metrics.flatMap(([name, value]) => [createElement("dt", name), createElement("dd", value)]))];
}

/**
 * @param {string} heading
 * @param {"state" | "transition" | "test"} kind
 * @param {number[]} ids
 * @returns {HTMLElement[]}
 */
function renderLinks(heading, kind, ids) {
  const links = ids.slice(0, MAX_LINKS).map((id) => {
    const link = createElement("a", kind === "test" ? data.tests[id].title : data[`${kind}s`][id].name);
    link.href = "#model";
    link.dataset[kind] = String(id);
    return link;
  });
  const omissionNote = ids.length > MAX_LINKS ? [createElement("div", `and ${formatNumber(ids.length - MAX_LINKS)} more`)] : [];
  return ids.length > 0 ? [createElement("h3", heading), ...links, ...omissionNote] : [];
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => boolean} predicate
 */
function findIndices(items, predicate) {
  return [...items.keys()].filter((index) => predicate(items[index]));
}
