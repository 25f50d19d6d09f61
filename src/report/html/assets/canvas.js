/** @typedef {{ states?: number[], transitions?: number[] }} ItemIds */

/** The subgraph index that selects `data.expandedDrawing`. */
const EXPANDED_INDEX = -1;

/** Displays the drawing of one subgraph, with its colors and highlights. */
class Canvas {
  /** @param {() => void} onSubgraphChange */
  constructor(onSubgraphChange) {
    this.onSubgraphChange = onSubgraphChange;
    this.svg = getElement("viewport", SVGSVGElement);
    this.drawing = getElement("drawing", SVGGElement);
    this.viewport = new Viewport(this.svg, this.drawing);
    this.subgraph = NaN;
    this.colorScheme = colorSchemes.usage;
    /** @type {Map<string, ItemIds>} The highlighted items, keyed by CSS class. */
    this.highlights = new Map();
    /** @type {Item[][]} Indexed by subgraph: its transitions, and those of its descendants. */
    this.nestedTransitions = data.subgraphs.map(() => []);
    for (const transition of data.transitions) {
      for (const subgraph of listAncestors(transition.subgraph)) this.nestedTransitions[subgraph].push(transition);
    }
  }

  /** @param {number} subgraph */
  showSubgraph(subgraph) {
    if (subgraph === this.subgraph) return;
    const drawing = data.expandedDrawing && subgraph === EXPANDED_INDEX ? data.expandedDrawing : data.subgraphs[subgraph].drawing;
    this.subgraph = subgraph;
    this.drawing.innerHTML = drawing.markup;
    this.viewport.size = drawing;
    this.viewport.fit();
    this.applyColorScheme(this.colorScheme);
    this.highlights.forEach((ids, className) => this.setHighlight(className, ids));
    this.onSubgraphChange();
  }

  /** @param {ColorScheme} colorScheme */
  applyColorScheme(colorScheme) {
    const previousClasses = this.colorScheme.legend.map((entry) => entry.className);
    this.colorScheme = colorScheme;
    for (const element of this.drawing.querySelectorAll("[data-t], .node[data-s]:not(.open)")) {
      element.classList.remove(...previousClasses);
      element.classList.add("colored", colorScheme.classify(this.getItems(element)));
    }
  }

  /**
   * Returns the items that determine the color of `element`. The usage of a collapsed group is that
   * of its entry state, but its coverage and failures are those of its nested transitions.
   * @param {Element} element
   * @returns {Item[]}
   */
  getItems(element) {
    const children = parseIds(element, "subgraphs");
    if (children.length > 0 && this.colorScheme !== colorSchemes.usage) return children.flatMap((child) => this.nestedTransitions[child]);
    const states = parseIds(element, "s").map((state) => data.states[state]);
    return states.concat(parseIds(element, "t").map((transition) => data.transitions[transition]));
  }

  /**
   * Sets `className` on the items in `ids` and on each group that contains one of those states,
   * and removes it from all other elements.
   * @param {string} className
   * @param {ItemIds} ids
   */
  setHighlight(className, ids) {
    this.highlights.set(className, ids);
    const [states, transitions] = [new Set(ids.states), new Set(ids.transitions)];
    const subgraphs = new Set([...states].flatMap((state) => listAncestors(data.states[state].subgraph)));
    for (const element of this.drawing.querySelectorAll("[data-t], [data-s]")) {
      const isHighlighted =
        parseIds(element, "t").some((id) => transitions.has(id)) ||
        parseIds(element, "s").some((id) => states.has(id)) ||
        parseIds(element, "subgraphs").some((id) => subgraphs.has(id));
      element.classList.toggle(className, isHighlighted);
    }
  }

  /** @param {number} state */
  scrollToState(state) {
    this.scrollToItem(data.states[state], `.node:not(.open)[data-s="${state}"]`);
  }

  /** @param {number} transition */
  scrollToTransition(transition) {
    this.scrollToItem(data.transitions[transition], `.label[data-t="${transition}"]`);
  }

  /**
   * @param {Item} item
   * @param {string} selector Selects the element of `item` in its subgraph's drawing.
   */
  scrollToItem(item, selector) {
    if (this.subgraph !== EXPANDED_INDEX) this.showSubgraph(item.subgraph);
    const element = this.drawing.querySelector(selector);
    if (element) this.viewport.scrollIntoView(element);
  }
}

/**
 * Returns `subgraph` followed by its ancestors, innermost first.
 * @param {number} subgraph
 */
function listAncestors(subgraph) {
  const ancestors = [subgraph];
  for (let parent = data.subgraphs[subgraph].parent; parent !== null; parent = data.subgraphs[parent].parent) ancestors.push(parent);
  return ancestors;
}
