/** Steps through one test, and highlights its path in the diagram. */
class Stepper {
  /** @param {Canvas} canvas */
  constructor(canvas) {
    this.canvas = canvas;
    this.menu = getElement("test", HTMLSelectElement);
    this.list = getElement("steps", HTMLOListElement);
    this.previousButton = getElement("previous", HTMLButtonElement);
    this.nextButton = getElement("next", HTMLButtonElement);
    /** @type {Step[]} */
    this.steps = [];
    this.stepIndex = 0;
    this.menu.append(new Option("Follow a test…", "-1"), ...data.tests.map((test, index) => new Option(test.title, String(index))));
    this.menu.addEventListener("change", () => this.selectTest(Number(this.menu.value)));
    this.previousButton.addEventListener("click", () => this.selectStep(this.stepIndex - 1));
    this.nextButton.addEventListener("click", () => this.selectStep(this.stepIndex + 1));
    this.selectTest(-1);
  }

  /**
   * Selects a test, or none if `testIndex` is -1. A failed test opens at its failed step.
   * @param {number} testIndex
   */
  selectTest(testIndex) {
    /** @type {Test | undefined} */
    const test = data.tests[testIndex];
    this.menu.value = String(testIndex);
    this.steps = test?.steps ?? [];
    getElement("test-description", HTMLParagraphElement).textContent = test?.description ?? "Choose a test to see its path through the model, step by step.";
    this.list.replaceChildren(...this.steps.map((_, index) => this.renderStep(data.tests[testIndex], index)));
    this.canvas.svg.classList.toggle("has-test", test !== undefined);
    const transitions = this.steps.flatMap((step) => step.transitions);
    const states = this.steps.map((step) => step.from).concat(transitions.map((id) => data.transitions[id].to));
    this.canvas.setHighlight("visited", { states, transitions });
    this.selectStep(test?.failedStep ?? 0);
  }

  /**
   * @param {Test} test
   * @param {number} index
   */
  renderStep(test, index) {
    const { stimulus, from, transitions, results } = test.steps[index];
    const transitionText = `${data.states[from].name} → ${data.states[data.transitions[transitions[0]].to].name}`;
    const row = createElement("li", stimulus, createElement("small", transitionText), createElement("small", results));
    row.value = test.omittedStepCount + index + 1;
    row.addEventListener("click", () => this.selectStep(index));
    if (index === test.failedStep) {
      row.className = "fail";
      row.append(createElement("strong", test.failure));
    }
    return row;
  }

  /** @param {number} index */
  selectStep(index) {
    this.stepIndex = index;
    this.previousButton.disabled = index <= 0;
    this.nextButton.disabled = index >= this.steps.length - 1;
    const transitions = this.steps[index]?.transitions ?? [];
    this.canvas.setHighlight("current", { transitions, states: transitions.map((id) => data.transitions[id].to) });
    this.list.querySelector("[aria-current]")?.removeAttribute("aria-current");
    const row = this.list.children[index];
    if (!(row instanceof HTMLElement)) return;
    row.ariaCurrent = "step";
    this.list.scrollTop = row.offsetTop - this.list.clientHeight / 2;
    this.canvas.scrollToTransition(transitions[0]);
  }
}
