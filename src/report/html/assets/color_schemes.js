/**
 * @typedef {object} ColorScheme
 * @property {string} name
 * @property {string} caption
 * @property {{ className: string, label: string }[]} legend The classes of page.css that it assigns.
 * @property {(items: Item[]) => string} classify Returns the class of an element that shows `items`.
 */

/**
 * Returns the scheme that colors items by the order of magnitude of their expected visits.
 * @returns {ColorScheme}
 */
function createUsageScheme() {
  const maxVisits = data.transitions.reduce((max, transition) => Math.max(max, transition.expectedVisits ?? 0), 0);
  // The tolerance 1e-6 absorbs solver error, so that 0.9999999 gets the same exponent as 1.
  const getExponent = (/** @type {number} */ visits) => Math.floor(Math.log10(visits) + 1e-6);
  const maxExponent = maxVisits > 0 ? getExponent(maxVisits) : 0;
  const formatLowerBound = (/** @type {number} */ bin) => formatNumber(10 ** (maxExponent - bin));
  return {
    name: "expected use",
    caption: data.isEstimated ? "Times a test (estimated):" : "Times a test:",
    legend: [
      { className: "usage-0", label: `${formatLowerBound(0)} or more` },
      { className: "usage-1", label: `from ${formatLowerBound(1)}` },
      { className: "usage-2", label: `from ${formatLowerBound(2)}` },
      { className: "usage-3", label: `from ${formatLowerBound(3)}` },
      { className: "usage-4", label: `under ${formatLowerBound(3)}` },
      { className: "unused", label: data.isEstimated || maxVisits === 0 ? "not seen or not known" : "never" },
    ],
    classify(items) {
      const visits = items.reduce((sum, item) => sum + (item.expectedVisits ?? 0), 0);
      return visits > 0 ? `usage-${Math.max(0, Math.min(4, maxExponent - getExponent(visits)))}` : "unused";
    },
  };
}

/** @type {Record<string, ColorScheme>} */
const colorSchemes = {
  usage: createUsageScheme(),
  coverage: {
    name: "coverage",
    caption: "Transitions:",
    legend: [
      { className: "covered", label: "covered" },
      { className: "uncovered", label: "not covered" },
      { className: "partial", label: "some of several" },
    ],
    classify(items) {
      if (items.every((item) => item.testCount > 0)) return "covered";
      return items.some((item) => item.testCount > 0) ? "partial" : "uncovered";
    },
  },
  failures: {
    name: "failures",
    caption: "Transitions:",
    legend: [
      { className: "failed", label: "failed" },
      { className: "covered", label: "tested, never failed" },
      { className: "unused", label: "not tested" },
    ],
    classify(items) {
      if (items.some((item) => item.failureCount > 0)) return "failed";
      return items.some((item) => item.testCount > 0) ? "covered" : "unused";
    },
  },
};
if (!data.hasResults) delete colorSchemes.failures;
