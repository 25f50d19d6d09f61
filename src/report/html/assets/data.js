// The schema of the page's data, and DOM helpers. The scripts are concatenated, from this file to
// controls.js. User text is always inserted as text, except in drawings, where it is already escaped.

/**
 * The properties common to states and transitions.
 * @typedef {object} Item
 * @property {string} name
 * @property {number} subgraph
 * @property {number | null} line
 * @property {number | null} expectedVisits The expected visits in one test.
 * @property {string} expectedVisitsText
 * @property {number} testCount The number of tests that cover it.
 * @property {number} failureCount The number of tests that failed in it.
 *
 * @typedef {Item & { from: number | null, to: number }} Transition
 * @typedef {{ width: number, height: number, markup: string }} Drawing
 * @typedef {{ title: string, parent: number | null, drawing: Drawing }} Subgraph
 * @typedef {{ transitions: number[], from: number, stimulus: string, results: string }} Step
 *
 * @typedef {object} Test
 * @property {string} title
 * @property {string} description
 * @property {number} omittedStepCount The number of steps before `steps`.
 * @property {Step[]} steps
 * @property {number | null} failedStep An index into `steps`.
 * @property {string} failure
 *
 * @typedef {object} Data
 * @property {Subgraph[]} subgraphs
 * @property {Drawing | null} expandedDrawing All subgraphs in one drawing, if they are small.
 * @property {Item[]} states
 * @property {Transition[]} transitions
 * @property {Test[]} tests
 * @property {boolean} hasResults
 * @property {boolean} isEstimated
 */

/** @type {Data} */
const data = JSON.parse(getElement("data", HTMLScriptElement).text);

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function getElement(id, type) {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`the page has no element #${id}`);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {...(string | Node)} children
 */
function createElement(tag, ...children) {
  const element = document.createElement(tag);
  element.append(...children);
  return element;
}

/**
 * Parses the space-separated ids in the attribute `data-NAME` of `element`.
 * @param {Element} element
 * @param {string} name
 */
function parseIds(element, name) {
  return element.getAttribute(`data-${name}`)?.split(" ").map(Number) ?? [];
}

/** @param {number} number */
function formatNumber(number) {
  return number.toLocaleString("en", { maximumSignificantDigits: 15 });
}
