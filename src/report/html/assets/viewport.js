/** Pans and zooms a drawing. */
class Viewport {
  /**
   * @param {SVGSVGElement} svg
   * @param {SVGGElement} drawing
   */
  constructor(svg, drawing) {
    this.svg = svg;
    this.drawing = drawing;
    this.size = { width: 1, height: 1 };
    this.x = this.y = 0;
    this.scale = 1;
    /** Whether the pointer has moved since it was pressed, in which case the click is ignored. */
    this.isDragged = false;
    this.isFitted = true;
    svg.addEventListener("pointerdown", () => (this.isDragged = false));
    svg.addEventListener("pointermove", (event) => this.handlePointerMove(event));
    svg.addEventListener("wheel", (event) => this.handleWheel(event), { passive: false });
    svg.addEventListener("keydown", (event) => this.handleKeyDown(event));
    new ResizeObserver(() => this.isFitted && this.fit()).observe(svg.parentElement ?? svg);
  }

  fit() {
    const scale = this.computeFitScale();
    const { width, height } = this.svg.getBoundingClientRect();
    this.setTransform((width - this.size.width * scale) / 2, (height - this.size.height * scale) / 2, scale);
    this.isFitted = true;
  }

  /**
   * @param {number} factor
   * @param {{ clientX: number, clientY: number }} [anchor] The point that stays fixed; by default the center.
   */
  zoom(factor, anchor) {
    const box = this.svg.getBoundingClientRect();
    const x = anchor ? anchor.clientX - box.left : box.width / 2;
    const y = anchor ? anchor.clientY - box.top : box.height / 2;
    const scale = Math.min(5, Math.max(this.computeFitScale() / 2, this.scale * factor));
    this.setTransform(x - ((x - this.x) * scale) / this.scale, y - ((y - this.y) * scale) / this.scale, scale);
  }

  /**
   * Centers `element`, unless it is already visible at a legible scale.
   * @param {Element} element
   */
  scrollIntoView(element) {
    const isTooSmall = this.scale < 0.55;
    if (isTooSmall) this.zoom(0.9 / this.scale);
    const [box, view] = [element.getBoundingClientRect(), this.svg.getBoundingClientRect()];
    const isInView = box.left >= view.left && box.right <= view.right && box.top >= view.top && box.bottom <= view.bottom;
    if (isInView && !isTooSmall) return;
    this.pan((view.left + view.right - box.left - box.right) / 2, (view.top + view.bottom - box.top - box.bottom) / 2);
  }

  computeFitScale() {
    const { width, height } = this.svg.getBoundingClientRect();
    return Math.max(1e-5, Math.min(1.25, width / this.size.width, height / this.size.height));
  }

  /** @param {PointerEvent} event */
  handlePointerMove(event) {
    const isBelowThreshold = Math.hypot(event.movementX, event.movementY) < 2;
    if (event.buttons !== 1 || (isBelowThreshold && !this.isDragged)) return;
    this.isDragged = true;
    this.svg.setPointerCapture(event.pointerId);
    this.pan(event.movementX, event.movementY);
  }

  /**
   * Zooms if Ctrl or Meta is pressed or the diagram has the focus. Otherwise the page scrolls.
   * @param {WheelEvent} event
   */
  handleWheel(event) {
    if (!event.ctrlKey && !event.metaKey && document.activeElement !== this.svg) return;
    event.preventDefault();
    this.zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 120), event);
  }

  /** @param {KeyboardEvent} event */
  handleKeyDown(event) {
    /** @type {Record<string, (() => void) | undefined>} */
    const actions = {
      "+": () => this.zoom(1.4),
      "-": () => this.zoom(1 / 1.4),
      0: () => this.fit(),
      ArrowLeft: () => this.pan(80, 0),
      ArrowRight: () => this.pan(-80, 0),
      ArrowUp: () => this.pan(0, 80),
      ArrowDown: () => this.pan(0, -80),
    };
    const action = actions[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  pan(x, y) {
    this.setTransform(this.x + x, this.y + y, this.scale);
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} scale
   */
  setTransform(x, y, scale) {
    Object.assign(this, { x, y, scale, isFitted: false });
    this.drawing.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
    this.svg.classList.toggle("zoomed-out", scale < 0.25);
  }
}
